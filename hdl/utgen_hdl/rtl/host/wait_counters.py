"""Counts what a core with external memory waits for, so that a slow board can be diagnosed."""

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.pipeline import valid_after

_BITS = 48


class WaitCounters(wiring.Component):
    """Both start again when `busy` rises. A cycle that is both `held_up` and `starved` is the host's."""

    latency = 2

    busy: Signal
    held_up: Signal
    starved: Signal
    host: Signal
    memory: Signal

    def __init__(self) -> None:
        super().__init__(
            {"busy": In(1), "held_up": In(1), "starved": In(1), "host": Out(_BITS), "memory": Out(_BITS)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        was_busy = valid_after(m, self.busy, "was_busy")
        was_held_up = valid_after(m, self.busy & self.held_up, "was_held_up")
        was_starved = valid_after(m, self.busy & self.starved, "was_starved")
        with m.If(self.busy & ~was_busy):
            m.d.sync += [self.host.eq(0), self.memory.eq(0)]
        with m.Elif(was_held_up):
            m.d.sync += self.host.eq(self.host + 1)
        with m.Elif(was_starved):
            m.d.sync += self.memory.eq(self.memory + 1)
        return m
