"""Between typed text and a core's streams: edits a line, sends it as a request, and spells the reply."""

from collections.abc import Sequence

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError
from utgen_hdl.config import id_bits
from utgen_hdl.rtl.board.uart import BYTES
from utgen_hdl.rtl.core import bus_ports
from utgen_hdl.rtl.pipeline import ShapeLike, Stream
from utgen_hdl.rtl.ports import AxiStream

NEW_LINE, ERASE, REFUSED = b"\r\n", b"\b \b", b"(too long, or an unknown symbol)"

_RETURN, _LINE_FEED, _BACKSPACE, _DELETE = b"\r\n\b\x7f"
_UNKNOWN = -1  # All ones. The core refuses it, so a slip of the finger is not silently dropped.
_STOP = 0x100  # after each piece of text


class Terminal(wiring.Component):
    """Edits a line, sends it as a request, and spells the reply.

    It takes no key while it shows something or waits for a reply.
    """

    keys: Stream[Signal]
    screen: Stream[Signal]
    request: AxiStream
    reply: AxiStream

    def __init__(self, model: Model) -> None:
        self._keys = keyboard(model)
        options = model.options
        self._opening = [] if options.encoder else model.decoder_input([])
        self._id_bits = id_bits(len(model.source_symbols), len(model.target_symbols))
        # There is room for too long a line, so that it is refused and not cut short.
        self._capacity = max(80, (options.encoder or options.decoder).max_length + 1)

        self._text: list[int] = []
        self._messages = {message: self._store(message) for message in (NEW_LINE, ERASE, REFUSED)}
        symbols = model.target_symbols
        separator = (symbols.separator if symbols.names else " ").encode()
        self._spellings = []  # where each token's text starts, as the reply's first and as a later one
        for token in range(len(symbols)):
            if token in options.decoder.ends:
                first = later = self._store(b"")
            else:
                later = self._store(separator + symbols.name(token).encode())
                first = later + len(separator)
            self._spellings.append([first, later])

        streams = bus_ports(self._id_bits).members
        super().__init__(
            {
                "keys": In(BYTES),
                "screen": Out(BYTES),
                "request": streams["s_axis"].flip(),
                "reply": streams["m_axis"].flip(),
            }
        )

    def _store(self, piece: bytes) -> int:
        self._text += [*piece, _STOP]
        return len(self._text) - len(piece) - 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pointer = Signal(range(len(self._text)))
        character = _table(m, "text", 9, self._text, pointer)
        meaning = data.StructLayout({"id": signed(self._id_bits + 1), "counts": 1})
        key = meaning(_table(m, "keyboard", meaning, self._keys, self.keys.payload))
        starts = data.ArrayLayout(len(pointer), 2)
        spelling = starts(_table(m, "spellings", starts, self._spellings, self.reply.tdata[: self._id_bits]))

        m.submodules.line = line = memory.Memory(
            shape=self._id_bits, depth=self._capacity, init=self._opening
        )
        typed, sent = line.write_port(), line.read_port(domain="comb")
        length = Signal(range(self._capacity + 1), init=len(self._opening))
        m.d.comb += [typed.addr.eq(length), typed.data.eq(key.id)]
        position = Signal.like(sent.addr)
        after_return = Signal()
        spelled = Signal()
        m.d.comb += [sent.addr.eq(position), self.request.tdata.eq(sent.data)]

        def show(start: int | Value, then: str) -> None:
            m.d.sync += pointer.eq(start)
            m.next = f"show, then {then}"

        with m.FSM(name="terminal"):
            with m.State("edit"), m.If(self.keys.valid):
                pressed = self.keys.payload
                m.d.comb += self.keys.ready.eq(1)
                m.d.sync += after_return.eq(pressed == _RETURN)
                with m.If((pressed == _RETURN) | (pressed == _LINE_FEED) & ~after_return):
                    show(self._messages[NEW_LINE], then="send")
                with m.Elif(pressed.matches(_BACKSPACE, _DELETE) & (length > len(self._opening))):
                    m.d.sync += length.eq(length - 1)
                    show(self._messages[ERASE], then="edit")
                with m.Elif(key.counts & (length < self._capacity)):
                    m.d.comb += [self.screen.valid.eq(1), self.screen.payload.eq(pressed)]
                    m.d.comb += [self.keys.ready.eq(self.screen.ready), typed.en.eq(self.screen.ready)]
                    m.d.sync += length.eq(length + self.screen.ready)

            with m.State("send"):
                m.d.comb += [
                    self.request.tvalid.eq(length > 0),
                    self.request.tlast.eq(position + 1 == length),
                ]
                with m.If(length == 0):
                    m.next = "edit"
                with m.Elif(self.request.tready):
                    m.d.sync += position.eq(position + 1)
                    with m.If(self.request.tlast):
                        m.d.sync += [position.eq(0), length.eq(length.init), spelled.eq(0)]
                        m.next = "receive"

            with m.State("receive"), m.If(self.reply.tvalid):
                show(Mux(self.reply.tuser == 0, self._messages[REFUSED], spelling[spelled]), then="take")

            with m.State("take"):
                m.d.comb += self.reply.tready.eq(1)
                m.d.sync += spelled.eq(1)
                m.next = "receive"
                with m.If(self.reply.tlast):
                    show(self._messages[NEW_LINE], then="edit")

            for then in ("edit", "send", "take"):
                with m.State(f"show, then {then}"):
                    m.d.comb += [self.screen.valid.eq(character != _STOP), self.screen.payload.eq(character)]
                    with m.If(character == _STOP):
                        m.next = then
                    with m.Elif(self.screen.ready):
                        m.d.sync += pointer.eq(pointer + 1)
        return m


def keyboard(model: Model) -> list[dict[str, int]]:
    """What each byte stands for, by the rules of `utgen decode`. Stray spaces and controls do not count."""

    def key(byte: int) -> dict[str, int]:
        if byte < 0x20 or byte == _DELETE:
            return {}
        try:
            ids = model.source_symbols.parse(chr(byte)) if byte < _DELETE else [_UNKNOWN]
        except InputError:
            ids = [_UNKNOWN]
        return {"id": ids[0], "counts": 1} if ids else {}

    keys = [key(byte) for byte in range(256)]
    if model.source_symbols.names is None or all(key.get("id", _UNKNOWN) == _UNKNOWN for key in keys):
        raise InputError(
            "The board reads a symbol for each key, and none of this model's input symbols is one ASCII "
            "character. Give the model such `symbols` in its model.toml."
        )
    return keys


def _table(m: Module, name: str, shape: ShapeLike, rows: Sequence[object], address: Value) -> Value:
    m.submodules[name] = table = memory.Memory(shape=shape, depth=len(rows), init=rows)
    port = table.read_port(domain="comb")
    m.d.comb += port.addr.eq(address)
    return Value.cast(port.data)
