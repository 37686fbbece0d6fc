"""Looks for the context's last ids earlier in the context."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.drafting import LONGEST_MATCH
from utgen_hdl.isa.timing import guessing_cycles
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import register, valid_after


class Matcher(wiring.Component):
    """The twin of `isa.drafting.longest_match`. It reads the context backwards.

    An `id` comes a cycle after its `index`, which follows `length` between searches. `searching` must stand
    until it is `done`: for its latency, and a cycle for each id. `found` has a bit for each length of match.
    """

    latency = guessing_cycles(0)

    searching: Signal
    length: Signal
    id: Signal
    index: Signal
    done: Signal
    found: Signal
    follower: Signal

    def __init__(self, max_length: int, vocabulary: int) -> None:
        super().__init__(
            {
                "searching": In(1),
                "length": In(range(max_length + 1)),
                "id": In(counter(vocabulary)),
                "index": Out(range(max_length + 1)),
                "done": Out(1),
                "found": Out(LONGEST_MATCH),
                "follower": Out(counter(vocabulary)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arrived = self._read(m)
        window = [register(m, self.id, "id_0")]  # Each is the one that follows the one before it.
        for place in range(1, LONGEST_MATCH + 2):
            window.append(register(m, window[-1], f"id_{place}"))
        matched = self._compare(m, arrived, window[0])
        for length in range(1, LONGEST_MATCH + 1):
            with m.If(matched[length - 1] & ~self.found[length - 1]):
                m.d.sync += [self.found[length - 1].eq(1), self.follower.eq(window[length + 1])]
        with m.If(~self.searching):
            m.d.sync += self.found.eq(0)
        return m

    def _read(self, m: Module) -> Signal:
        """Gives whether an id of the context is at the head of the window."""
        index = Signal(signed(len(self.index) + 1), name="count_down", reset_less=True)
        has_begun = Signal()
        has_ended = Signal()
        is_past = index[-1]
        m.d.comb += self.index.eq(index)
        m.d.sync += [
            index.eq(Mux(self.searching, index - ~is_past, self.length)),
            has_begun.eq(self.searching),
            has_ended.eq(self.searching & is_past),
        ]
        m.d.comb += self.done.eq(
            valid_after(m, self.searching & is_past & ~has_ended, "is_done", self.latency - 1)
        )
        return valid_after(m, self.searching & has_begun & ~is_past, "arrived", 2)

    def _compare(self, m: Module, arrived: Signal, id_: Signal) -> Signal:
        """Gives a bit for each length of the context's end that begins at the id that arrived a cycle ago."""
        known = Signal(LONGEST_MATCH)
        matched = Signal(LONGEST_MATCH)
        for place in range(LONGEST_MATCH):
            last = Signal.like(id_, name=f"last_{place}", reset_less=True)
            with m.If(~known[place]):
                m.d.sync += last.eq(id_)
            so_far = matched[place - 1] if place else 1
            m.d.sync += matched[place].eq(arrived & known[place] & so_far & (id_ == last))
        m.d.sync += known.eq(Mux(arrived, Cat(1, known), 0))
        return matched
