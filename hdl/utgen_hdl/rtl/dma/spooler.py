"""Puts a request's log-mel frames into external memory, where the program reads them as spilled vectors."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_golden.model.options import FRAMES_A_POSITION
from utgen_golden.numbers import OPERAND_BITS
from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.header import LINE_BYTES, Traits
from utgen_hdl.rtl.layouts import counter, elements
from utgen_hdl.rtl.pipeline import Stream, flow, handshake, valid_after
from utgen_hdl.rtl.ports import received_layout, request_layout
from utgen_hdl.rtl.traits import choose, most


class Spooler(wiring.Component):
    """Stands before the receivers. Of a request for speech they get an id for each position, and a last beat.

    Its first beat names the `language`, and is the first position's id. The bands of each frame follow, and
    leave in `groups`. They wait until every earlier request has been `replied` to, since there is room for
    one request's frames, and the last beat waits until the writer is no longer `storing`.

    In a general core only a first beat whose top bit is set begins frames, which then wait until the model is
    `known`. Any other request passes straight through.
    """

    latency = 0

    request: Stream[data.View]
    received: Stream[data.View]
    replied: Signal
    known: Signal
    language: Signal
    groups: Stream[data.View]
    has_room: Signal
    flush: Signal
    storing: Signal

    def __init__(self, config: Config, traits: Traits) -> None:
        assert config.window is not None
        self._config, self._traits = config, traits
        words = config.window.bytes // config.word_bytes[Memory.SPILLS]
        group = data.StructLayout({"address": counter(words), "values": elements(config.geometry.rows)})
        super().__init__(
            {
                "request": In(handshake(request_layout(config.id_bits))),
                "received": Out(handshake(received_layout(config))),
                "replied": In(1),
                "known": In(1),
                "language": Out(counter(config.vocabulary)),
                "groups": Out(flow(group)),
                "has_room": In(1),
                "flush": Out(1),
                "storing": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request, received, beat = self.request, self.received, self.request.payload
        accepted = request.valid & request.ready
        inside = Signal()  # a packet
        opening = Signal()
        taking = Signal()
        starting = Signal()
        named = Signal.like(self.language, name="named", reset_less=True)
        open_requests = Signal(range(self._config.slots.requests + 1))
        m.d.sync += open_requests.eq(open_requests + (accepted & ~inside) - self.replied)
        with m.If(accepted):
            m.d.sync += inside.eq(~beat.last)
        with m.If(open_requests == 0):
            m.d.sync += self.language.eq(0)
        begins_position, is_partial = self._gather(m, taking, starting)

        with m.FSM():
            with m.State("pass"):
                is_general = self._config.capacity is not None
                m.d.comb += [
                    opening.eq(~inside & (beat.data[-1] if is_general else 1)),
                    request.ready.eq(received.ready),
                    received.valid.eq(request.valid),
                    received.payload.data.eq(Mux(opening & is_general, beat.data[:-1], beat.data)),
                    received.payload.last.eq(beat.last & ~opening),
                ]
                m.d.sync += named.eq(beat.data)
                with m.If(accepted & opening):
                    m.next = "wait"
            with m.State("wait"), m.If(self.known & (open_requests == 1)):
                m.d.comb += starting.eq(1)
                m.d.sync += self.language.eq(named)
                with m.If(inside):
                    m.next = "spool"
                with m.Else():
                    m.next = "flush"
            with m.State("spool"):
                m.d.comb += [request.ready.eq(self.has_room), taking.eq(accepted)]
                with m.If(accepted & beat.last):
                    m.next = "flush"
            with m.State("flush"):
                m.d.comb += self.flush.eq(1)
                with m.If(valid_after(m, self.flush, "flushed") & ~self.storing):
                    m.next = "close"
            with m.State("close"):
                closing = received.payload
                m.d.comb += [received.valid.eq(1), closing.last.eq(1), closing.closes.eq(1)]
                m.d.comb += closing.partial.eq(is_partial)
                m.next = "pass"
        with m.If(begins_position):  # A receiver is ready all through a packet.
            m.d.comb += received.valid.eq(1)
        return m

    def _gather(self, m: Module, taking: Signal, starting: Signal) -> tuple[Value, Value]:
        """Each frame begins a group. Gives when a later position has begun, and whether one is not whole."""
        config, traits, group = self._config, self._traits, self.groups.payload
        band = Signal(counter(most(traits.bands)), reset_less=True)
        frame = Signal(counter(FRAMES_A_POSITION), reset_less=True)
        row = Signal(counter(config.geometry.rows), reset_less=True)
        room = Signal(range(config.request_length + 1), reset_less=True)  # in positions
        is_between = Signal(reset_less=True)  # two positions
        ends_frame = band + 1 == traits.bands
        ends_group = ends_frame | (row == config.geometry.rows - 1)
        ends_position = ends_frame & (frame == FRAMES_A_POSITION - 1)

        m.d.sync += self.groups.valid.eq(taking & ends_group & room.any())
        with m.If(self.groups.valid):
            m.d.sync += group.address.eq(group.address + 1)
        with m.If(taking):
            m.d.sync += [band.eq(Mux(ends_frame, 0, band + 1)), frame.eq(frame + ends_frame)]
            m.d.sync += [row.eq(Mux(ends_group, 0, row + 1)), is_between.eq(ends_position)]
            m.d.sync += room.eq(room - (ends_position & room.any()))
            for index, value in enumerate(group["values"]):
                with m.If(row == index):
                    m.d.sync += value.eq(self.request.payload.data[:OPERAND_BITS])
        with m.If(starting):
            levels = exact_log2(LINE_BYTES // config.word_bytes[Memory.SPILLS])
            m.d.sync += [band.eq(0), frame.eq(0), row.eq(0), is_between.eq(0)]
            m.d.sync += room.eq(choose(traits.bands, traits.request_length))
            m.d.sync += group.address.eq(Value.cast(traits.frames_line).shift_left(levels))
        return valid_after(m, taking & is_between, "begins_position"), ~is_between
