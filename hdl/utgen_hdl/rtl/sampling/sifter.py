"""Top-k, top-p and min-p: each finds a cutoff, which the vector stage then applies."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden import numbers
from utgen_golden.numbers import COUNT_CUTOFF_BITS, LOGARITHM_BITS, MASS_CUTOFF_BITS, SHARE_FRACTION
from utgen_hdl.isa.timing import DIGIT_BITS, sifter_latency
from utgen_hdl.rtl.layouts import rows_of
from utgen_hdl.rtl.pipeline import Stream, exceeds, flow, look_up, register, tree, valid_after
from utgen_hdl.rtl.sampling.histogram import Histogram, is_left


class Sifter(wiring.Component):
    """Searches by successive approximation: each probe, a pass over the logits, settles a bit of `cutoff`.

    It moves on at the end of each result that it watches. Those are the penalised logits; while it is
    `sifting`, probes for top-k; the tempered logits; and while it is `sifting`, probes for top-p. The first
    of these is `totalling` the powers, and in the rest it is `weighing` those that are left, which are
    `heavy` if they pass top-p's share. The latency is from a result's last group to the outputs.
    """

    group: Stream[data.View]
    top_k: Signal
    top_p: Signal
    min_p: Signal
    heavy: Signal  # 2 cycles before the latency is over
    sifting: Signal
    totalling: Signal
    weighing: Signal
    cutting: Signal
    cutoff: Signal
    # With a histogram:
    powers: data.View
    target: Signal  # top-p's share of the powers
    sweeping: Signal

    def __init__(self, result: data.StructLayout, vocabulary: int) -> None:
        self._vocabulary = vocabulary
        rows, power_bits = rows_of(result), numbers.draw_bits(vocabulary)
        super().__init__(
            {
                "group": In(flow(result)),
                "top_k": In(16),
                "top_p": In(1),  # whether there is one
                "min_p": In(SHARE_FRACTION),
                "heavy": In(1),
                "sifting": Out(1),
                "totalling": Out(1),
                "weighing": Out(1),
                "cutting": Out(1),
                "cutoff": Out(COUNT_CUTOFF_BITS),
                "powers": In(data.ArrayLayout(power_bits + 1, rows)),
                "target": In(power_bits + vocabulary.bit_length()),
                "sweeping": Out(1),
            }
        )
        self.latency = sifter_latency(rows)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tag = self.group.payload.tag
        watched = self.group.valid & tag.watch.sift
        ended = valid_after(m, watched & tag.last, "ended", self.latency - 2)
        beginning = Signal()
        counting = Signal()
        deepest = self._logarithm(m, beginning)
        probed, found = self._search(m, watched, ended, counting)

        with m.FSM() as state:
            with m.State("penalising"), m.If(ended):
                m.d.comb += beginning.eq(1)
                m.d.sync += [self.cutting.eq(0), self.sifting.eq(self.top_k.any())]
                m.next = "tempering"
                with m.If(self.top_k.any()):
                    self._begin(m, COUNT_CUTOFF_BITS)
                    m.next = "counting"
            with m.State("counting"), m.If(found):
                m.d.sync += self.sifting.eq(0)
                m.next = "tempering"
            with m.State("tempering"), m.If(ended):
                m.d.sync += [self.cutting.eq(0), self.sifting.eq(self.top_p)]
                m.next = "limiting"
                with m.If(self.top_p):
                    self._begin(m, MASS_CUTOFF_BITS + 1)  # The first probe drops no power.
                    m.next = "totalling"
            with m.State("totalling"), m.If(probed):
                m.next = "weighing"
            with m.State("weighing"), m.If(found):
                m.d.sync += self.sifting.eq(0)
                m.next = "limiting"
            with m.State("limiting"):
                with m.If(self.min_p.any() & (~self.cutting | exceeds(self.cutoff, deepest))):
                    m.d.sync += [self.cutting.eq(1), self.cutoff.eq(deepest)]
                m.next = "penalising"
        m.d.comb += [
            counting.eq(state.ongoing("counting")),
            self.totalling.eq(state.ongoing("totalling")),
            self.weighing.eq(state.ongoing("weighing")),
        ]
        return m

    def _begin(self, m: Module, bits: int) -> None:
        m.d.sync += [self.cutting.eq(1), self.cutoff.eq((1 << bits - 1) - 1), self._trial.eq(1 << bits - 1)]

    def _search(self, m: Module, watched: Value, ended: Value, counting: Value) -> tuple[Value, Value]:
        """Gives whether a probe settles a part of the cutoff in this cycle, and whether that is the last."""
        trial = Signal(COUNT_CUTOFF_BITS, reset_less=True)  # the bit that the probe leaves out
        self._trial = trial
        is_enough = Mux(counting, self._count(m, watched), self.heavy | self.totalling)
        with m.If(ended & self.sifting):
            m.d.sync += [
                self.cutoff.eq((self.cutoff | Mux(is_enough, 0, trial)) & ~(trial >> 1)),
                trial.eq(trial >> 1),
            ]
        return ended, ended & trial[0]

    def _count(self, m: Module, watched: Value) -> Value:
        """Whether `top_k` ids are left."""
        group = self.group.payload
        left = [
            register(m, group.tag.mask[row] & is_left(value), f"is_left_{row}")
            for row, value in enumerate(group.values)
        ]
        in_group, cycles = tree(m, left, "left"), 1 + ceil_log2(len(left))
        first = register(m, group.tag.first, "first", cycles)
        count = Signal(range(self._vocabulary + 1), reset_less=True)
        with m.If(valid_after(m, watched, "counting", cycles)):
            m.d.sync += count.eq(Mux(first, 0, count) + in_group)
        return register(m, ~exceeds(self.top_k, count), "many")

    def _logarithm(self, m: Module, beginning: Value) -> Value:
        """`numbers.min_p_cutoff`, a shift a cycle. That is over long before the tempered logits are."""
        normal = Signal(SHARE_FRACTION, reset_less=True)
        zeros = Signal(range(SHARE_FRACTION), reset_less=True)
        with m.If(beginning):
            m.d.sync += [normal.eq(self.min_p), zeros.eq(0)]
        with m.Elif(~normal[-1] & ~zeros.all()):
            m.d.sync += [normal.eq(normal << 1), zeros.eq(zeros + 1)]
        table = numbers.LOGARITHM_TABLE.tolist()
        fraction = look_up(m, normal[-1 - LOGARITHM_BITS : -1], table, numbers.LOGIT_FRACTION, "fraction")
        return register(m, Cat(fraction, zeros), "deepest")


class HistogramSifter(Sifter):
    """Each search takes two probes. Before and after each it is `sweeping`, and the outputs wait for that."""

    def _begin(self, m: Module, bits: int) -> None:
        histogram = self._histogram
        m.d.comb += histogram.sweep.eq(1)  # A reset may have left the bins in any state.
        m.d.sync += [self.cutting.eq(1), self.cutoff.eq(-1), histogram.fine.eq(0)]

    def _search(self, m: Module, watched: Value, ended: Value, counting: Value) -> tuple[Value, Value]:
        m.submodules.histogram = histogram = Histogram(self.group.payload.shape(), self._vocabulary)
        self._histogram = histogram
        low, high = self.cutoff[:DIGIT_BITS], self.cutoff[DIGIT_BITS:]
        m.d.comb += [
            histogram.group.valid.eq(watched & self.sifting),
            histogram.group.payload.eq(self.group.payload),
            histogram.powers.eq(self.powers),
            histogram.weighing.eq(~counting),
            histogram.coarse.eq(high),
            histogram.bound.eq(Mux(counting, register(m, (self.top_k - 1)[:16], "too_few"), self.target)),
            histogram.sweep.eq(ended & self.sifting),
            self.sweeping.eq(histogram.busy),
        ]
        scanning = Signal()
        probed = scanning & ~histogram.busy
        m.d.sync += scanning.eq((ended & self.sifting) | (scanning & histogram.busy))
        with m.If(probed & histogram.fine):
            m.d.sync += low.eq(histogram.digit)
        with m.Elif(probed):
            m.d.sync += [high.eq(histogram.digit), histogram.fine.eq(1)]
        return probed, probed & histogram.fine
