"""The controller of a core with several slots."""

from functools import reduce
from operator import or_

from amaranth import Array, Cat, Const, Module, Mux, Value
from amaranth.lib import data

from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.rtl.control.controller import Conditions, Controller
from utgen_hdl.rtl.control.dispatcher import Dispatcher
from utgen_hdl.rtl.pipeline import register


class SharingController(Controller):
    """A dispatcher gives the slots their positions, and the sequencer says which of them are active."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._dispatcher = Dispatcher(
            config.slots,
            config.max_length,
            config.geometry.columns,
            self._tokens,
            has_encoder=self._has_encoder,
        )

    def _owner(self, slot: int) -> Value:
        return self._dispatcher.owners[slot]

    def _active(self) -> Value:
        return self._sequencer.active

    def _serve(self, m: Module, slot_contexts: data.View, conditions: list[Conditions]) -> None:
        m.submodules.dispatcher = self._dispatcher
        self._dispatch(m)
        self._share_slots(m, slot_contexts, conditions)
        self._claim_replies(m)

    def _dispatch(self, m: Module) -> None:
        dispatcher = self._dispatcher
        m.d.comb += [
            self._intake.hold.eq(self.hold),
            dispatcher.action.eq(self._sequencer.action),
            dispatcher.decoding.eq(self._slots[0].place.decoding),
            self._sequencer.occupied.eq(dispatcher.occupied),
        ]
        for index, (request, selection) in enumerate(
            zip(self._intake.requests, self.selections, strict=True)
        ):
            m.d.comb += [
                dispatcher.requested[index].eq(request.requested),
                dispatcher.lengths[index].eq(request.length),
                dispatcher.symbols[index].eq(self._symbol(m, index, dispatcher.cursors[index].position)),
                dispatcher.claimed[index].eq(selection.claim),
                dispatcher.last[index].eq(selection.last),
                selection.start.eq(dispatcher.starting[index]),
                selection.open.eq(dispatcher.open[index]),
            ]

    def _share_slots(self, m: Module, slot_contexts: data.View, conditions: list[Conditions]) -> None:
        dispatcher = self._dispatcher
        common = [Action.NEXT_LAYER, *[Action.START, Action.DECODE] * self._has_encoder]
        steps = Mux(dispatcher.decoding, self._sequencer.active, -1)  # The encoder's step is every slot's.
        anyone = Cat(slot.conditions.another_step for slot in self._slots).any()
        for index, slot in enumerate(self._slots):
            own, owner, place = slot.conditions, dispatcher.owners[index], slot_contexts[index].place
            yields = Const(1) if self._has_encoder else ~own.more_positions
            with m.If(dispatcher.admitting[index]):
                m.d.comb += slot.action.eq(int(Action.ADMIT))
            with m.Elif(self._doing(*common) | (self._doing(Action.NEXT_STEP) & steps[index])):
                m.d.comb += slot.action.eq(self._sequencer.action)
            m.d.comb += [
                slot.admitted.eq(dispatcher.admitted),
                dispatcher.spent[index].eq(~own.steps_left),
                slot_contexts[index].token.eq(dispatcher.tokens[index]),
                place.slot.eq(index),
                *([place.request.eq(owner)] if len(self.selections) > 1 else []),
                place.shown.eq(
                    register(m, yields & (owner == self._intake.newest), f"shown_{index}") & own.running
                ),
            ]
            sampling = Array(each.sampling for each in self.selections)[owner]
            conditions[index] |= {Condition.ANOTHER_STEP: anyone}
            conditions[index] |= dispatcher.conditions(own.more_positions, own.finished, sampling)

    def _claim_replies(self, m: Module) -> None:
        """At most one slot of each request yields a token at once."""
        claiming = self._doing(Action.CLAIM) & ~Cat(each.pending for each in self.selections).any()
        for request, selection in enumerate(self.selections):
            own = self._sequencer.active & Cat(owner == request for owner in self._dispatcher.owners)
            steps = (Mux(own[index], slot.place.step, 0) for index, slot in enumerate(self._slots))
            m.d.comb += [
                selection.claim.eq(claiming & own.any()),
                selection.steps.eq(reduce(or_, steps)),
                selection.final_position.eq((own & Cat(map(self._is_final, self._slots))).any()),
            ]
