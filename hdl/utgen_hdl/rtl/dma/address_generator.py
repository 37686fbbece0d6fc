"""Walks ahead of the sequencer, and gives the addresses that one port will read."""

from amaranth import Const, Elaboratable, EnableInserter, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.addresses import TILE_PORTS, Port
from utgen_hdl.isa.codes import Framing
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.control.addressing import Addressing, Fields
from utgen_hdl.rtl.control.beats import (
    SHAPE_FIELDS,
    beat_layout,
    closes_tile,
    count_heads,
    count_slots,
    count_tiles,
    ends_word,
    is_final,
    is_last_slot,
    keys_seen,
)
from utgen_hdl.rtl.dma.framer import Role
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, flow, handshake, register, valid_after
from utgen_hdl.rtl.program.store import as_record
from utgen_hdl.rtl.slot_context import pick

# What each port's address generator leaves uncounted: only a tile is read at every beat.
_BY_GROUP = {"columns": 1, "feed": 0}
_ONCE = _BY_GROUP | {"rows": 1, "last_head": 0, "in_turn": 0}
_SINGLE = {Port.MATRIX: {}, Port.BLOCK_SCALE: {}, Port.CONSTANTS: _ONCE}


class AddressGenerator(wiring.Component):
    """From a `jump` to the next control instruction it gives a read a cycle, and is then `done`.

    It never guesses a branch, so nothing that it fetches is wasted. An instruction takes it 2 more cycles.
    """

    latency = 6

    jump: Stream[Signal]
    slot_contexts: data.View
    active: Signal
    reads: Stream[data.View]
    done: Signal

    def __init__(self, port: Port, commands: Commands, read: data.Layout) -> None:
        self._port, self._commands = port, commands
        super().__init__(
            {
                "jump": In(flow(counter(len(commands.program)))),
                "slot_contexts": In(commands.contexts),
                "active": In(commands.slots.count),
                "reads": Out(handshake(read)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Elaboratable:
        m = Module()
        program, geometry, slots = self._commands.program, self._commands.geometry, self._commands.slots
        max_length = 1 << len(self.slot_contexts[0].place.position)
        counted = flow(beat_layout(program, max_length, slots.count)).create(path=("beat",))
        moving = Signal()
        m.d.comb += moving.eq(~self.reads.valid | self.reads.ready)
        walking = self._walk(m, counted)
        picked = pick(m, counted.valid, counted.payload, self.slot_contexts)

        port, at = self._port, picked.context
        fields = Fields(m, program, picked.beat, moving)
        beat = register(m, picked.beat, "beat_at_1", fields.latency)
        looking_up = valid_after(m, picked.valid, "valid_at_0", fields.latency - 1)
        valid = valid_after(m, looking_up, "valid_at_1")
        addressing = Addressing(fields, beat, valid, at.place, at.token, geometry)
        group, word, _ = addressing.count_groups(max_length)
        read, code_bits = self.reads.payload, self._commands.traits.code_bits
        offset: Value = Const(0) if port is Port.CONSTANTS else group
        if port in TILE_PORTS:
            offset = addressing.count_tiles(port, len(read.address), word, code_bits)
        addressing.drive(read.address, port, offset)
        m.d.comb += [
            read.role.eq(register(m, self._role(fields, beat), "role", 2)),
            read.variant.eq(register(m, fields[f"{port}_variant"], "variant", 2)),
        ]
        is_read = ends_word(port, beat, fields.uses_port(Port.BLOCK_SCALE), geometry, code_bits)
        summing = valid_after(m, valid & is_read, "valid_at_2")
        m.d.sync += [
            self.reads.valid.eq(summing),
            self.done.eq(~(walking | picked.under_way | looking_up | valid | summing | self.jump.valid)),
        ]
        return EnableInserter(moving)(m)

    def _role(self, fields: Fields, beat: data.View) -> Value:
        framing = f"{self._port}_framing"
        ends = fields.is_one_of(framing, Framing.ENDS) & is_final(beat)
        is_last = ends | fields.is_one_of(framing, Framing.EACH_WORD)
        return Mux(is_last, Role.LAST, Mux(fields[framing].any(), Role.INSIDE, Role.NONE))

    def _walk(self, m: Module, beats: Stream[data.View]) -> Value:
        """Gives whether it is still on its way."""
        program, beat, several = self._commands.program, beats.payload, self._commands.slots.several
        address = beat.instruction
        single = _SINGLE.get(self._port, _BY_GROUP)
        port = program.read_port(m, "current_{}", address)
        fields = {
            name: Const(single[name], 1) if name in single else port[name]
            for name in (*SHAPE_FIELDS, "is_work", "together", "feed")
        }
        fields["reads"] = port[f"{self._port}_used"]
        if several:
            fields["alone"] = port[f"{self._port}_serves_all"]
        current = as_record(fields)
        fetching = Signal()
        loading = Signal()
        ending = beats.valid & is_final(beat)
        moving_on = (loading & current.is_work & ~current.reads) | (ending & is_last_slot(beat))
        m.d.sync += [fetching.eq(self.jump.valid | moving_on), loading.eq(fetching)]
        with m.If(loading):
            m.d.sync += beats.valid.eq(current.reads)
        with m.If(moving_on):
            m.d.sync += [address.eq(address + 1), beats.valid.eq(0)]
        with m.If(self.jump.valid):  # It may still be passing instructions that have nothing for it.
            m.d.sync += [address.eq(self.jump.payload), loading.eq(0), beats.valid.eq(0)]
        at, starting = self.slot_contexts[0], loading
        if several:
            m.d.comb += beat.together.eq(current.together)
            at = self.slot_contexts[count_slots(m, beats, self.active, fetching, loading, current.alone)]
            starting |= ending & closes_tile(beat)
        keys = keys_seen(
            current, at.length, at.place.prefix, at.place.ring_keys if self._commands.slides else None
        )
        count_tiles(m, beats, current, starting, keys, self._commands.geometry)
        count_heads(m, beats, current, current, starting, self._commands.traits.group_size)
        return fetching | loading | beats.valid
