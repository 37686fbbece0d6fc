"""Finds seven bits of a cutoff in one pass over the logits, for a vocabulary that is too large to bisect."""

from amaranth import Array, Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import COUNT_CUTOFF_BITS, draw_bits
from utgen_hdl.isa.timing import DIGIT_BITS, SWEEP_CYCLES, SWEEP_LEAD, SWEEP_PHASES, histogram_period
from utgen_hdl.rtl.layouts import counter, rows_of
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow, register, valid_after

_ENTRIES = SWEEP_PHASES << DIGIT_BITS


def is_left(value: Value) -> Value:
    """Only a logit that was dropped is so low that its top bits differ."""
    return value[-1] == value[-2]


class Histogram(wiring.Component):
    """Adds 1 for each logit that is left, or if `weighing` its power, to the bin of its depth's high digit.

    If `fine`, those whose high digit is `coarse` go by their low digit, and the others to bin 0. It takes
    two logits a cycle, so groups come at least `histogram_period` apart.

    A `sweep` empties the bins, and is `busy` for up to `SWEEP_CYCLES`. Then `digit` is the first bin at which
    their running sum passes `bound`, or else the last. `bound` is read `SWEEP_LEAD` cycles into the sweep.
    """

    latency = SWEEP_CYCLES

    group: Stream[data.View]
    powers: data.View
    weighing: Signal
    fine: Signal
    coarse: Signal
    sweep: Signal
    bound: Signal
    busy: Signal
    digit: Signal

    def __init__(self, result: data.StructLayout, vocabulary: int) -> None:
        self._rows = rows = rows_of(result)
        self._lanes = rows // histogram_period(rows)
        power_bits = draw_bits(vocabulary) + 1
        self._bin_bits = power_bits - 1 + vocabulary.bit_length()
        super().__init__(
            {
                "group": In(flow(result)),
                "powers": In(data.ArrayLayout(power_bits, rows)),
                "weighing": In(1),
                "fine": In(1),
                "coarse": In(DIGIT_BITS),
                "sweep": In(1),
                "bound": In(self._bin_bits),
                "busy": Out(1),
                "digit": Out(DIGIT_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Each bin has a word for each phase of the clock, so a sum is written before it is read again.
        clock = Signal(signed((_ENTRIES + SWEEP_LEAD).bit_length() + 1))
        phase, place = clock[: SWEEP_PHASES.bit_length() - 1], clock[: _ENTRIES.bit_length() - 1]
        m.d.sync += clock.eq(clock + 1)
        with m.If(self.sweep):  # The phase runs on, for the logits that are still on their way.
            m.d.sync += clock[len(phase) :].eq(-SWEEP_LEAD // SWEEP_PHASES)
        with m.If(self.sweep | (clock == SWEEP_CYCLES - SWEEP_LEAD - 1)):
            m.d.sync += self.busy.eq(self.sweep)
        sweeping = self.busy & ~clock[len(place) :].any()

        adding, logits = self._take_apart(m)
        found = []
        for lane, (bin_, weight) in enumerate(logits):
            m.submodules[f"bins_{lane}"] = bins = Ram(self._bin_bits, _ENTRIES, wanted=adding | sweeping)
            found.append(register(m, bins.read_data, f"found_{lane}"))
            total = found[-1] + register(m, weight, f"weight_{lane}", 2)
            kept = Mux(register(m, adding, f"adding_{lane}", 2), total[: self._bin_bits], 0)
            m.d.comb += [
                bins.read_address.eq(Mux(adding, Cat(phase, bin_), place)),
                bins.write_address.eq(register(m, bins.read_address, f"address_{lane}", 3)),
                bins.write_data.eq(register(m, kept, f"kept_{lane}")),
                bins.write_enable.eq(valid_after(m, adding | sweeping, f"writing_{lane}", 3)),
            ]
        self._scan(m, sweeping, place[len(phase) :], found)
        return m

    def _take_apart(self, m: Module) -> tuple[Value, list[tuple[Value, Value]]]:
        """Gives whether there are logits in this cycle, and each lane's bin and weight."""
        group, period = self.group.payload, self._rows // self._lanes
        logit = data.StructLayout({"value": COUNT_CUTOFF_BITS, "left": 1, "power": len(self.powers[0])})
        held = [Signal(logit.size, name=f"logit_{row}", reset_less=True) for row in range(self._rows)]
        part = Signal(counter(period), reset_less=True)
        holding = Signal()
        m.d.sync += [part.eq(part + 1), holding.eq(self.group.valid | (holding & (part != period - 1)))]
        with m.If(self.group.valid):
            m.d.sync += part.eq(0)
            for row, value in enumerate(group.values):
                left = group.tag.mask[row] & is_left(value)
                m.d.sync += held[row].eq(Cat(value[:COUNT_CUTOFF_BITS], left, self.powers[row]))

        logits = []
        for lane in range(self._lanes):
            chosen = logit(register(m, Value.cast(Array(held[lane :: self._lanes])[part]), f"chosen_{lane}"))
            depth = register(m, (-chosen.value)[:COUNT_CUTOFF_BITS], f"depth_{lane}")
            low, high = depth[:DIGIT_BITS], depth[DIGIT_BITS:]
            bin_ = Mux(self.fine, Mux(high == self.coarse, low, 0), high)
            weight = Mux(self.weighing, chosen.power, chosen.left)
            logits.append((register(m, bin_, f"bin_{lane}"), register(m, weight, f"new_weight_{lane}", 2)))
        return valid_after(m, holding, "adding", 3), logits

    def _scan(self, m: Module, sweeping: Value, bin_: Value, found: list[Signal]) -> None:
        left = Signal(signed(self._bin_bits + 1), reset_less=True)
        both = register(m, sum(found[1:], found[0])[: self._bin_bits], "both")
        scanned_bin = register(m, bin_, "scanned_bin", 3)
        with m.If(~valid_after(m, sweeping, "scanning", 3)):
            m.d.sync += left.eq(self.bound)
        with m.Elif(~left[-1]):
            m.d.sync += [left.eq(left - both), self.digit.eq(scanned_bin)]
