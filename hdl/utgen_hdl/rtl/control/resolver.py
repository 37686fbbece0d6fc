"""Works out, in a general core, what each addressing mode adds for each slot."""

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.codes import Kind
from utgen_hdl.isa.encoding import COUNTERS, TERM
from utgen_hdl.isa.timing import RESOLVER_LATENCY
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.control.addressing import counters
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import register, valid_after
from utgen_hdl.rtl.program.ram import ProgramRam


class Resolver(wiring.Component):
    """After `start` it is `busy` for a cycle for each term of each slot, and for its latency.

    One multiplier serves every address, since the counters change only at a few control instructions. It
    keeps the terms as the program's words go by, and writes each mode's sum to the program's displacements.
    """

    latency = RESOLVER_LATENCY

    start: Signal
    slot_contexts: data.View
    busy: Signal

    def __init__(self, commands: Commands, program: ProgramRam) -> None:
        self._commands, self._program = commands, program
        super().__init__({"start": In(1), "slot_contexts": In(commands.contexts), "busy": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        index = Signal(counter(self._program.capacity.terms), reset_less=True)
        slot = Signal(counter(self._commands.slots.count), reset_less=True)
        term, last_index = self._keep_terms(m, index)

        walking = Signal()
        ends_slot = index == last_index
        ends = ends_slot & (slot == self._commands.slots.count - 1)
        with m.If(self.start):
            m.d.sync += [walking.eq(1), index.eq(0), slot.eq(0)]
        with m.Elif(walking):
            m.d.sync += [index.eq(Mux(ends_slot, 0, index + 1)), slot.eq(slot + ends_slot)]
            m.d.sync += walking.eq(~ends)

        # A cycle each: the term is read, its counter picked, tap and ring applied, and the product made.
        term = register(m, term, "term_at_2")
        count = register(m, self._count(m, register(m, slot, "slot_at_1"), term), "count_at_3")
        term = register(m, term, "term_at_3")
        factor = register(
            m, Mux(term.ring.any(), (count + term.tap) & term.ring, count + term.tap), "factor_at_4"
        )
        total = self._program.displacements.data
        product = register(
            m, (factor * register(m, term.stride, "stride_at_4"))[: len(total)], "product_at_5"
        )
        self._sum(m, product, valid_after(m, walking, "adding", 5), register(m, term.last, "last_at_5", 2))
        self._address(m, register(m, slot, "slot_at_6", 6), register(m, ends_slot, "ends_slot_at_6", 6))

        done = valid_after(m, walking & ends, "done", self.latency - 1)
        m.d.sync += self.busy.eq(self.start | (self.busy & ~done))
        return m

    def _keep_terms(self, m: Module, index: Signal) -> tuple[data.View, Signal]:
        """Gives the term at `index` a cycle later, with its ring as a mask; and the index of the last."""
        program = self._program
        coming = data.View(TERM, program.word[: TERM.size])
        shapes = {name: TERM[name].shape for name in ("last", "counter", "ring", "tap")}
        layout = data.StructLayout({**shapes, "stride": len(program.displacements.data)})
        m.submodules.terms = ram = Ram(layout, program.capacity.terms)
        kept = layout(ram.write_data)
        last_index = Signal.like(index, name="last_index")
        is_term = coming.kind == Kind.TERM
        follows_term = Signal()
        with m.If(program.word_valid):
            m.d.sync += follows_term.eq(is_term)
        with m.If(ram.write_enable):
            m.d.sync += last_index.eq(ram.write_address)
        m.d.comb += [
            ram.write_enable.eq(program.word_valid & is_term),
            ram.write_address.eq(Mux(follows_term, last_index + 1, 0)),
            *(kept[name].eq(coming[name]) for name in ("last", "counter", "tap", "stride")),
            kept.ring.eq(Mux(coming.ring.any(), coming.ring - 1, 0)),
            ram.read_address.eq(index),
        ]
        return layout(ram.read_data), last_index

    def _count(self, m: Module, slot: Signal, term: data.View) -> Value:
        several = self._commands.slots.several
        context = register(m, self.slot_contexts[slot if several else 0], "context_at_2")
        values = counters(context.place, context.token, self._commands.geometry)
        return Value.cast(Array(values.get(name, 0) for name in COUNTERS)[term.counter])

    def _sum(self, m: Module, product: Signal, adding: Signal, ends_mode: Signal) -> None:
        written = self._program.displacements
        fresh = Signal(init=1)
        m.d.sync += written.enable.eq(adding & ends_mode)
        with m.If(adding):
            m.d.sync += [written.data.eq(Mux(fresh, 0, written.data) + product), fresh.eq(ends_mode)]

    def _address(self, m: Module, slot: Signal, ends_slot: Signal) -> None:
        written = self._program.displacements
        mode = Signal(counter(self._program.capacity.modes))
        with m.If(written.enable):
            m.d.sync += mode.eq(Mux(ends_slot, 0, mode + 1))
        m.d.comb += written.address.eq(Cat(mode, slot))
