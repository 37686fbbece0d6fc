"""The counts of the latest request."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.rtl.pipeline import valid_after
from utgen_hdl.rtl.ports import saturation_count


class Counters(wiring.Component):
    """All but `requests` start again when `busy` rises, and are final when it has fallen.

    An engine that is `stopped` has no reply, so its tokens and steps go back to 0. Where requests
    overlap, `beats` is the newest one's, and `tokens` and `steps` are those of the reply that is leaving.
    """

    latency = 1

    busy: Signal
    stopped: Signal
    received: Signal
    delivered: Signal
    request_ends: Signal
    reply_ends: Signal
    token_steps: Signal
    saturated: Signal
    harmed: Signal
    requests: Signal
    beats: Signal
    cycles: Signal
    tokens: Signal
    steps: Signal
    saturations: Signal
    any_harmed: Signal

    def __init__(self, config: Config) -> None:
        self._overlap = config.slots.requests > 1
        super().__init__(
            {
                "busy": In(1),
                "stopped": In(1),
                "received": In(1),
                "delivered": In(1),
                "request_ends": In(1),
                "reply_ends": In(1),
                "token_steps": In(range(config.decoder.max_steps + 1)),
                "saturated": In(saturation_count(config)),
                "harmed": In(1),
                "requests": Out(16),
                "beats": Out(16),
                "cycles": Out(64),
                "tokens": Out(range(config.decoder.max_length + 1)),
                "steps": Out(range(config.decoder.max_length * config.decoder.max_steps + 1)),
                "saturations": Out(32),
                "any_harmed": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        was_busy = Signal()
        m.d.sync += [was_busy.eq(self.busy), self.saturations.eq(self.saturations + self.saturated)]
        with m.If(self.harmed):
            m.d.sync += self.any_harmed.eq(1)
        with m.If(self.busy):
            m.d.sync += self.cycles.eq(self.cycles + 1)
        with m.If(self.received):
            m.d.sync += self.beats.eq(Mux(self.busy, self.beats + 1, 1))
        with m.If(self.delivered & self.token_steps.any()):  # The error beat has no steps, and is no token.
            m.d.sync += [self.tokens.eq(self.tokens + 1), self.steps.eq(self.steps + self.token_steps)]
        with m.If(self.busy & ~was_busy):
            m.d.sync += [
                self.requests.eq(self.requests + 1),
                self.cycles.eq(2),  # the edge that took the first beat, and this one
                *(counter.eq(0) for counter in (self.tokens, self.steps, self.saturations, self.any_harmed)),
            ]
        if self._overlap:
            self._tell_requests_apart(m, was_busy)
        with m.If(self.stopped):
            m.d.sync += [self.tokens.eq(0), self.steps.eq(0)]
        return m

    def _tell_requests_apart(self, m: Module, was_busy: Signal) -> None:
        between = Signal()
        with m.If(self.received):
            m.d.sync += between.eq(self.request_ends)
        joining = self.received & between & self.busy
        with m.If(joining):
            m.d.sync += [self.beats.eq(1), self.requests.eq(self.requests + 1 + ~was_busy)]
        with m.If(valid_after(m, self.delivered & self.reply_ends, "replied") & self.busy):
            m.d.sync += [self.tokens.eq(0), self.steps.eq(0)]
