"""The slots' proof with drafts: whatever a wrong guess wrote is written again before it is read."""

from itertools import permutations

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.asserts import AnySeq
from amaranth.lib import wiring

from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.rtl.drafting.chain import Chain
from utgen_tb.formal.slot_machine import POSITIONS, SLOTS
from utgen_tb.formal.slots import SlotOrder


class DraftOrder(SlotOrder):
    name = "slots with drafts"
    claim = (
        f"{SlotOrder.claim} A guess yields no token before it is confirmed, and a wrong one is squashed. "
        "No position that stands reads a K or V that a squashed one wrote."
    )
    assumptions = (
        *SlotOrder.assumptions,
        "Any guess may get a slot, but none past the final position, and any may be found wrong at any time.",
    )

    @staticmethod
    def applies(design: Design) -> bool:
        return design.config.guesses > 0

    def add_units(self, m: Module) -> None:
        self.chain: Chain = self.wrap("chain", Chain(SLOTS))
        chain, dispatcher = self.chain, self.dispatcher
        wiring.connect(m, chain.dispatcher, dispatcher.chain)
        self.guesses, self.squashed = chain.guesses, chain.dispatcher.squashed
        self.offered, guessed = Signal(name="offered"), Signal(SLOTS, name="guessed")
        self._yields = Cat(Const(1) if self.has_encoder else ~loops.more_positions for loops in self.loops)
        m.d.comb += [
            chain.action.eq(self._action),
            chain.offered.eq(self.offered),
            chain.yields.eq(self._yields),
            chain.claimed.eq(Mux(self.doing(Action.CLAIM), self.active, 0)),
        ]
        final = Cat(loops.place.prefix == POSITIONS for loops in self.loops)
        with m.If(self.doing(Action.GUESS)):
            m.d.sync += [
                self.offered.eq(AnySeq(1) & ~(self.active & final).any()),
                guessed.eq(guessed | self.active),
            ]
        with m.If(dispatcher.admitting.any() | (self.doing(Action.ADMIT) & ~dispatcher.vacant)):
            m.d.sync += self.offered.eq(0)
        with m.If(self.doing(Action.NEXT_STEP)):
            m.d.sync += guessed.eq(0)

        self._is_alone = ~(dispatcher.open & (dispatcher.open - 1)).any()
        for slot, (conditions, loops) in enumerate(zip(self.conditions, self.loops, strict=True)):
            owing = chain.owing[slot]
            waits = owing & ~(conditions[Condition.RUNNING] & loops.steps_left)
            conditions |= {
                Condition.TO_GUESS: chain.newest[slot] & self._is_alone & ~guessed[slot],
                Condition.GUESSING: Const(0),
                Condition.STEPS_LEFT: loops.steps_left,
                Condition.DONE: conditions[Condition.FINISHED] | waits,
                Condition.FORESEEING: conditions[Condition.FINISHED] | waits | (owing & AnySeq(1)),
                Condition.DUE: waits & ~chain.guesses[slot],
            }

    def monitor(self, m: Module) -> None:
        super().monitor(m)
        self._describe_chain()
        self._watch_verdicts(m)

    def _describe_chain(self) -> None:
        chain, dispatcher, invariant = self.chain, self.dispatcher, self._invariant
        owing = dispatcher.occupied & self._yields & ~chain.served
        invariant("no_guess_is_half_made", 1, ~Cat(self.offered, chain.dispatcher.rewinding).any())
        invariant("the_owing_are_known", 1, chain.owing == owing)
        invariant("only_a_lone_request_guesses", self.guesses.any(), self._is_alone)
        for slot, (conditions, loops) in enumerate(zip(self.conditions, self.loops, strict=True)):
            in_prompt = loops.place.prefix < loops.length
            invariant("the_prompt_is_known", dispatcher.occupied[slot], loops.more_positions == in_prompt)
            is_real = dispatcher.occupied[slot] & self._yields[slot] & ~self.guesses[slot]
            invariant("a_guess_owes_its_token", self.guesses[slot], owing[slot] & ~chain.masks[slot][slot])
            invariant("a_real_one_yields_when_done", is_real, owing[slot] == conditions[Condition.RUNNING])
        for slot, other in permutations(range(SLOTS), 2):
            rests = owing[slot] & owing[other] & self._precedes(other, slot)
            invariant("a_guess_rests_on_all_before_it", 1, chain.masks[slot][other] == rests)

    def _watch_verdicts(self, m: Module) -> None:
        """These rules know a guess by its position, and not by the chain's masks."""
        chain, releasing = self.chain, self._within & self.doing(Action.RELEASE)
        choosing = Signal(SLOTS, name="choosing")
        m.d.sync += choosing.eq(Mux(self.doing(Action.RELEASE) | self._begins, 0, choosing | chain.claimed))
        was_wrong = self.before(chain.wrong)
        for slot, earlier in permutations(range(SLOTS), 2):
            follows = self.dispatcher.occupied[slot] & self._precedes(earlier, slot)
            refuted = releasing & ~self._begins & follows & choosing[earlier] & was_wrong[earlier]
            self.rule("a_wrong_guess_is_squashed", refuted, self.squashed[slot])
            self.rule(
                "a_guess_waits_its_turn", self._within & follows & chain.claimed[slot], ~chain.owing[earlier]
            )
        self.cover("a_guess_is_confirmed", self._within & ~self._begins & chain.confirmed.any())
        self.cover("a_guess_is_squashed", releasing & self.squashed.any())

    def _precedes(self, slot: int, other: int) -> Value:
        owners, places = self.dispatcher.owners, [loops.place for loops in self.loops]
        return (owners[slot] == owners[other]) & (places[slot].position < places[other].position)
