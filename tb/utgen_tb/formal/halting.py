"""Adaptive computation time comes to an end, and its weights make a mixture."""

from bisect import bisect_left

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.asserts import AnySeq

from utgen_golden.numbers import CERTAIN
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.instructions import Control
from utgen_hdl.rtl.compute.halting_unit import HaltingUnit
from utgen_hdl.rtl.control.loops import Loops
from utgen_tb.formal.harness import Harness, Method
from utgen_tb.units.own import own_units


class StepLimit(Harness):
    """Runs the control instructions of the program on the real dispatcher and loops."""

    name = "step limit"
    claim = (
        "Whatever the halting unit says, the core's program takes no position past the step limit, and every "
        "request ends: each turn of a loop moves on a layer, a step or a position, and each has an end."
    )
    assumptions = (
        "The sequencer follows the program, as its bench checks for every branch.",
        "The request's length and step limit stand still, and the final position's token is the last.",
        "A request keeps fewer positions than it has, and each search for a cutoff ends.",
    )
    method = Method.PDR

    @staticmethod
    def applies(design: Design) -> bool:
        return not (design.slots.several or design.capacity)

    def monitor(self, m: Module) -> None:
        design, options = self.design, self.design.model.options
        units = own_units(design)
        dispatcher, loops = self.wrap("dispatcher", units["dispatcher"]), self.wrap("loops", units["loops"])
        place = loops.place
        setting, length = (
            self.constant(len(loops.step_limit), "setting"),
            self.constant(len(loops.length), "length"),
        )
        self.assume(1, (length > 0) & (length <= design.request_length))
        m.d.comb += [
            dispatcher.action.eq(loops.action),
            dispatcher.lengths[0].eq(length),
            loops.admitting.eq(dispatcher.admitting),
            loops.active.eq(1),
            loops.position.eq(dispatcher.positions[0]),
            loops.step_limit.eq(setting),
            loops.length.eq(length),
        ]
        control, deciding = self._run_program(m, loops, dispatcher.may_start)
        running = control != 0
        kept = self.constant(len(dispatcher.kept[0]), "kept")
        self.assume(1, kept < length)
        receiving = self.flag("receiving", dispatcher.idle, dispatcher.starting)
        m.d.comb += [
            dispatcher.kept[0].eq(kept),
            dispatcher.idle.eq(~running & ~receiving),
            dispatcher.requested.eq(receiving & self.before(receiving)),
        ]

        most = Mux(place.decoding, options.decoder.max_steps, (options.encoder or options.decoder).max_steps)
        limit = Mux(setting.any() & (setting < most), setting, most)
        claiming = loops.action == int(Action.CLAIM)
        self.rule("within_the_limit", running, place.step <= limit)
        self.rule("a_token_has_a_step", claiming, place.step != 0)
        self.rule(
            "within_the_last_position", running & place.decoding, place.position < options.decoder.max_length
        )
        self.rule(
            "within_the_last_layer", loops.action == int(Action.NEXT_LAYER), place.layer <= loops.last_layer
        )

        # One jump back is no loop: that by which a stored core's sampled token rejoins the greedy path.
        back = self.before(deciding) & running & (control <= self.before(control))
        advanced = Cat(
            count > self.before(count) for count in (place.position, place.step, place.layer)
        ).any()
        in_vain = back & ~advanced
        self.rule("every_loop_moves_on", in_vain, ~self.flag("jumped_in_vain", in_vain, advanced | ~running))

        self.cover("token_at_the_limit", claiming & (place.step == limit))
        self.cover("request_ends", ~running & self.before(running))

    def _run_program(self, m: Module, loops: Loops, may_start: Value) -> tuple[Signal, Signal]:
        """Gives which control instruction is next, and whether it is being decided."""
        instructions, control_cycles = (
            self.design.executable.instructions,
            self.design.timing.overheads.control,
        )
        controls = {at: item for at, item in enumerate(instructions) if isinstance(item, Control)}
        searches = [
            range(at, item.target or 0)
            for at, item in controls.items()
            if item.condition is Condition.SIFTING
        ]
        addresses = [at for at in controls if not any(at in search for search in searches)]
        turns = sum(item.last_layer for item in instructions if isinstance(item, Control))
        self.cover_depth = control_cycles * (len(addresses) + 3 * turns + 3)
        final = loops.place.prefix == self.design.model.options.decoder.max_length
        known = {
            Condition.ALWAYS: Const(1),
            Condition.MORE_POSITIONS: loops.more_positions,
            Condition.MORE_LAYERS: loops.more_layers,
            Condition.STEPS_LEFT: loops.steps_left,
            Condition.MORE_STEPS: loops.more_steps,
            Condition.ANOTHER_STEP: loops.more_steps & AnySeq(1),
            Condition.LAST: final | AnySeq(1),
        }
        control, deciding = Signal(range(len(addresses))), Signal()
        recent = Cat(self.before(deciding, age) for age in range(1, control_cycles))
        may_decide = ~recent.any() & (control.any() | may_start)
        m.d.comb += [deciding.eq(AnySeq(1) & may_decide), loops.action.eq(int(Action.NONE))]
        for index, address in enumerate(addresses):
            item = controls[address]
            with m.If(deciding & (control == index)):
                m.d.comb += [loops.action.eq(int(item.action)), loops.last_layer.eq(item.last_layer)]
                m.d.sync += control.eq(index + 1)
                if item.target is not None:
                    with m.If(known.get(item.condition, AnySeq(1)) == item.expected):
                        m.d.sync += control.eq(bisect_left(addresses, item.target))
        return control, deciding


