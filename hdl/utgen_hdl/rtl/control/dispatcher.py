"""Decides which position each slot holds."""

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Slots
from utgen_hdl.isa.codes import Action
from utgen_hdl.isa.header import Trait
from utgen_hdl.isa.timing import ADMISSION_CYCLES
from utgen_hdl.rtl.drafting.chain import Speculation, speculation_signature
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import lowest, next_in_turn, one_hot_mux, register
from utgen_hdl.rtl.slot_context import position_layout
from utgen_hdl.rtl.traits import choose, most


class Dispatcher(wiring.Component):
    """A request is `open` from when it is `starting` until its last token has been chosen.

    Its cursor is at its next position, which is ready as soon as its symbol is known. `ADMIT` gives the ready
    requests a free slot each in turn, one in 2 cycles. A request's positions thus enter in order, and since
    all slots step together, none ever overtakes one whose K and V it reads.

    The encoder takes every slot. So a request for it starts only when they are free, and none is filled while
    it waits. One slot leaves nothing to choose, and is never free: the cursor is its position.

    With drafts, a request whose next symbol is not known yet may have a `guess` admitted in its place.
    """

    latency = ADMISSION_CYCLES

    action: Signal
    decoding: Signal
    # For each request:
    requested: Signal
    idle: Signal  # there is none
    kept: data.View
    paused: Signal
    lengths: data.View
    symbols: data.View  # at its cursor, within a cycle
    claimed: Signal
    last: Signal
    starting: Signal
    open: Signal
    releasing: Signal  # its token has been chosen, and this cycle lets its slots go on
    cursors: data.View
    # For each slot:
    spent: Signal  # it has no steps left
    admitting: Signal
    occupied: Signal
    owners: data.View
    positions: data.View
    tokens: data.View
    # For all:
    may_start: Signal
    carrying_on: Signal
    vacant: Signal
    more_positions: Signal  # of the source
    chain: Speculation
    guess: Signal

    def __init__(
        self,
        slots: Slots,
        max_length: int,
        columns: int,
        tokens: int,
        *,
        has_encoder: Trait,
        ring: Trait = 0,
        one_at_a_time: Trait = 0,
        keeps: bool = False,
    ) -> None:
        """`ring` is the positions of a sliding window's ring, which are whole words."""
        self._slots, self._columns, self._has_encoder = slots, columns, has_encoder
        self._keeps = keeps
        self._ring, self._one_at_a_time = ring, one_at_a_time
        position = position_layout(max_length, columns, slides=most(ring) > 0)
        drafts = {"chain": In(speculation_signature(slots.count)), "guess": In(counter(tokens))}
        super().__init__(
            {
                **(drafts if slots.drafts else {}),
                "action": In(Action),
                "decoding": In(1),
                "requested": In(slots.requests),
                "idle": In(slots.requests),
                "kept": In(data.ArrayLayout(counter(max_length), slots.requests)),
                "paused": In(slots.requests),
                "lengths": In(data.ArrayLayout(range(max_length + 1), slots.requests)),
                "symbols": In(data.ArrayLayout(counter(tokens), slots.requests)),
                "claimed": In(slots.requests),
                "last": In(slots.requests),
                "starting": Out(slots.requests),
                "open": Out(slots.requests),
                "releasing": Out(slots.requests),
                "cursors": Out(data.ArrayLayout(position, slots.requests)),
                "spent": In(slots.count),
                "admitting": Out(slots.count),
                "occupied": Out(slots.count),
                "owners": Out(data.ArrayLayout(counter(slots.requests), slots.count)),
                "positions": Out(data.ArrayLayout(position, slots.count)),
                "tokens": Out(data.ArrayLayout(counter(tokens), slots.count)),
                "may_start": Out(1),
                "carrying_on": Out(1),
                "vacant": Out(1),
                "more_positions": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._waiting = self._seek(m) if self._keeps else self.requested
        following = self._start(m)
        if not self._slots.several:
            self._follow_cursor(m)
            return m
        ready = Signal(self._slots.requests)
        chosen = Signal(counter(self._slots.requests))  # the request that had the last turn
        self._open(m, ready, chosen, following)
        self._admit(m, ready, chosen)
        self._release(m, ready)
        if self._slots.drafts:
            self._squash(m)
        if most(self._has_encoder):
            self._go_round_source(m, ready)
        return m

    def _seek(self, m: Module) -> Value:
        """A cursor passes what its request keeps, a position a cycle. Gives the requests that can start."""
        arrived = []
        for request, cursor in enumerate(self.cursors):
            is_there = cursor.position == self.kept[request]
            arrived.append(register(m, is_there, f"arrived_{request}"))
            with m.If(self.idle[request]):
                self._rewind(m, request)
            with m.Elif(self.requested[request] & ~is_there):
                self._advance(m, request)
        return self.requested & Cat(arrived)

    def _start(self, m: Module) -> Value:
        """Requests start in turn. Gives the one whose turn it is."""
        requests = self._slots.requests
        newest = Signal(counter(requests), init=requests - 1)
        following = next_in_turn(self._waiting, newest)
        with m.If((self.action == Action.START) & self.may_start):
            m.d.comb += self.starting.eq(1 << following)
            m.d.sync += newest.eq(following)
        for request in range(0 if self._keeps else requests):
            with m.If(self.starting[request]):
                self._rewind(m, request)
        return following

    def _follow_cursor(self, m: Module) -> None:
        """The action that would free the one slot moves it on, so its admission takes no time."""
        next_token = self.action == Action.NEXT_TOKEN
        m.d.comb += [
            self.may_start.eq(self._waiting),
            self.occupied.eq(1),
            self.admitting.eq(choose(self._has_encoder, next_token, next_token | self.starting)),
            self.positions[0].eq(self.cursors[0]),
            self.more_positions.eq(self._brings_more(m, 0)),
        ]
        m.d.sync += self.tokens[0].eq(self.symbols[0])
        advancing = next_token
        if most(self._has_encoder):
            next_position = self.action == Action.NEXT_POSITION
            advancing |= next_position & self.more_positions
            with m.If(next_position & ~self.more_positions):
                self._rewind(m, 0)
        with m.If(advancing):
            self._advance(m, 0)

    def _open(self, m: Module, ready: Signal, chosen: Signal, following: Value) -> None:
        m.d.comb += [
            self.may_start.eq(self._waiting.any() & ~(self.occupied.any() & self._has_encoder)),
            self.carrying_on.eq(self.open.any() & ~self.may_start),
        ]
        m.d.sync += [self.open.eq(self.open | self.starting), ready.eq(ready | self.starting)]
        with m.If(self.starting.any()):
            m.d.sync += chosen.eq(following)
        if most(self._has_encoder):
            with m.If(choose(self._has_encoder, self.starting.any())):
                m.d.sync += [self.owners[slot].eq(following) for slot in range(self._slots.count)]

    def _admit(self, m: Module, ready: Signal, chosen: Signal) -> None:
        """The choice is made in one cycle, and carried out in the next."""
        offered = self.chain.offered if self._slots.drafts else 0
        wanting = ready | choose(offered, self.open)
        encoding = ready & (1 << self.owners[0])[: len(ready)]
        in_turn = Mux(self.decoding, Mux(self._waiting.any(), 0, wanting), encoding)
        eligible = choose(self._has_encoder, in_turn, wanting) & ~self.paused
        possible = eligible.any() & ~choose(self._one_at_a_time, self.occupied.any(), self.occupied.all())
        m.d.comb += self.vacant.eq(self.admitting.any() | possible)
        m.d.sync += self.admitting.eq(0)
        with m.If((self.action == Action.ADMIT) & possible & ~self.admitting.any()):
            m.d.sync += [
                self.admitting.eq(1 << lowest(~self.occupied)),
                chosen.eq(next_in_turn(eligible, chosen)),
            ]

        requests = range(self._slots.requests)
        cursor = Array(self.cursors[request].as_value() for request in requests)[chosen]
        symbol = Value.cast(Array(self.symbols[request] for request in requests)[chosen])
        if self._slots.drafts:
            symbol = Mux(offered, self.guess, symbol)
        for slot in range(self._slots.count):
            with m.If(self.admitting[slot]):
                m.d.sync += [
                    self.occupied[slot].eq(1),
                    self.owners[slot].eq(chosen),
                    self.positions[slot].eq(cursor),
                    self.tokens[slot].eq(symbol),
                ]
        for request in requests:
            more = self._brings_more(m, request)
            with m.If(self.admitting.any() & (chosen == request)):
                m.d.sync += ready[request].eq(more & ~(self.decoding & self._has_encoder))
                self._advance(m, request)

    def _release(self, m: Module, ready: Signal) -> None:
        """Once a reply is over, nobody needs what is left of its tails."""
        yielded = Signal.like(ready, name="yielded")
        over = yielded & self.last
        dropped = Cat(over.bit_select(self.owners[slot], 1) for slot in range(self._slots.count))
        awaited, spent = yielded & ~self.last, Value.cast(self.spent)
        if self._slots.drafts:
            awaited, spent = Mux(self.chain.foreseen, 0, awaited), spent & ~self.chain.owing
            dropped |= self.chain.squashed
            m.d.comb += self.chain.ending.eq(over.any())
        m.d.sync += yielded.eq(yielded | self.claimed)
        with m.If(self.action == Action.RELEASE):
            m.d.comb += self.releasing.eq(yielded)
            m.d.sync += [
                yielded.eq(0),
                ready.eq(ready | awaited),
                self.open.eq(self.open & ~over),
                self.occupied.eq(self.occupied & ~spent & ~dropped),
            ]

    def _squash(self, m: Module) -> None:
        """K and V past a wrong guess are simply written again, by the positions that take their places."""
        chain = self.chain
        m.d.comb += [
            chain.starting.eq(self.starting.any()),
            chain.admitting.eq(self.admitting),
            chain.occupied.eq(self.occupied),
        ]
        with m.If(chain.starting):
            m.d.sync += self.occupied.eq(self.occupied & ~chain.squashed)
        slots = range(self._slots.count)
        position = one_hot_mux(chain.rewinding, [self.positions[slot].as_value() for slot in slots])
        for request in range(self._slots.requests):
            with m.If((chain.rewinding & Cat(self.owners[slot] == request for slot in slots)).any()):
                m.d.sync += self.cursors[request].eq(position)

    def _go_round_source(self, m: Module, ready: Signal) -> None:
        m.d.comb += self.more_positions.eq(ready.bit_select(self.owners[0], 1))
        with m.If(self.action == Action.NEXT_POSITION):
            m.d.sync += self.occupied.eq(0)
            for request in range(self._slots.requests):
                with m.If((self.owners[0] == request) & ~ready[request]):
                    m.d.sync += ready[request].eq(1)
                    self._rewind(m, request)

    def _brings_more(self, m: Module, request: int) -> Signal:
        return register(m, self.cursors[request].prefix < self.lengths[request], f"brings_more_{request}")

    def _rewind(self, m: Module, request: int) -> None:
        cursor = self.cursors[request]
        m.d.sync += [cursor.position.eq(0), cursor.word.eq(0), cursor.column.eq(0), cursor.prefix.eq(1)]
        if most(self._ring):
            m.d.sync += [cursor.ring_position.eq(0), cursor.ring_word.eq(0), cursor.ring_keys.eq(1)]

    def _advance(self, m: Module, request: int) -> None:
        cursor = self.cursors[request]
        m.d.sync += [cursor.position.eq(cursor.prefix), cursor.prefix.eq(cursor.prefix + 1)]
        with m.If(cursor.column == self._columns - 1):
            m.d.sync += [cursor.column.eq(0), cursor.word.eq(cursor.word + 1)]
        with m.Else():
            m.d.sync += cursor.column.eq(cursor.column + 1)
        if most(self._ring):
            self._go_round_ring(m, cursor)

    def _go_round_ring(self, m: Module, cursor: data.View) -> None:
        with m.If(cursor.ring_keys != self._ring):
            m.d.sync += cursor.ring_keys.eq(cursor.ring_keys + 1)
        with m.If(cursor.ring_position + 1 == self._ring):
            m.d.sync += [cursor.ring_position.eq(0), cursor.ring_word.eq(0)]
        with m.Else():
            m.d.sync += cursor.ring_position.eq(cursor.ring_position + 1)
            m.d.sync += cursor.ring_word.eq(cursor.ring_word + (cursor.column == self._columns - 1))
