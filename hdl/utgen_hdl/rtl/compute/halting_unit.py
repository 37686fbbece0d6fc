"""Adaptive computation time: each position's running total, whether it stops, and the step's weight."""

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import CERTAIN, PROBABILITY_FRACTION
from utgen_hdl.isa.header import Trait
from utgen_hdl.isa.timing import halting_latency, step_weight_latency
from utgen_hdl.rtl.compute.tables import PROBABILITY_BITS, Sigmoid
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow, register, valid_after
from utgen_hdl.rtl.traits import choose, most


class HaltingUnit(wiring.Component):
    """The twin of `numbers.halt`, with a record for each of `slots` positions that step together.

    `running` and `settled` describe `slot` at `step`, 2 cycles after either changes. Both must stand still
    from then until the latency has passed after a `logit`; `step_weight` and `anyone` are there 3 cycles
    sooner. At step 0 every position is running with a total of 0, so no record ever needs clearing.
    """

    logit: Stream[Signal]
    slot: Signal
    step: Signal
    at_cap: Signal  # this is the last step allowed
    threshold: Signal  # at most 1
    next_step: Signal
    step_weight: Signal
    running: Signal
    settled: Signal  # it halted before the previous step
    anyone: Signal  # some position has gone on since `next_step`

    def __init__(
        self, slots: int, max_steps: int, bits: int, *, remainder_at_cap: Trait, survival: Trait
    ) -> None:
        self._slots = slots
        self._remainder_at_cap = remainder_at_cap
        self._survival = survival
        self._multiplies = most(survival) > 0
        self.latency = halting_latency(survival=self._multiplies)
        super().__init__(
            {
                "logit": In(flow(signed(bits))),
                "slot": In(counter(slots)),
                "step": In(range(max_steps + 1)),
                "at_cap": In(1),
                "threshold": In(PROBABILITY_BITS),
                "next_step": In(1),
                "step_weight": Out(PROBABILITY_BITS),
                "running": Out(1),
                "settled": Out(1),
                "anyone": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layout = data.StructLayout({"total": PROBABILITY_BITS, "last_step": len(self.step)})
        m.submodules.records = records = Ram(layout, self._slots, single_port=True)
        m.submodules.sigmoid = sigmoid = Sigmoid(len(self.logit.payload))
        record, updated = layout(records.read_data), layout(records.write_data)
        first = register(m, self.step == 0, "first")
        step_before = register(m, (self.step - 1)[: len(self.step)], "step_before")
        total = register(m, Mux(first, 0, record.total), "total")
        m.d.comb += [
            records.read_address.eq(self.slot),
            sigmoid.x.eq(self.logit.payload),
            self.running.eq(register(m, first | (record.last_step > step_before), "is_running")),
            self.settled.eq(register(m, ~first & (record.last_step < step_before), "is_settled")),
        ]

        share = sigmoid.y
        if self._multiplies:
            rest = register(m, (CERTAIN - choose(self._survival, total))[:PROBABILITY_BITS], "rest")
            fine_share = register(m, share * rest, "fine_share")
            share = fine_share.shift_right(PROBABILITY_FRACTION)[:PROBABILITY_BITS]
        room = register(m, self.threshold - total, "room")
        stop = register(m, (share > room) | (self.at_cap & self._remainder_at_cap), "stop")
        p = register(m, share, "p")
        deciding = valid_after(
            m, self.logit.valid, "deciding", step_weight_latency(survival=self._multiplies) - 1
        )
        weight = Signal(PROBABILITY_BITS, reset_less=True)
        with m.If(deciding):
            m.d.sync += weight.eq(Mux(stop, CERTAIN - total, p))
        with m.If(self.next_step):
            m.d.sync += self.anyone.eq(0)
        with m.Elif(deciding & ~stop):
            m.d.sync += self.anyone.eq(1)

        m.d.comb += [
            self.step_weight.eq(weight),
            records.write_enable.eq(valid_after(m, deciding, "recording")),
            records.write_address.eq(self.slot),
            updated.total.eq(total + weight),
            updated.last_step.eq(register(m, self.step + ~stop, "last_step")),
        ]
        return m
