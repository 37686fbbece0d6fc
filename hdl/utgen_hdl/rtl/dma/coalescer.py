"""Gathers addresses that follow each other into runs, each of which becomes a burst."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, handshake, record


def run_layout(words: int, longest: int) -> data.StructLayout:
    """`more` words follow the one at `first`."""
    return data.StructLayout({"first": counter(words), "more": counter(longest)})


class Coalescer(wiring.Component):
    """A run ends before a multiple of `longest`, before an address that does not follow, or on a `flush`.

    It is `empty` when every address that it has taken has left in a run.
    """

    latency = 1

    addresses: Stream[Signal]
    flush: Signal
    runs: Stream[data.View]
    empty: Signal

    def __init__(self, words: int, longest: int) -> None:
        self._levels = exact_log2(longest)
        super().__init__(
            {
                "addresses": In(handshake(counter(words))),
                "flush": In(1),
                "runs": Out(handshake(run_layout(words, longest))),
                "empty": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        addresses, runs, levels = self.addresses, self.runs, self._levels
        run = record(runs.payload.shape(), "open_run")
        is_open = Signal()
        following = Signal(levels + 1, reset_less=True)  # within the run's block; its top bit: at the end
        same_block = addresses.payload[levels:] == run.first[levels:]
        follows = same_block & (addresses.payload[:levels] == following)
        m.d.comb += [addresses.ready.eq(~runs.valid), self.empty.eq(~is_open & ~runs.valid)]

        with m.If(runs.valid):
            m.d.sync += runs.valid.eq(~runs.ready)
        with m.Elif(addresses.valid):
            m.d.sync += [is_open.eq(1), following.eq(addresses.payload[:levels] + 1), runs.payload.eq(run)]
            with m.If(is_open & follows):
                m.d.sync += run.more.eq(run.more + 1)
            with m.Else():
                m.d.sync += [runs.valid.eq(is_open), run.first.eq(addresses.payload), run.more.eq(0)]
        with m.Elif(self.flush):
            m.d.sync += [is_open.eq(0), runs.valid.eq(is_open), runs.payload.eq(run)]
        return m
