"""A core with slots, cut down to its control: its own program, on a small dispatcher and small loops."""

from bisect import bisect_left
from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.asserts import AnySeq

from utgen_hdl.config import Slots
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.instructions import Control
from utgen_hdl.rtl.control.dispatcher import Dispatcher
from utgen_hdl.rtl.control.loops import Loops
from utgen_tb.formal.harness import Harness

# A whole pass is unrolled, and at a real core's sizes the encoder's would be far too long.
SLOTS, POSITIONS, STEPS, ENCODER_STEPS, LAYERS = 2, 3, 3, 2, 2

_SELECTIONS = (Action.SELECT, Action.NARROW)

Conditions = dict[Condition, Value]


class Turn(NamedTuple):
    """Where the program is, and for which slots."""

    entry: Value
    active: Value


class SlotMachine(Harness):
    """Work and selections change no slot, so a whole stretch of them takes one cycle here."""

    def build(self, m: Module, watched: Iterable[int]) -> dict[int, Value]:
        """Gives the slots for which each of the `watched` instructions runs in this cycle."""
        design = self.design
        self.has_encoder = design.model.encoder is not None
        controls = {at: item for at, item in enumerate(design.instructions) if isinstance(item, Control)}
        shaping = [  # This loop only works on logits, a slot at a time.
            range(at, item.target or 0)
            for at, item in controls.items()
            if item.condition is Condition.NEXT_TO_SHAPE
        ]
        self._controls = {
            at: item
            for at, item in controls.items()
            if item.action is not Action.FLUSH and not any(at in loop for loop in shaping)
        }
        (self.top,) = (at for at, item in self._controls.items() if item.condition is Condition.CARRYING_ON)
        self.steps = [
            min(side.max_steps, STEPS if side.causal else ENCODER_STEPS)
            for side in design.model.program.sides
        ]
        slots = Slots(SLOTS, min(design.slots.requests, SLOTS), drafts=design.config.guesses > 0)
        self.dispatcher: Dispatcher = self.wrap(
            "dispatcher", Dispatcher(slots, POSITIONS, 1, 1, has_encoder=self.has_encoder)
        )
        self.ready, self.yielded = self.inside("ready"), self.inside("yielded")
        self.loops: list[Loops] = [
            self.wrap(f"loops_{slot}", Loops(POSITIONS, self.steps, LAYERS, 1)) for slot in range(SLOTS)
        ]
        self.active = Signal(SLOTS, name="active")
        self._action = Signal(Action, name="action")
        self._bring_requests(m)
        self.conditions = [self._hold_position(m, slot) for slot in range(SLOTS)]
        self.add_units(m)
        return self._run_program(m, set(watched))

    def add_units(self, m: Module) -> None:
        """For a core that has more, with the conditions that those give."""

    def has_step(self, request: Value | int, step: Value) -> Value:
        limit = self._limits[request]
        return (step < self.steps[-1]) & ((limit == 0) | (step < limit))

    def doing(self, *actions: Action) -> Value:
        return self._action.matches(*map(int, actions))

    @property
    def longest_pass(self) -> int:
        """In cycles, from the program's start or the `top` of the decoder's loop to the next of either."""
        program = range(len(self.design.executable.instructions))
        return max(
            self._most_cycles(program[: self.top], self.steps[0]),
            self._most_cycles(program[self.top :], self.steps[-1]),
        )

    def _most_cycles(self, part: range, steps: int) -> int:
        turns = {
            Action.NEXT_LAYER: LAYERS,
            Action.NEXT_POSITION: ceiling(POSITIONS, SLOTS),
            Action.NEXT_STEP: steps,
        }
        loops = [  # Any other loop within a pass has a turn for each slot.
            (range(item.target, at + 1), turns.get(item.action, SLOTS if item.target > self.top else 1))
            for at, item in self._controls.items()
            if item.target is not None
        ]
        control = self.design.timing.overheads.control
        return control + sum(
            (control + SLOTS * Dispatcher.latency * (item.action is Action.ADMIT))
            * prod(count for span, count in loops if at in span)
            for at, item in self._controls.items()
            if at in part and item.action not in _SELECTIONS
        )

    def _bring_requests(self, m: Module) -> None:
        dispatcher, self._limits = self.dispatcher, Array([])
        self._sampling = Signal(len(dispatcher.open), name="sampling")
        m.d.comb += [self._sampling.eq(AnySeq(len(self._sampling))), dispatcher.paused.eq(0)]
        m.d.comb += [dispatcher.action.eq(self._action), dispatcher.decoding.eq(self.loops[0].place.decoding)]
        for request in range(len(dispatcher.open)):
            requested, last = Signal(name=f"requested_{request}"), Signal(name=f"last_{request}")
            length = Signal(range(POSITIONS + 1), name=f"length_{request}")
            self._limits.append(limit := Signal(range(STEPS + 1), name=f"limit_{request}"))
            with m.If(~dispatcher.open[request] & ~requested):
                m.d.sync += [free.eq(AnySeq(len(free))) for free in (requested, length, limit)]
            with m.If(dispatcher.starting[request]):
                m.d.sync += requested.eq(0)
            self.assume(requested, length > 0)

            own = self.active & Cat(dispatcher.owners[slot] == request for slot in range(SLOTS))
            final = Cat(loops.place.prefix == POSITIONS for loops in self.loops)
            claimed = self.doing(Action.CLAIM) & own.any()
            with m.If(claimed):
                m.d.sync += last.eq((own & final).any() | AnySeq(1))
            m.d.comb += [
                dispatcher.requested[request].eq(requested),
                dispatcher.lengths[request].eq(length),
                dispatcher.claimed[request].eq(claimed),
                dispatcher.last[request].eq(last),
            ]

    def _hold_position(self, m: Module, slot: int) -> Conditions:
        """Wires a slot as the controller does, with any depth in the place of its halting unit."""
        dispatcher, loops = self.dispatcher, self.loops[slot]
        owner, step, admitting = dispatcher.owners[slot], loops.place.step, dispatcher.admitting[slot]
        m.d.comb += [
            loops.action.eq(self._action),
            loops.admitting.eq(admitting),
            loops.active.eq(self.active[slot]),
            loops.position.eq(dispatcher.positions[slot]),
            loops.last_layer.eq(LAYERS - 1),
            loops.length.eq(dispatcher.lengths[owner]),
            loops.step_limit.eq(self._limits[owner]),
            dispatcher.spent[slot].eq(~loops.steps_left),
        ]
        running: Value = Const(1)
        settled: Value = Const(0)
        if self.design.model.options.halting:
            depth = Signal.like(step, name=f"depth_{slot}")
            with m.If(admitting):
                m.d.sync += depth.eq(AnySeq(len(depth)))
            running, settled = (step == 0) | (step < depth), (step > 1) & (step > depth)
        finished = ~settled & ~(running & loops.steps_left)
        yields = Const(1) if self.has_encoder else ~loops.more_positions
        shapes = self._sampling.bit_select(owner, 1) & finished & yields
        return {
            Condition.REQUESTED: dispatcher.may_start,
            Condition.VACANT: dispatcher.vacant,
            Condition.CARRYING_ON: dispatcher.carrying_on,
            Condition.MORE_POSITIONS: dispatcher.more_positions if self.has_encoder else loops.more_positions,
            Condition.SHAPING: shapes,
            Condition.SAMPLING: shapes,  # in an earlier release's program
            Condition.ALWAYS: Const(1),
            Condition.PENDING: Const(0),
            Condition.MORE_LAYERS: loops.more_layers,
            Condition.ANOTHER_STEP: loops.more_steps & AnySeq(1),
            Condition.FRESH: step == 0,
            Condition.RUNNING: running,
            Condition.SETTLED: settled,
            Condition.FINISHED: finished,
        }

    def _run_program(self, m: Module, watched: set[int]) -> dict[int, Value]:
        self._addresses = sorted({*self._controls, *watched})
        self._next = Signal(range(len(self._addresses) + 1), name="next")
        self._pause = Signal(range(self.design.timing.overheads.control), name="pause")
        self.at_start, self.at_top = (
            (self._pause == 0) & (self._next == self._addresses.index(address)) for address in (0, self.top)
        )
        with m.If(self._pause.any()):
            m.d.sync += self._pause.eq(self._pause - 1)

        turn, runs_for = Turn(self._next, self.before(self.active)), {}
        for index, address in enumerate(self._addresses):
            here = (self._pause == 0) & (turn.entry == index)
            runs_for[address] = Mux(here, turn.active, 0)
            after = Turn(Signal.like(self._next, name=f"after_{address}"), Signal(SLOTS))
            m.d.comb += Cat(after).eq(Cat(turn))
            with m.If(here):
                m.d.comb += after.entry.eq(index + 1)
                if control := self._controls.get(address):
                    self._decide(m, index, control, turn.active, after)
            turn = after
        m.d.comb += self.active.eq(turn.active)
        return runs_for

    def _decide(self, m: Module, index: int, control: Control, active: Value, after: Turn) -> None:
        occupied = self.dispatcher.occupied
        holds = Cat(own[control.condition] == control.expected for own in self.conditions)
        branches, selects = holds[0], control.action in _SELECTIONS
        if selects:
            staying = (occupied if control.action is Action.SELECT else active) & ~holds
            m.d.comb += after.active.eq(staying)
            branches = ~staying.any()
        elif control.action is Action.ADMIT:
            m.d.comb += after.active.eq(occupied)

        target = index if control.target is None else bisect_left(self._addresses, control.target)
        following, back = Mux(branches, target, index + 1), branches & (target <= index)
        m.d.comb += after.entry.eq(following)
        with m.If(back | (not selects)):  # The stretch ends here.
            waits = branches & (control.target is None)
            m.d.comb += [after.entry.eq(len(self._addresses)), self._action.eq(int(control.action))]
            m.d.sync += [
                self._next.eq(following),
                self._pause.eq(Mux(waits, 0, self.design.timing.overheads.control - 1)),
            ]
