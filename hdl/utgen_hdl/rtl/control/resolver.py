"""Works out, in a general core, what each addressing mode adds for each slot."""

from amaranth import Array, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.codes import Kind
from utgen_hdl.isa.encoding import COUNTERS, TERM, WORD_BITS
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.timing import RESOLVER_LATENCY
from utgen_hdl.rtl.control.addressing import counters
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow, register, valid_after


class Resolver(wiring.Component):
    """After `start` it is `busy` for a cycle for each term of each slot, and for its latency.

    One multiplier serves every address, since the counters change only at a few control instructions. It
    keeps the terms as the program's `words` go by, and gives each mode's sum among its `displacements`.
    """

    latency = RESOLVER_LATENCY

    words: Stream[Signal]
    start: Signal
    slot_contexts: data.View
    busy: Signal
    displacements: Stream[data.View]

    def __init__(
        self, contexts: data.ArrayLayout, geometry: Geometry, terms: int, modes: int, bits: int
    ) -> None:
        """It has room for so many `terms` and `modes`, and a displacement has `bits`."""
        self._geometry, self._terms, self._slots = geometry, terms, contexts.length
        displacement = data.StructLayout(
            {"mode": counter(modes), "slot": counter(self._slots), "amount": bits}
        )
        super().__init__(
            {
                "words": In(flow(WORD_BITS)),
                "start": In(1),
                "slot_contexts": In(contexts),
                "busy": Out(1),
                "displacements": Out(flow(displacement)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        index = Signal(counter(self._terms), reset_less=True)
        slot = Signal(counter(self._slots), reset_less=True)
        term, last_index = self._keep_terms(m, index)

        walking = Signal()
        ends_slot = index == last_index
        ends = ends_slot & (slot == self._slots - 1)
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
        total = self.displacements.payload.amount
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
        coming = data.View(TERM, self.words.payload[: TERM.size])
        shapes = {name: TERM[name].shape for name in ("last", "counter", "ring", "tap")}
        layout = data.StructLayout({**shapes, "stride": len(self.displacements.payload.amount)})
        m.submodules.terms = ram = Ram(layout, self._terms)
        kept = layout(ram.write_data)
        last_index = Signal.like(index, name="last_index")
        is_term = coming.kind == Kind.TERM
        follows_term = Signal()
        with m.If(self.words.valid):
            m.d.sync += follows_term.eq(is_term)
        with m.If(ram.write_enable):
            m.d.sync += last_index.eq(ram.write_address)
        m.d.comb += [
            ram.write_enable.eq(self.words.valid & is_term),
            ram.write_address.eq(Mux(follows_term, last_index + 1, 0)),
            *(kept[name].eq(coming[name]) for name in ("last", "counter", "tap", "stride")),
            kept.ring.eq(Mux(coming.ring.any(), coming.ring - 1, 0)),
            ram.read_address.eq(index),
        ]
        return layout(ram.read_data), last_index

    def _count(self, m: Module, slot: Signal, term: data.View) -> Value:
        context = register(m, self.slot_contexts[slot if self._slots > 1 else 0], "context_at_2")
        values = counters(context.place, context.token, self._geometry)
        return Value.cast(Array(values.get(name, 0) for name in COUNTERS)[term.counter])

    def _sum(self, m: Module, product: Signal, adding: Signal, ends_mode: Signal) -> None:
        fresh = Signal(init=1)
        total = Signal(len(product), reset_less=True)
        m.d.sync += self.displacements.valid.eq(adding & ends_mode)
        with m.If(adding):
            m.d.sync += [total.eq(Mux(fresh, 0, total) + product), fresh.eq(ends_mode)]
        m.d.comb += self.displacements.payload.amount.eq(total)

    def _address(self, m: Module, slot: Signal, ends_slot: Signal) -> None:
        given = self.displacements.payload
        mode = Signal.like(given.mode, name="mode")
        with m.If(self.displacements.valid):
            m.d.sync += mode.eq(Mux(ends_slot, 0, mode + 1))
        m.d.comb += [given.mode.eq(mode), given.slot.eq(slot)]
