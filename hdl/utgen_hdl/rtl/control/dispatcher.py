"""Decides which position each slot holds."""

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Slots
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.timing import ADMISSION_CYCLES
from utgen_hdl.rtl.control.loops import advance, position_layout, rewind
from utgen_hdl.rtl.layouts import counter, enumerated
from utgen_hdl.rtl.pipeline import lowest, next_in_turn, register
from utgen_hdl.rtl.ports import Parts, Ports


class Dispatcher(wiring.Component):
    """A request is `open` from when it is `starting` until its last token has been chosen.

    Its cursor is at its next position, which is ready as soon as its symbol is known. `ADMIT` gives the ready
    requests a free slot each in turn, one in 2 cycles. A request's positions thus enter in order, and since
    all slots step together, none ever overtakes one whose K and V it reads.

    The encoder takes every slot. So a request for it starts only when they are free, and none is filled while
    it waits.
    """

    latency = ADMISSION_CYCLES

    action: Signal
    decoding: Signal
    # For each request:
    requested: Signal
    lengths: data.View
    symbols: data.View  # at its cursor, within a cycle
    claimed: Signal
    last: Signal
    starting: Signal
    open: Parts
    cursors: Parts
    # For each slot:
    spent: Signal  # it has no steps left
    admitting: Parts
    occupied: Signal
    owners: Parts
    tokens: data.View
    # For all:
    admitted: Ports
    may_start: Signal
    vacant: Signal
    more_positions: Signal  # of the source

    def __init__(
        self, slots: Slots, max_length: int, columns: int, tokens: int, *, has_encoder: bool
    ) -> None:
        self._columns, self._has_encoder = columns, has_encoder
        position, requests = position_layout(max_length, columns), slots.requests
        super().__init__(
            {
                "action": In(enumerated(Action)),
                "decoding": In(1),
                **dict.fromkeys(("requested", "claimed", "last"), In(requests)),
                "lengths": In(data.ArrayLayout(range(max_length + 1), requests)),
                "symbols": In(data.ArrayLayout(counter(tokens), requests)),
                **dict.fromkeys(("starting", "open"), Out(requests)),
                "cursors": Out(data.ArrayLayout(position, requests)),
                "spent": In(slots.count),
                **dict.fromkeys(("admitting", "occupied"), Out(slots.count)),
                "owners": Out(data.ArrayLayout(counter(requests), slots.count)),
                "tokens": Out(data.ArrayLayout(counter(tokens), slots.count)),
                "admitted": Out(position),
                **dict.fromkeys(("may_start", "vacant", "more_positions"), Out(1)),
            }
        )

    def conditions(self, prompting: Value, finished: Value, sampling: Value) -> dict[Condition, Value]:
        """For one slot, of which `prompting` says whether its request brings a later position."""
        yields = Const(1) if self._has_encoder else ~prompting
        return {
            Condition.REQUESTED: self.may_start,
            Condition.VACANT: self.vacant,
            Condition.CARRYING_ON: self.open.any() & ~self.may_start,
            Condition.MORE_POSITIONS: self.more_positions if self._has_encoder else prompting,
            Condition.SAMPLING: sampling & finished & yields,
        }

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ready = Signal.like(self.open, name="ready")
        chosen = Signal.like(self.owners[0], name="chosen")  # the request that had the last turn
        self._start(m, ready, chosen)
        self._admit(m, ready, chosen)
        self._release(m, ready)
        if self._has_encoder:
            self._go_round_source(m, ready)
        return m

    def _doing(self, action: Action) -> Value:
        return self.action == int(action)

    def _start(self, m: Module, ready: Signal, chosen: Signal) -> None:
        """Requests start in the order in which they came."""
        newest = Signal(chosen.shape(), init=len(ready) - 1)
        following = next_in_turn(self.requested, newest)
        m.d.comb += self.may_start.eq(self.requested.any() & ~(self.occupied.any() & self._has_encoder))
        with m.If(self._doing(Action.START) & self.may_start):
            m.d.comb += self.starting.eq(1 << following)
            m.d.sync += [newest.eq(following), chosen.eq(following)]
            if self._has_encoder:
                m.d.sync += [owner.eq(following) for owner in self.owners]
        for request, cursor in enumerate(self.cursors):
            with m.If(self.starting[request]):
                m.d.sync += [self.open[request].eq(1), ready[request].eq(1)]
                rewind(m, cursor)

    def _admit(self, m: Module, ready: Signal, chosen: Signal) -> None:
        """The choice is made in one cycle, and carried out in the next."""
        eligible: Value = ready
        if self._has_encoder:
            encoding = ready & (1 << self.owners[0])[: len(ready)]
            eligible = Mux(self.decoding, Mux(self.requested.any(), 0, ready), encoding)
        possible = eligible.any() & ~self.occupied.all()
        m.d.comb += [
            self.vacant.eq(self.admitting.any() | possible),
            self.admitted.eq(Array(each.as_value() for each in self.cursors)[chosen]),
        ]
        m.d.sync += self.admitting.eq(0)
        with m.If(self._doing(Action.ADMIT) & possible & ~self.admitting.any()):
            m.d.sync += [
                self.admitting.eq(1 << lowest(~self.occupied)),
                chosen.eq(next_in_turn(eligible, chosen)),
            ]

        symbol = Array(self.symbols)[chosen]
        for slot, admitting in enumerate(self.admitting):
            with m.If(admitting):
                m.d.sync += [
                    self.occupied[slot].eq(1),
                    self.owners[slot].eq(chosen),
                    self.tokens[slot].eq(symbol),
                ]
        for request, cursor in enumerate(self.cursors):
            more = register(m, cursor.prefix < self.lengths[request], f"brings_more_{request}")
            with m.If(self.admitting.any() & (chosen == request)):
                m.d.sync += ready[request].eq(more & ~(self.decoding & self._has_encoder))
                advance(m, cursor, self._columns)

    def _release(self, m: Module, ready: Signal) -> None:
        """Once a reply is over, nobody needs what is left of its tails."""
        yielded = Signal.like(ready, name="yielded")
        over = yielded & self.last
        m.d.sync += yielded.eq(yielded | self.claimed)
        with m.If(self._doing(Action.RELEASE)):
            m.d.sync += [
                yielded.eq(0),
                ready.eq(ready | (yielded & ~self.last)),
                self.open.eq(self.open & ~over),
                self.occupied.eq(
                    self.occupied & ~self.spent & ~Cat(Array(over)[each] for each in self.owners)
                ),
            ]

    def _go_round_source(self, m: Module, ready: Signal) -> None:
        m.d.comb += self.more_positions.eq(Array(ready)[self.owners[0]])
        with m.If(self._doing(Action.NEXT_POSITION)):
            m.d.sync += self.occupied.eq(0)
            for request, cursor in enumerate(self.cursors):
                with m.If((self.owners[0] == request) & ~ready[request]):
                    m.d.sync += ready[request].eq(1)
                    rewind(m, cursor)
