"""Counts the positions of each conversation whose K and V are complete."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Slots
from utgen_hdl.isa.header import Trait
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import valid_after
from utgen_hdl.rtl.slots import for_each
from utgen_hdl.rtl.traits import choose


class Keeper(wiring.Component):
    """`held` outlasts an abort, so it never counts a write that one could lose. `forget` clears it.

    It falls to what a request has `kept` as soon as that is `storing` ids. It rises when a token is `chosen`,
    since the logits wait for every write before them. Unless the model `rewinds`, later positions overwrite
    earlier ones, and so nothing is held from when a request is `starting` until its `last` token.
    """

    latency = 1

    forget: Signal
    guesses: Signal  # of the positions before the cursor
    # For each request:
    kept: data.View
    storing: Signal
    starting: Signal
    claimed: Signal
    chosen: Signal
    last: Signal
    cursors: data.View
    held: data.View
    # For each slot:
    admitting: Signal
    unfinished: Signal  # it holds a position that has steps or a tail left, or a guess
    owners: data.View
    positions: data.View

    def __init__(self, slots: Slots, max_length: int, *, keeps: Trait, rewinds: Trait, halts: bool) -> None:
        self._slots, self._keeps, self._rewinds, self._halts = slots, keeps, rewinds, halts
        counts = data.ArrayLayout(range(max_length + 1), slots.requests)
        super().__init__(
            {
                "forget": In(1),
                **({"guesses": In(range(slots.count))} if slots.drafts else {}),
                "kept": In(counts),
                **dict.fromkeys(("storing", "starting", "claimed", "chosen", "last"), In(slots.requests)),
                "cursors": In(counts),
                "held": Out(counts),
                "admitting": In(slots.count),
                "unfinished": In(slots.count),
                "owners": In(data.ArrayLayout(counter(slots.requests), slots.count)),
                "positions": In(data.ArrayLayout(counter(max_length), slots.count)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        counts = for_each(self.held.shape().elem_shape, self._slots.requests, "count")
        for request, (held, complete) in enumerate(zip(counts, self._complete(m), strict=True)):
            with m.If(self.storing[request]):
                m.d.sync += held.eq(self.kept[request])
            with m.If(self.starting[request] & choose(self._rewinds, 0, 1)):
                m.d.sync += held.eq(0)
            with m.If(
                self.chosen[request] & choose(self._keeps, choose(self._rewinds, 1, self.last[request]))
            ):
                m.d.sync += held.eq(complete)
            with m.If(self.forget):
                m.d.sync += held.eq(0)
            m.d.comb += self.held[request].eq(held)
        return m

    def _complete(self, m: Module) -> list[Value]:
        """For each request, by the time that its token is chosen."""
        if not self._slots.several:  # The cursor is still at the token's position, whose tail comes later.
            complete = Signal.like(self.held[0], name="complete", reset_less=True)
            with m.If(self.claimed):
                m.d.sync += complete.eq(self.cursors[0] + ~self.unfinished)
            return [complete]
        if self._halts:
            return self._oldest_unfinished(m)
        guesses = self.guesses if self._slots.drafts else 0
        return [self.cursors[request] - guesses for request in range(self._slots.requests)]

    def _oldest_unfinished(self, m: Module) -> list[Value]:
        """Positions that halt finish out of order. A count passes each that is no longer unfinished."""
        counts = for_each(self.held.shape().elem_shape, self._slots.requests, "complete")
        slots = range(self._slots.count)
        blocking = Cat(self.positions[slot] == counts[self.owners[slot]] for slot in slots) & self.unfinished
        is_settled = ~valid_after(m, self.admitting.any(), "admitted")  # A new slot's steps are known late.
        for request, count in enumerate(counts):
            owned = Cat(self.owners[slot] == request for slot in slots)
            passing = Signal(name=f"passing_{request}")
            is_free = ~(blocking & owned).any() & (count < self.cursors[request])
            m.d.sync += passing.eq(is_free & is_settled & ~passing)
            with m.If(self.starting[request]):
                m.d.sync += [count.eq(self.kept[request]), passing.eq(0)]
            with m.Elif(passing):
                m.d.sync += count.eq(count + 1)
        return list(counts)
