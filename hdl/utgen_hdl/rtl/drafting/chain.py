"""Keeps track of which slots hold guesses, and squashes those that rest on a wrong one."""

from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.codes import Action
from utgen_hdl.rtl.pipeline import register


class Speculation(wiring.PureInterface):
    """The dispatcher, as the chain sees it."""

    starting: Signal
    ending: Signal  # the token being chosen is its reply's last
    offered: Signal  # a guess, at the cursor of the one open request
    foreseen: Signal  # the position after the token being chosen is in a slot already
    # For each slot:
    admitting: Signal
    occupied: Signal
    owing: Signal  # it must stay, even with no steps left
    squashed: Signal
    rewinding: Signal  # its request's cursor goes back to its position


def speculation_signature(slots: int) -> wiring.Signature:
    return wiring.Signature(
        {
            **dict.fromkeys(("starting", "ending"), In(1)),
            **dict.fromkeys(("offered", "foreseen"), Out(1)),
            **dict.fromkeys(("admitting", "occupied"), In(slots)),
            **dict.fromkeys(("owing", "squashed", "rewinding"), Out(slots)),
        }
    )


class Chain(wiring.Component):
    """A lone request's newest real position, and the `guesses` that follow it one after another.

    A slot is `owing` from its admission until its token is `claimed`. Each guess has a speculation mask, of
    the slots whose tokens it takes for granted. `RELEASE` squashes every guess that rests on a slot whose own
    guess was `wrong` a cycle before, and one that no longer rests on any is `confirmed`. Another request's
    start squashes them all.
    """

    latency = 1

    action: Signal
    offered: Signal  # The next admission is of a guess.
    dispatcher: Speculation
    # For each slot:
    yields: Signal  # it is no early position of a prompt
    claimed: Signal
    wrong: Signal
    owing: Signal
    guesses: Signal
    newest: Signal
    confirmed: Signal

    def __init__(self, slots: int) -> None:
        self._slots = range(slots)
        super().__init__(
            {
                "action": In(Action),
                "offered": In(1),
                "dispatcher": Out(speculation_signature(slots)),
                **dict.fromkeys(("yields", "claimed", "wrong"), In(slots)),
                **dict.fromkeys(("owing", "guesses", "newest", "confirmed"), Out(slots)),
            }
        )
        self.masks = [Signal(slots, name=f"mask_{slot}") for slot in self._slots]
        self.served = Signal(slots, name="served")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        dispatcher, served = self.dispatcher, self.served
        m.d.sync += [
            served.eq((served | self.claimed) & ~dispatcher.admitting),
            self.owing.eq(dispatcher.occupied & self.yields & ~served),
        ]
        m.d.comb += [
            self.guesses.eq(Cat(mask.any() for mask in self.masks)),
            self.newest.eq(self.owing & ~reduce(or_, self.masks)),
            dispatcher.offered.eq(self.offered),
            dispatcher.owing.eq(self.owing),
        ]
        self._squash(m)
        for slot, mask in enumerate(self.masks):
            with m.If(dispatcher.admitting[slot] & self.offered):
                m.d.sync += mask.eq(self.owing & ~(1 << slot))
            with m.If(self.action == Action.RELEASE):
                m.d.sync += mask.eq(mask & ~served)
            with m.If(dispatcher.squashed[slot]):
                m.d.sync += mask.eq(0)
        return m

    def _squash(self, m: Module) -> None:
        dispatcher, releasing = self.dispatcher, self.action == Action.RELEASE
        doomed = register(m, self._resting_on(self.wrong), "doomed", reset=True)
        everything = dispatcher.starting | (releasing & dispatcher.ending)
        squashed = self.guesses & Mux(everything, -1, Mux(releasing, doomed, 0))
        m.d.comb += [
            dispatcher.squashed.eq(squashed),
            dispatcher.foreseen.eq((self.guesses & ~doomed).any()),
        ]
        m.d.sync += [
            dispatcher.rewinding.eq(squashed & ~self._resting_on(squashed)),
            self.confirmed.eq(Mux(releasing, self.guesses & ~squashed & ~self._resting_on(~self.served), 0)),
        ]

    def _resting_on(self, slots: Value) -> Value:
        return Cat((mask & slots).any() for mask in self.masks)
