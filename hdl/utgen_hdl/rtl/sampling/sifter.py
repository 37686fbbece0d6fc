"""Top-k, top-p and min-p: each finds a cutoff, which the vector stage then applies."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_golden.numbers import COUNT_CUTOFF_BITS, LOGARITHM_BITS, MASS_CUTOFF_BITS, SHARE_FRACTION
from utgen_hdl.isa.timing import sifter_latency
from utgen_hdl.rtl.pipeline import Stream, exceeds, flow, look_up, register, valid_after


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

    def __init__(self, result: data.StructLayout, vocabulary: int) -> None:
        self._vocabulary = vocabulary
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
            }
        )
        self.latency = sifter_latency(len(self.group.payload.values))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tag = self.group.payload.tag
        watched = self.group.valid & tag.watch.sift
        ended = valid_after(m, watched & tag.last, "ended", self.latency - 2)
        trial = Signal(COUNT_CUTOFF_BITS, reset_less=True)  # the bit that the probe leaves out
        beginning = Signal()
        many, deepest = self._count(m, watched), self._logarithm(m, beginning)

        def begin_search(bits: int) -> None:
            m.d.sync += [self.cutting.eq(1), self.cutoff.eq((1 << bits - 1) - 1), trial.eq(1 << bits - 1)]

        def settle_bit(is_enough: Value, then: str) -> None:
            m.d.sync += [
                self.cutoff.eq((self.cutoff | Mux(is_enough, 0, trial)) & ~(trial >> 1)),
                trial.eq(trial >> 1),
            ]
            with m.If(trial[0]):
                m.d.sync += self.sifting.eq(0)
                m.next = then

        with m.FSM() as state:
            with m.State("penalising"), m.If(ended):
                m.d.comb += beginning.eq(1)
                m.d.sync += [self.cutting.eq(0), self.sifting.eq(self.top_k.any())]
                m.next = "tempering"
                with m.If(self.top_k.any()):
                    begin_search(COUNT_CUTOFF_BITS)
                    m.next = "counting"
            with m.State("counting"), m.If(ended):
                settle_bit(many, then="tempering")
            with m.State("tempering"), m.If(ended):
                m.d.sync += [self.cutting.eq(0), self.sifting.eq(self.top_p)]
                m.next = "limiting"
                with m.If(self.top_p):
                    m.next = "totalling"
            with m.State("totalling"), m.If(ended):
                begin_search(MASS_CUTOFF_BITS)
                m.next = "weighing"
            with m.State("weighing"), m.If(ended):
                settle_bit(self.heavy, then="limiting")
            with m.State("limiting"):
                with m.If(self.min_p.any() & (~self.cutting | exceeds(self.cutoff, deepest))):
                    m.d.sync += [self.cutting.eq(1), self.cutoff.eq(deepest)]
                m.next = "penalising"
        m.d.comb += [
            self.totalling.eq(state.ongoing("totalling")),
            self.weighing.eq(state.ongoing("weighing")),
        ]
        return m

    def _count(self, m: Module, watched: Value) -> Value:
        """Whether `top_k` ids are left. Only one that was dropped is so low that its top bits differ."""
        group = self.group.payload
        left = [group.tag.mask[row] & (value[-1] == value[-2]) for row, value in enumerate(group.values)]
        in_group = register(m, sum(left[1:], left[0]), "left_in_group")
        first = register(m, group.tag.first, "first")
        count = Signal(range(self._vocabulary + 1), reset_less=True)
        with m.If(valid_after(m, watched, "counting")):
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
