"""Holds each token until it is taken, and says which is a reply's last."""

from collections.abc import Sequence

from amaranth import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.header import Trait
from utgen_hdl.isa.timing import TRANSMITTER_LATENCY
from utgen_hdl.rtl.pipeline import Stream, flow, handshake, register
from utgen_hdl.rtl.ports import reply_layout


class Transmitter(wiring.Component):
    """The pipeline cannot stall, so the sequencer asks for the reply's register before a token's logits.

    It holds `claim` until `pending` is low, and that cycle is `claimed`. The beat is offered in the cycle
    after `selected`, or after `refused` for the error beat. `last` follows `token` by a cycle.
    """

    latency = TRANSMITTER_LATENCY

    start: Signal
    token_limit: Signal  # 0: none
    claim: Signal
    steps: Signal
    final_position: Signal
    token: Signal
    selected: Stream[Signal]
    refused: Signal
    claimed: Signal
    pending: Signal
    number: Signal  # of the token after the one that was last claimed, from 1
    final: Signal  # that one is the last that the reply has room for
    last: Signal
    replied: Signal
    reply: Stream[data.View]

    def __init__(self, max_length: int, ends: Sequence[Trait], id_bits: int) -> None:
        self._max_length, self._ends = max_length, ends
        super().__init__(
            {
                "start": In(1),
                "claim": In(1),
                "final_position": In(1),
                "refused": In(1),
                "token_limit": In(16),
                "steps": In(8),
                "token": In(id_bits),
                "selected": In(flow(16)),
                "claimed": Out(1),
                "pending": Out(1),
                "number": Out(range(max_length + 2)),
                "final": Out(1),
                "last": Out(1),
                "replied": Out(1),
                "reply": Out(handshake(reply_layout(id_bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = self.reply.payload
        taken = self.reply.valid & self.reply.ready
        number, final = self.number, self.final
        last = Cat(final, *(self.token == end for end in self._ends)).any()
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
            m.d.sync += [self.reply.valid.eq(1), beat.eq(beat.shape().const({"last": 1}))]
        with m.If(taken):
            m.d.sync += [self.reply.valid.eq(0), self.pending.eq(0)]
        return m
