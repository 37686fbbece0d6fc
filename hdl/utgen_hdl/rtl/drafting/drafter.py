"""Makes the guesses, judges them, and decides whether they are worth slots."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.codes import Action
from utgen_hdl.isa.drafting import FIRST_DOUBT, MOST_DOUBT, STRONG_MATCH, STRONG_MISS, WEAK_MISS
from utgen_hdl.isa.header import Trait
from utgen_hdl.isa.timing import FOLLOWER_LATENCY
from utgen_hdl.rtl.drafting.matcher import Matcher
from utgen_hdl.rtl.pipeline import Stream, exceeds, flow, one_hot_mux, register
from utgen_hdl.rtl.slots import for_each


class Drafter(wiring.Component):
    """`GUESS` gives the `active` slot a guess at its token, which is then `offered` to the next `ADMIT`.

    That is the slot's favourite, if its logits have been `ranked`; or else what followed the longest match in
    the context; or else its `follower`. A guess is `wrong` a cycle after its slot's favourite is another id.
    A token that has been drawn is a favourite too, and until then the slot is `undecided`.

    A guess is made and judged even if it gets no slot, so a core that has given up sees when to begin again.
    """

    latency = FOLLOWER_LATENCY

    action: Signal
    follower: Stream[Signal]
    has_room: Signal  # in the reply, for a token after the active slot's
    # The context, with the guesses that are in it:
    length: Signal
    id: Signal
    index: Signal
    reading: Signal
    # For each slot:
    active: Signal
    admitting: Signal
    choosing: Signal
    undecided: Signal
    ranked: Signal
    done: Signal  # with its steps
    favourites: data.View
    guessed: Signal  # in this pass
    wrong: Signal
    # For all:
    favourite: Signal  # of the active slot
    searching: Signal
    guess: Signal
    offered: Signal
    confident: Signal

    def __init__(self, slots: int, max_length: int, vocabulary: Trait, bits: int) -> None:
        """An id has so many `bits`."""
        self._vocabulary, self._slots = vocabulary, range(slots)
        self._matcher = Matcher(max_length, 1 << bits)
        super().__init__(
            {
                "action": In(Action),
                "follower": In(flow(bits)),
                "has_room": In(1),
                "length": In(range(max_length + 1)),
                "id": In(bits),
                "index": Out(range(max_length + 1)),
                "reading": Out(1),
                **dict.fromkeys(
                    ("active", "admitting", "choosing", "undecided", "ranked", "done"), In(slots)
                ),
                "favourites": In(data.ArrayLayout(bits, slots)),
                **dict.fromkeys(("guessed", "wrong"), Out(slots)),
                **dict.fromkeys(("favourite", "guess"), Out(bits)),
                **dict.fromkeys(("searching", "offered", "confident"), Out(1)),
            }
        )
        self._informed = Signal(slots, name="informed")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.matcher = matcher = self._matcher
        m.d.comb += [
            matcher.searching.eq(self.action == Action.GUESS),
            matcher.length.eq(self.length),
            matcher.id.eq(self.id),
            self.index.eq(matcher.index),
            self.reading.eq(matcher.searching | self.offered),
            self.searching.eq(~matcher.done),
        ]
        m.d.sync += self._informed.eq((self._informed | self.ranked) & ~self.admitting)
        is_strong = self._guess(m)
        self._offer(m, is_strong)
        self._judge(m, is_strong)
        return m

    def _guess(self, m: Module) -> Value:
        """Gives whether it is strong, when the search is done."""
        matcher = self._matcher
        follower = Signal.like(self.guess, name="table_follower", reset_less=True)
        is_id = exceeds(Value.cast(self._vocabulary), follower)
        with m.If(self.follower.valid):
            m.d.sync += follower.eq(self.follower.payload)
        with m.Elif(~is_id):  # Until its checksum fails, a damaged one must not lead out of the window.
            m.d.sync += follower.eq(0)
        is_informed = register(m, (self._informed & self.active).any(), "is_informed")
        favourite = register(m, one_hot_mux(self.active, self.favourites), "active_favourite")
        looked_up = Mux(matcher.found[0], matcher.follower, follower)
        m.d.comb += self.favourite.eq(favourite)
        with m.If(matcher.done):
            m.d.sync += self.guess.eq(Mux(is_informed, favourite, looked_up))
        return is_informed | matcher.found[STRONG_MATCH - 1]

    def _offer(self, m: Module, is_strong: Value) -> None:
        had_weak = Signal()
        with m.If(self._matcher.done):
            m.d.sync += [
                self.guessed.eq(self.guessed | self.active),
                had_weak.eq(had_weak | ~is_strong),
                self.offered.eq(self.has_room & self.confident & (is_strong | ~had_weak)),
            ]
        with m.If(self.admitting.any() | (self.action == Action.SELECT)):
            m.d.sync += self.offered.eq(0)
        with m.If(self.action == Action.NEXT_STEP):
            m.d.sync += [self.guessed.eq(0), had_weak.eq(0)]

    def _judge(self, m: Module, is_strong: Value) -> None:
        guesses = for_each(self.guess.shape(), len(self._slots), "guess_of")
        has_guess, was_strong = (Signal.like(self.wrong, name=name) for name in ("has_guess", "was_strong"))
        is_made = register(m, self._matcher.done, "is_made", reset=True)
        made_strong = register(m, is_strong, "made_strong")
        for slot in self._slots:
            with m.If(is_made & self.active[slot]):
                m.d.sync += [
                    guesses[slot].eq(self.guess),
                    has_guess[slot].eq(1),
                    was_strong[slot].eq(made_strong),
                ]
            with m.If(self.ranked[slot] & ~self.done[slot]):  # An early step bears it out, or replaces it.
                m.d.sync += was_strong[slot].eq(1)
            with m.If(self.admitting[slot]):
                m.d.sync += has_guess[slot].eq(0)
        differs = Cat(guesses[slot] != self.favourites[slot] for slot in self._slots)
        m.d.sync += self.wrong.eq(has_guess & self._informed & ~self.undecided & differs)

        doubt = Signal(range(MOST_DOUBT + STRONG_MISS))
        judged = self.choosing & has_guess
        m.d.sync += self.confident.eq(doubt < MOST_DOUBT)
        with m.If(self.action == Action.START):
            m.d.sync += doubt.eq(FIRST_DOUBT)
        with m.Elif((self.action == Action.RELEASE) & judged.any()):
            with m.If(~(judged & self.wrong).any()):
                m.d.sync += doubt.eq(Mux(self.confident, 0, FIRST_DOUBT))
            with m.Elif(self.confident):
                m.d.sync += doubt.eq(doubt + Mux((judged & was_strong).any(), STRONG_MISS, WEAK_MISS))
