"""Joins the drafter and the chain of its guesses to the slots and their requests."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.header import Traits
from utgen_hdl.rtl.drafting.chain import Chain, Speculation, speculation_signature
from utgen_hdl.rtl.drafting.drafter import Drafter
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow, one_hot_mux, register
from utgen_hdl.rtl.ports import DRAFT_EVENTS
from utgen_hdl.rtl.sampling.softmax_argmax_unit import Ranking, ranking_signature

CONDITIONS = (Condition.TO_GUESS, Condition.GUESSING, Condition.DONE, Condition.FORESEEING, Condition.DUE)

# A slot is `done` from when it has `finished` its last step, and `final` at the end of the context.
_SLOT_STATE = ("yields", "finished", "done", "final", "shapes")


class Speculator(wiring.Component):
    """It guesses only for a request that is the only one `open`, since any other's positions come first.

    While it is `reading`, that request's buffer of ids is at its `index`, where a `guess` is then written.
    """

    action: Signal
    dispatcher: Speculation
    ranking: Ranking
    follower: Stream[Signal]
    open: Signal
    requests: data.View
    index: Signal
    reading: Signal
    guess: Stream[Signal]
    depth: Signal  # the guesses in the slots
    events: data.View
    # For each slot:
    slots: data.View
    active: Signal
    claimed: Signal
    choosing: Signal
    guesses: Signal
    trials: Signal
    confirmed: Signal
    conditions: data.View

    def __init__(self, config: Config, traits: Traits) -> None:
        slots, max_length, ids = config.slots, config.decoder.max_length, counter(config.vocabulary)
        self._most_guesses = traits.guesses
        self._chain = Chain(slots.count)
        self._drafter = Drafter(slots.count, max_length, traits.vocabulary, ids.width)
        request = {
            "count": range(max_length + 1),
            "id": ids,
            "number": range(max_length + 2),
            "token_limit": 16,
        }
        slot = data.StructLayout(dict.fromkeys(_SLOT_STATE, 1))
        super().__init__(
            {
                "action": In(Action),
                "dispatcher": Out(speculation_signature(slots.count)),
                "ranking": Out(ranking_signature(config.vocabulary, slots)),
                "follower": In(flow(ids)),
                "open": In(slots.requests),
                "requests": In(data.ArrayLayout(data.StructLayout(request), slots.requests)),
                "index": Out(range(max_length + 1)),
                "reading": Out(1),
                "guess": Out(flow(ids)),
                "depth": Out(range(slots.count)),
                "events": Out(DRAFT_EVENTS),
                "slots": In(data.ArrayLayout(slot, slots.count)),
                **dict.fromkeys(("active", "claimed", "choosing"), In(slots.count)),
                **dict.fromkeys(("guesses", "trials", "confirmed"), Out(slots.count)),
                "conditions": Out(data.ArrayLayout(len(Condition), slots.count)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.chain = self._chain
        m.submodules.drafter = self._drafter
        is_alone = register(m, ~(self.open & (self.open - 1)).any(), "is_alone")
        self._follow_slots(m)
        self._serve_request(m, is_alone)
        self._answer(m, is_alone)
        self._count(m)
        return m

    def _are(self, state: str) -> Value:
        return Cat(self.slots[slot][state] for slot in range(len(self.slots)))

    def _follow_slots(self, m: Module) -> None:
        chain, drafter = self._chain, self._drafter
        wiring.connect(m, chain.dispatcher, wiring.flipped(self.dispatcher))
        broadcast(m, self.follower, drafter.follower)
        m.d.comb += [
            chain.action.eq(self.action),
            chain.offered.eq(drafter.offered),
            chain.yields.eq(self._are("yields")),
            chain.claimed.eq(self.claimed),
            chain.wrong.eq(drafter.wrong),
            drafter.action.eq(self.action),
            drafter.active.eq(self.active),
            drafter.admitting.eq(self.dispatcher.admitting),
            drafter.choosing.eq(self.choosing),
            drafter.undecided.eq(
                register(m, self._are("shapes") & self._are("done") & chain.owing, "undecided")
            ),
            drafter.ranked.eq(self.ranking.ranked),
            drafter.done.eq(self._are("done")),
            drafter.favourites.eq(self.ranking.favourites),
            self.guesses.eq(chain.guesses),
            self.confirmed.eq(chain.confirmed),
        ]
        m.d.sync += self.depth.eq(sum(chain.guesses[slot] for slot in range(len(self.guesses))))

    def _serve_request(self, m: Module, is_alone: Signal) -> None:
        drafter = self._drafter
        request = data.View(self.requests[0].shape(), one_hot_mux(self.open, map(Value.cast, self.requests)))
        count, number = register(m, request.count, "count"), register(m, request.number, "number")
        is_last = register(m, number + self.depth, "newest_number") == register(
            m, request.token_limit, "limit"
        )
        is_full = (self.active & self._are("final")).any() | (self.depth >= self._most_guesses)
        m.d.comb += [
            drafter.has_room.eq(register(m, ~is_last & ~is_full, "has_room")),
            drafter.length.eq(count + self.depth),
            drafter.id.eq(request.id),
            self.index.eq(drafter.index),
            self.reading.eq(drafter.reading),
            self.guess.valid.eq(drafter.offered & (self.action == Action.ADMIT)),
            self.guess.payload.eq(drafter.guess),
            self.ranking.recalled.eq(drafter.favourite),
        ]
        with m.If(self.claimed.any() & is_alone):
            m.d.comb += self.ranking.recalling.eq(self.open)

    def _answer(self, m: Module, is_alone: Signal) -> None:
        chain, drafter = self._chain, self._drafter
        for slot, (state, conditions) in enumerate(zip(self.slots, self.conditions, strict=True)):
            owing = chain.owing[slot]
            done = state.finished | (owing & state.done)
            m.d.comb += [
                conditions[Condition.TO_GUESS].eq(chain.newest[slot] & is_alone & ~drafter.guessed[slot]),
                conditions[Condition.GUESSING].eq(drafter.searching),
                conditions[Condition.DONE].eq(done),
                conditions[Condition.FORESEEING].eq(done | (owing & is_alone & drafter.confident)),
                conditions[Condition.DUE].eq(owing & state.done & ~chain.guesses[slot]),
            ]

    def _count(self, m: Module) -> None:
        chain, stepping = self._chain, self.action == Action.NEXT_STEP
        has_stepped = Signal()
        m.d.sync += [
            has_stepped.eq(stepping | (has_stepped & (self.action != Action.ADMIT))),
            self.trials.eq(chain.owing & ~self._are("finished") & has_stepped.replicate(len(self.trials))),
            self.events.guesses.eq(self._drafter.offered & self.dispatcher.admitting.any()),
            self.events.guesses_kept.eq(chain.confirmed.any()),
            self.events.passes.eq(stepping & ~has_stepped & chain.owing.any()),
        ]
