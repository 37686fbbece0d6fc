"""One position on its way through the program."""

from amaranth import Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.rtl.compute.halting_unit import HaltingUnit
from utgen_hdl.rtl.compute.tables import PROBABILITY_BITS
from utgen_hdl.rtl.control.loops import Loops
from utgen_hdl.rtl.layouts import flags
from utgen_hdl.rtl.pipeline import broadcast, flow
from utgen_hdl.rtl.ports import SETTINGS, Parts, Ports

OWN_CONDITIONS = (
    *(Condition.MORE_POSITIONS, Condition.MORE_LAYERS, Condition.STEPS_LEFT, Condition.MORE_STEPS),
    *(Condition.ANOTHER_STEP, Condition.RUNNING, Condition.SETTLED, Condition.FRESH, Condition.FINISHED),
)


class Slot(wiring.Component):
    """Its place and its halting, and the `conditions` that follow from them.

    `length` and `settings` are those of its request. The latency is from an `action` to the conditions.
    """

    latency = 3

    action: Signal
    last_layer: Signal
    length: Signal
    settings: Ports
    admitted: Ports
    halting_logit: Ports
    place: Parts
    step_weight: Signal
    conditions: data.View

    def __init__(self, config: Config, layers: int) -> None:
        bits = config.formats.activation_bits
        self._layers, self._admits = layers, config.slots.several
        steps = [side.max_steps for side in config.sides]
        self._loops = Loops(config.max_length, steps, layers, config.geometry.columns, admits=self._admits)
        self._halting_unit = None
        if (rule := config.halting) is not None:
            self._halting_unit = HaltingUnit(
                config.request_length if config.encoder and not config.host_encoder else 1,
                config.max_steps,
                bits,
                remainder_at_cap=rule.remainder_at_cap,
                survival=rule.survival,
            )
        self._inputs = ("action", "last_layer", "length", *["admitted"] * self._admits)
        super().__init__(
            {
                **{name: self._loops.signature.members[name] for name in (*self._inputs, "place")},
                "settings": In(SETTINGS),
                "halting_logit": In(flow(signed(bits))),
                "step_weight": Out(PROBABILITY_BITS),
                "conditions": Out(flags(each.name.lower() for each in OWN_CONDITIONS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.loops = loops = self._loops
        conditions, halting = self.conditions, self._halting_unit
        m.d.comb += [
            *(getattr(loops, name).eq(getattr(self, name)) for name in self._inputs),
            loops.step_limit.eq(self.settings.step_limit),
            self.place.eq(loops.place),
            conditions.more_positions.eq(loops.more_positions),
            conditions.more_layers.eq(loops.more_layers if self._layers > 1 else 0),
            conditions.steps_left.eq(loops.steps_left),
            conditions.more_steps.eq(loops.more_steps),
            conditions.another_step.eq(loops.more_steps & halting.anyone if halting else loops.more_steps),
            conditions.running.eq(halting.running if halting else Const(1)),
            conditions.settled.eq(halting.settled if halting else Const(0)),
        ]
        if self._admits:
            m.d.comb += [
                conditions.fresh.eq(loops.place.step == 0),
                conditions.finished.eq(~conditions.settled & ~(conditions.running & loops.steps_left)),
            ]
        if halting is not None:
            self._halt(m, halting)
        return m

    def _halt(self, m: Module, halting: HaltingUnit) -> None:
        m.submodules.halting_unit, place = halting, self._loops.place
        broadcast(m, self.halting_logit, halting.logit)
        m.d.comb += [
            halting.slot.eq(Mux(place.decoding, 0, place.position)),
            halting.step.eq(place.step),
            halting.at_cap.eq(~self._loops.more_steps),
            halting.threshold.eq(self.settings.threshold),
            halting.next_step.eq(self.action == int(Action.NEXT_STEP)),
            self.step_weight.eq(halting.step_weight),
        ]
