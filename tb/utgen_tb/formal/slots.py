"""Positions that share the slots never read ahead of each other, and never wait for each other for ever."""

from itertools import chain, permutations
from typing import ClassVar, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.asserts import AnySeq, Initial
from amaranth.lib import data

from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import register
from utgen_tb.formal.accesses import Access, accesses
from utgen_tb.formal.harness import Method
from utgen_tb.formal.slot_machine import ENCODER_STEPS, LAYERS, POSITIONS, SLOTS, STEPS, SlotMachine


class Element(NamedTuple):
    """Any one K or V."""

    tensor: Value
    request: Value
    position: Value
    step: Value


class SlotOrder(SlotMachine):
    """A run is one pass, from any state in which the invariants hold. They hold after it, or a reset."""

    name = "slots"
    claim = (
        "No slot reads a K or V of its request before it has been written. The slots cannot deadlock: each "
        "pass ends, and starts a request or moves on a position or a step, of which there are only so many."
    )
    assumptions: ClassVar[tuple[str, ...]] = (
        f"The core's program runs on {SLOTS} slots, with {POSITIONS} positions, at most {STEPS} steps "
        f"({ENCODER_STEPS} in the encoder), and "
        f"{LAYERS} turns of each loop over layers. A K or V that a later turn touches is not followed.",
        "The sequencer follows the program, and an instruction's write lands before a later one's read.",
        "Requests come at any time, with any length and step limit, and a position halts at any step.",
        "The final position's token is the last.",
        "No request keeps positions or waits for room for its reply, and shaping a slot's logits ends.",
    )
    method = Method.PASSES

    # Only a core that drafts has these.
    guesses: Value = Const(0, SLOTS)
    squashed: Value = Const(0, SLOTS)
    offered: Value = Const(0)

    @staticmethod
    def applies(design: Design) -> bool:
        return design.slots.several and not design.config.guesses

    def monitor(self, m: Module) -> None:
        every = [list(accesses(self.design, reads=reads)) for reads in (False, True)]
        cut_off = {access.tensor for access in chain(*every) if access.layer >= LAYERS}
        writes, reads = ([access for access in kind if access.tensor not in cut_off] for kind in every)
        self._runs_for = self.build(m, (access.instruction for access in writes + reads))
        self._mark_out_a_pass(m)
        self._describe_slots()
        self._follow_an_element(writes, reads)
        self._watch_progress(m)

    def _mark_out_a_pass(self, m: Module) -> None:
        longest, between_passes = self.longest_pass, self.at_start | self.at_top
        self.depth = longest + 3
        m.d.comb += self.reset.eq(Initial() & AnySeq(1))
        self._was_reset, self._begins = register(m, self.reset, "was_reset"), register(m, Initial(), "begins")
        self.assume(self._begins & ~self._was_reset, between_passes)
        over, cycles = Signal(name="over"), Signal(range(self.depth), name="cycles")
        self._ends, self._within = between_passes & ~self._begins & ~over, ~over
        m.d.sync += [over.eq(~Initial() & (over | self._ends)), cycles.eq(Mux(Initial(), 0, cycles + 1))]
        self.rule("the_pass_ends", cycles > longest, over)

    def _invariant(self, name: str, when: Value | int, then: Value | int) -> None:
        self.assume(self._begins & ~self._was_reset & when, then)
        self.rule(name, (self._ends | self._was_reset) & when, then)

    def _describe_slots(self) -> None:
        dispatcher, invariant = self.dispatcher, self._invariant
        invariant("nothing_is_half_done", 1, ~Cat(dispatcher.admitting, self.yielded).any())
        invariant(
            "only_a_new_request_interrupts", self.at_start & dispatcher.open.any(), dispatcher.may_start
        )
        invariant("requests_wait_or_are_open", 1, ~(dispatcher.open & dispatcher.requested).any())
        invariant("only_open_requests_are_ready", 1, (self.ready & dispatcher.open) == self.ready)
        decoders = dispatcher.open if self.has_encoder else dispatcher.occupied
        for slot, loops in enumerate(self.loops):
            invariant(
                "the_owner_exists", dispatcher.occupied[slot], dispatcher.owners[slot] < len(self.ready)
            )
            invariant("no_layer_is_begun", 1, loops.place.layer == 0)
            if self.has_encoder or slot == 0:
                invariant("the_decoder_runs", decoders.any(), loops.place.decoding)
        for request in range(len(dispatcher.open)):
            self._describe_request(request)

    def _describe_request(self, request: int) -> None:
        dispatcher, invariant = self.dispatcher, self._invariant
        is_open, ready = dispatcher.open[request], self.ready[request]
        cursor, length = dispatcher.cursors[request], dispatcher.lengths[request]
        invariant("the_cursor_counts", is_open, _counts(cursor) & (length > 0))
        invariant("the_cursor_is_in_the_context", ready, cursor.position < POSITIONS)

        held = [
            (self._serves(slot, request), loops.place, self.conditions[slot][Condition.RUNNING])
            for slot, loops in enumerate(self.loops)
        ]
        awaited = []
        ahead = sum(own & self.guesses[slot] for slot, (own, _, _) in enumerate(held))
        for slot, (own, place, running) in enumerate(held):
            invariant(
                "the_position_has_entered", own, is_open & _counts(place) & (place.position < cursor.position)
            )
            stepping = own
            if (
                self.design.model.program.decoder.repeat
            ):  # A guess that has halted waits, with its copies made.
                invariant(
                    "no_copy_is_put_off", own & ~running, self.guesses[slot] & self._is_spent(request, place)
                )
                stepping = own & running
            invariant("the_step_is_within_the_limit", stepping, self.has_step(request, place.step))
            awaited.append(
                own & running & ((place.prefix >= length) | self.has_encoder) & ~self.guesses[slot]
            )
            invariant(
                "only_the_newest_yields", awaited[-1], ~ready & (place.prefix + ahead == cursor.position)
            )
        invariant("a_token_is_on_its_way", is_open & ~ready, Cat(awaited).any())
        for (own, place, _), (other, later, _) in permutations(held, 2):
            follows = own & other & (later.position >= place.position)
            invariant(
                "none_overtakes", follows & self.has_step(request, later.step), later.step <= place.step
            )
            invariant("none_is_held_twice", follows, later.position != place.position)

    def _is_spent(self, request: int, place: data.View) -> Value:
        return (place.step > 0) & self.has_step(request, place.step - 1) & ~self.has_step(request, place.step)

    def _serves(self, slot: int, request: Value | int) -> Value:
        return self.dispatcher.occupied[slot] & (self.dispatcher.owners[slot] == request)

    def _follow_an_element(self, writes: list[Access], reads: list[Access]) -> None:
        element = Element(
            self.constant(counter(max(access.tensor for access in writes) + 1), "tensor"),
            self.constant(len(self.dispatcher.owners[0]), "request"),
            self.constant(counter(POSITIONS), "position"),
            self.constant(counter(STEPS), "step"),
        )
        writing = {access: self._touches(element, access, reads=False) for access in writes}
        starting = self.dispatcher.starting.bit_select(element.request, 1)
        writers = Cat(
            self._serves(slot, element.request) & (loops.place.position == element.position)
            for slot, loops in enumerate(self.loops)
        )
        # What a squashed guess has written counts for nothing. A source's K and V are not its own.
        is_own = Cat(element.tensor == write.tensor for write in writes if write.causal).any()
        undone = is_own & (writers & self.squashed).any()
        written = self.flag("written", Cat(writing.values()).any() & ~undone, starting | undone)
        for write, happens in writing.items():
            if write.causal:
                self.rule("only_a_position_that_stands_writes", self._within & happens, writers.any())
        reading = {access: self._within & self._touches(element, access, reads=True) for access in reads}
        for read, happens in reading.items():
            just_now = Cat(
                writing[access] for access in writes if access.instruction < read.instruction
            ).any()
            self.rule("written_before_it_is_read", happens, written | just_now)
            if read.instruction > self.top:
                self._invariant("written_before_it_is_left", self._is_past(element, read), written)
        is_read, full = Cat(reading.values()).any(), self.dispatcher.occupied.all()
        if self.design.host_encoder:  # It has one request at a time, so only the source may fill its slots.
            self.cover("write_in_full_slots", Cat(writing.values()).any() & full)
            self.cover("read", is_read)
        else:
            self.cover("read_in_full_slots", is_read & full)

    def _is_past(self, element: Element, read: Access) -> Value:
        """Whether the time for writing it has gone by."""
        dispatcher, request = self.dispatcher, element.request
        concerned = (element.tensor == read.tensor) & dispatcher.open.bit_select(request, 1)
        if not read.causal:
            return concerned & (element.position < dispatcher.lengths[request])
        step = element.step if read.by_step else Const(0)
        to_come = Cat(
            self._serves(slot, request)
            & (loops.place.position == element.position)
            & (self.conditions[slot][Condition.RUNNING] if read.in_coda else loops.place.step <= step)
            for slot, loops in enumerate(self.loops)
        )
        entered = element.position < dispatcher.cursors[request].position
        return concerned & entered & self.has_step(request, step) & ~to_come.any()

    def _touches(self, element: Element, access: Access, *, reads: bool) -> Value:
        reaching = []
        for slot, loops in enumerate(self.loops):
            place, owner = loops.place, self.dispatcher.owners[slot]
            seen = element.position <= place.position if access.causal else element.position < loops.length
            reaching.append(
                (owner == element.request)
                & (seen if reads else element.position == place.position)
                & ((place.step == element.step) | (not access.by_step))
                & (place.layer == access.layer)
            )
        return (element.tensor == access.tensor) & (self._runs_for[access.instruction] & Cat(reaching)).any()

    def _watch_progress(self, m: Module) -> None:
        """A pass may come to nothing only if there is no work, or on its way to start a request."""
        dispatcher = self.dispatcher
        stepping = self.doing(Action.NEXT_STEP) & (self.active & ~self.guesses).any()
        moves = stepping | (dispatcher.admitting.any() & ~self.offered) | dispatcher.starting.any()
        moved = self.flag("moved", moves & ~Initial(), Initial())
        began = [Signal(name=f"began_{name}") for name in ("at_start", "with_a_request", "with_work")]
        at_start, with_a_request, with_work = began
        with m.If(self._begins):
            m.d.sync += Cat(began).eq(Cat(self.at_start, dispatcher.may_start, dispatcher.open.any()))
        excused = Mux(
            at_start, ~with_a_request, Mux(with_work & ~with_a_request, dispatcher.may_start, self.at_start)
        )
        self.rule("something_moves_on", self._ends, moved | excused)


def _counts(place: data.View) -> Value:
    return place.prefix == (place.position + 1)[: len(place.prefix)]