class HaltingWeights(Harness):
    name = "halting weights"
    claim = (
        "A position's halting weights never total more than 1, whatever other positions do meanwhile. "
        "They total exactly 1 once it has stopped."
    )
    assumptions = (
        "A position gets one logit at each step, in order from the first, and only while it is running.",
        "Slot and step stand still around a logit, as the halting unit asks.",
        "The threshold is at most 1 and stands still.",
    )
    method = Method.INDUCTION
    arbitrary = ("sigmoid",)

    @staticmethod
    def applies(design: Design) -> bool:
        return design.model.options.halting is not None

    def monitor(self, m: Module) -> None:
        design, rule = self.design, self.design.model.options.halting
        assert rule is not None
        slots, latency, bits = (
            design.request_length,
            design.timing.halting,
            design.model.formats.activation_bits,
        )
        self.depth = 2 * latency + 2
        self.cover_depth = 2 * self.depth
        unit = HaltingUnit(
            slots,
            design.max_steps,
            bits,
            remainder_at_cap=rule.remainder_at_cap,
            survival=rule.rule == "survival",
        )
        self.wrap("unit", unit)
        slot, threshold = (
            self.constant(len(unit.slot), "slot"),
            self.constant(len(unit.threshold), "threshold"),
        )
        record = self.stored("records", slot)
        m.d.comb += unit.threshold.eq(threshold)

        logit, still = unit.logit.valid, self.steady(Cat(unit.slot, unit.step))
        deciding = Cat(self.before(logit, age) for age in range(1, latency + 1)).any()
        self.assume(1, (threshold <= CERTAIN) & (slot < slots) & (unit.slot < slots))
        self.assume(logit, still & self.before(still & self.before(~self.reset)) & ~deciding)
        self.assume(deciding, still)

        steps, total = Signal.like(unit.step), Signal(len(unit.step_weight) + 1)
        ours = unit.slot == slot
        in_turn = (unit.step == 0) | (unit.step == steps)
        self.assume(logit & ours, unit.running & in_turn & (unit.step < design.max_steps))
        with m.If(ours & self.before(logit, design.timing.step_weight)):
            m.d.sync += [steps.eq(unit.step + 1), total.eq(Mux(unit.step == 0, 0, total) + unit.step_weight)]

        decided = ours & self.before(logit, latency)
        asked = ours & still & self.before(still) & ~deciding & steps.any() & (unit.step == steps)
        self.rule("at_most_one", 1, total <= CERTAIN)
        self.rule("one_when_stopped", asked & ~unit.running, total == CERTAIN)
        self.rule(
            "record_is_right",
            steps.any() & ~(ours & deciding),
            (record.total == total) & ((record.last_step >= steps) | (total == CERTAIN)),
        )
        self.cover("stops", asked & ~unit.running)
        self.cover("goes_on", asked & unit.running & total.any())
        self.cover("last_of_two_steps", decided & (steps == min(2, design.max_steps)) & (total == CERTAIN))
