"""The penalty, the bans and the cuts, for the one request whose logits are being shaped."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import LAST_NAMED_POSITION
from utgen_hdl.config import Config
from utgen_hdl.isa.header import Traits
from utgen_hdl.rtl.layouts import counter, shaping
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow, register
from utgen_hdl.rtl.ports import SETTINGS
from utgen_hdl.rtl.sampling.penalty_unit import PenaltyUnit
from utgen_hdl.rtl.sampling.sifter import HistogramSifter, Sifter
from utgen_hdl.rtl.traits import choose, most


class Shaping(wiring.PureInterface):
    """The shaper, as the controller sees it. `count` and `id` are of that request's buffer."""

    request: Signal
    mark: Signal
    count: Signal
    id: Signal
    index: Signal
    marking: Signal
    penalising: Signal
    sampling: Signal
    sifting: Signal
    sweeping: Signal


def shaping_signature(config: Config) -> wiring.Signature:
    length = range(config.decoder.max_length + 1)
    return wiring.Signature(
        {
            "request": Out(counter(config.slots.requests)),
            "mark": Out(1),
            "count": Out(length),
            "id": Out(counter(config.vocabulary)),
            "index": In(length),
            **dict.fromkeys(("marking", "penalising", "sampling", "sifting", "sweeping"), In(1)),
        }
    )


class Shaper(wiring.Component):
    """Its inputs from `settings` to `last` are of the request that the controller has chosen."""

    control: Shaping
    settings: data.View
    sampling: Signal
    penalising: Signal
    first: Signal
    last: Signal
    group: Stream[data.View]
    coming: Stream[Signal]
    shaping: data.View
    heavy: Signal
    powers: data.View
    target: Signal
    totalling: Signal
    weighing: Signal

    def __init__(self, config: Config, traits: Traits, result: data.StructLayout) -> None:
        self._config, self._traits = config, traits
        self._sifter = (HistogramSifter if config.has_histogram else Sifter)(result, config.vocabulary)
        super().__init__(
            {
                "control": In(shaping_signature(config)),
                "settings": In(SETTINGS),
                **dict.fromkeys(("sampling", "penalising", "first", "last", "heavy"), In(1)),
                "group": In(flow(result)),
                "coming": In(flow(1)),
                **{name: self._sifter.signature.members[name] for name in ("powers", "target")},
                "shaping": Out(shaping(config.geometry.rows)),
                "totalling": Out(1),
                "weighing": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += [self.control.sampling.eq(self.sampling), self.control.penalising.eq(self.penalising)]
        self._sift(m)
        if most(self._traits.penalty):
            self._penalise(m)
        if most(self._traits.bans):
            count = self.control.count
            position = choose(self._traits.has_encoder, count, count - 1)
            named = Mux(position > LAST_NAMED_POSITION, LAST_NAMED_POSITION, position)
            m.d.comb += self.shaping.occasion.eq(register(m, Cat(self.first, self.last, named), "occasion"))
        return m

    def _sift(self, m: Module) -> None:
        m.submodules.sifter = sifter = self._sifter
        broadcast(m, self.group, sifter.group)
        settings = self.settings  # They are chosen a whole pipeline before the first logit comes.
        m.d.comb += [
            sifter.top_k.eq(register(m, Mux(self.sampling, settings.top_k, 0), "top_k")),
            sifter.top_p.eq(register(m, self.sampling & settings.top_p.any(), "has_top_p")),
            sifter.min_p.eq(register(m, Mux(self.sampling, settings.min_p, 0), "min_p")),
            sifter.heavy.eq(self.heavy),
            sifter.powers.eq(self.powers),
            sifter.target.eq(self.target),
            self.control.sifting.eq(sifter.sifting),
            self.control.sweeping.eq(sifter.sweeping),
            self.totalling.eq(sifter.totalling),
            self.weighing.eq(sifter.weighing),
            self.shaping.cutting.eq(sifter.cutting),
            self.shaping.cutoff.eq(sifter.cutoff),
        ]

    def _penalise(self, m: Module) -> None:
        config, traits, control = self._config, self._traits, self.control
        m.submodules.penalty_unit = unit = PenaltyUnit(
            config.geometry.rows,
            config.marks,
            traits.vocabulary,
            config.decoder.max_length,
            has_encoder=traits.has_encoder,
            start=traits.start,
        )
        broadcast(m, self.coming, unit.coming)
        asked, penalising = self.settings.repetition_penalty, register(m, self.penalising, "is_penalising")
        m.d.comb += [
            unit.wanted.eq(control.mark & self.penalising),
            unit.penalty.eq(register(m, Mux(asked.any(), asked, traits.penalty), "penalty")),
            unit.count.eq(control.count),
            unit.id.eq(control.id),
            control.index.eq(unit.index),
            control.marking.eq(self.penalising & ~unit.done),
            self.shaping.penalising.eq(penalising),
            self.shaping.seen.eq(Mux(penalising, unit.seen, 0)),
            self.shaping.if_negative.eq(unit.if_negative),
            self.shaping.if_positive.eq(unit.if_positive),
        ]
