"""Holds each token until it is taken, and says which is a reply's last."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.pipeline import flow, handshake, register
from utgen_hdl.ports import REPLY


class Transmitter(wiring.Component):
    """The pipeline cannot stall, so the sequencer asks for the reply's register before a token's logits.

    It holds `claim` until `pending` is low, and that cycle is `claimed`. The beat is offered in the cycle
    after `selected`, or after `refused` for the error beat. `last` follows `token` by a cycle.
    """

    start: Signal
    token_limit: Signal  # 0: none
    claim: Signal
    steps: Signal
    final_position: Signal
    token: Signal
    selected: Any
    refused: Signal
    claimed: Signal
    pending: Signal
    last: Signal
    replied: Signal
    reply: Any

    def __init__(self, max_length: int, end: int | None) -> None:
        self._max_length, self._end = max_length, end
        super().__init__(
            {
                **dict.fromkeys(("start", "claim", "final_position", "refused"), In(1)),
                "token_limit": In(16),
                "steps": In(8),
                "token": In(16),
                "selected": In(flow(16)),
                **dict.fromkeys(("claimed", "pending", "last", "replied"), Out(1)),
                "reply": Out(handshake(REPLY)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, taken = self.reply.payload, self.reply.valid & self.reply.ready
        number = Signal(range(self._max_length + 2), reset_less=True)  # of the next token, from 1
        final = Signal(reset_less=True)
        last = final if self._end is None else final | (self.token == self._end)
        m.d.comb += [
            self.claimed.eq(self.claim & ~self.pending),
            self.last.eq(register(m, last, "is_last")),
            self.replied.eq(taken & beat.last),
        ]
        with m.If(self.start):
            m.d.sync += number.eq(1)
        with m.If(self.claimed):
            m.d.sync += [self.pending.eq(1), beat.steps.eq(self.steps), number.eq(number + 1)]
            m.d.sync += final.eq(self.final_position | (number == self.token_limit))
        with m.If(self.selected.valid):
            m.d.sync += [self.reply.valid.eq(1), beat.token.eq(self.token), beat.last.eq(last)]
            m.d.sync += beat.probability.eq(self.selected.payload)
        with m.If(self.refused):
            m.d.sync += [self.reply.valid.eq(1), beat.eq(REPLY.const({"last": 1}))]
        with m.If(taken):
            m.d.sync += [self.reply.valid.eq(0), self.pending.eq(0)]
        return m
