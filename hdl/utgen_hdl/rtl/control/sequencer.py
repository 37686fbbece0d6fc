"""Steps through the program: waits each instruction's delay, issues its beats, and takes its branches."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.addresses import RINGS, TILE_PORTS, Port
from utgen_hdl.isa.codes import COUNTING_ACTIONS, Action, Condition
from utgen_hdl.isa.timing import CONTROL_CYCLES
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.control import beats
from utgen_hdl.rtl.control.supply import Supply, supply_signature
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, flow, record
from utgen_hdl.rtl.program.store import as_record

# The fields that time an instruction. The decoder looks up the rest.
_TIMING_FIELDS = ("is_work", "delay", "rest", "together", "feed", "spilled", *beats.SHAPE_FIELDS)
_CONTROL_FIELDS = ("action", "condition", "expected", "waits", "target", "last_layer")
_SUPPLY_FIELDS = ("stores", *(f"{port}_{flag}" for port in RINGS for flag in ("used", "serves_all")))


class Sequencer(wiring.Component):
    """Work takes a cycle for each beat and control takes 3, each after its delay, with no gaps between.

    Work is done for each `active` slot. With external memory, a beat also waits until its `supply` is
    stocked, which only lengthens a delay. Each slot's `conditions` have a bit for each `Condition`. `action`
    and `last_layer` are those of the control instruction which is being decided, for as long as it waits.

    A general core's begins when its program is loaded. After an action that can change a counter, it pulses
    `counted`, and goes on when the resolver is no longer `resolving`.
    """

    control_cycles = CONTROL_CYCLES

    conditions: data.View
    source_keys: data.View
    prefix_keys: data.View
    window_keys: data.View
    occupied: Signal
    active: Signal
    action: Signal
    last_layer: Signal
    beat: Stream[data.View]
    supply: Supply
    counted: Signal
    resolving: Signal

    def __init__(self, commands: Commands) -> None:
        self._commands, self._slots = commands, commands.slots
        program, max_length, count = commands.program, commands.config.max_length, commands.slots.count
        keys = data.ArrayLayout(range(max_length + 1), count)
        banks = commands.geometry.banks if commands.stages else 0
        members = {
            "conditions": In(data.ArrayLayout(max(Condition) + 1, count)),
            "source_keys": In(keys),
            "prefix_keys": In(keys),
            "occupied": In(count),
            "active": Out(count),
            "action": Out(Action),
            "last_layer": Out(counter(program.layers)),
            "beat": Out(flow(beats.beat_layout(program, max_length, count, banks))),
        }
        if commands.streams:
            members["supply"] = Out(supply_signature(commands))
        if commands.slides:
            members["window_keys"] = In(keys)
        if commands.ram:
            members |= {"counted": Out(1), "resolving": In(1)}
        super().__init__(members)

        self._address = Signal(range(len(program) + 2), name="address")
        # After a branch, a cycle each. Otherwise the next instruction is fetched while this one runs.
        self._fetching = Signal(init=commands.ram is None, name="fetching")
        self._loading = Signal(name="loading")
        # Once the delay is over, one or the other.
        self._issuing = Signal(name="issuing")
        self._deciding = Signal(name="deciding")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = self.beat.payload
        advancing = Signal()
        m.d.comb += advancing.eq(
            self._loading | (self.beat.valid & beats.is_final(beat) & beats.is_last_slot(beat))
        )
        fetched, current = self._fetch(m, advancing)
        self._pause(m, advancing, fetched, current)
        self._decide(m, current)
        rested = self._count(m, advancing, fetched, current)
        supplied = self._take_supplies(m, current) if self._commands.streams else Const(1)
        m.d.comb += [
            self.beat.valid.eq(self._issuing & rested & supplied),
            beat.instruction.eq(current.address),
            self.last_layer.eq(current.last_layer),
        ]
        return m

    def _fetch(self, m: Module, advancing: Signal) -> tuple[data.View, data.View]:
        """Gives the next instruction, and the current one."""
        names = [*_TIMING_FIELDS, *_CONTROL_FIELDS, *(_SUPPLY_FIELDS if self._commands.streams else ())]
        reading = Signal()
        address = Signal.like(self.beat.payload.instruction, name="fetched_address", reset_less=True)
        port = self._commands.program.read_port(m, "fetched_{}", self._address, reading)
        fetched = as_record({name: port[name] for name in names} | {"address": address})
        current = record(fetched.shape(), "current")
        m.d.comb += reading.eq(self._fetching | advancing)
        m.d.sync += [self._fetching.eq(0), self._loading.eq(self._fetching)]
        with m.If(reading):
            m.d.sync += [address.eq(self._address), self._address.eq(self._address + 1)]
        with m.If(advancing):
            m.d.sync += current.eq(fetched)
        return fetched, current

    def _pause(self, m: Module, advancing: Signal, fetched: data.View, current: data.View) -> None:
        pausing = Signal()

        def begin(instruction: data.View) -> None:
            m.d.sync += [
                pausing.eq(0),
                self._issuing.eq(instruction.is_work),
                self._deciding.eq(~instruction.is_work),
                self.action.eq(instruction.action),
            ]

        with m.If(advancing):
            with m.If(fetched.delay == 0):
                begin(fetched)
            with m.Else():
                m.d.sync += [self._issuing.eq(0), pausing.eq(1)]
        with m.If(pausing):
            m.d.sync += current.delay.eq(current.delay - 1)
            with m.If(current.delay == 1):
                begin(current)

    def _decide(self, m: Module, current: data.View) -> None:
        holds = Cat(
            self.conditions[slot].bit_select(current.condition, 1) == current.expected
            for slot in range(self._slots.count)
        )
        branches = self._select(m, holds)
        decided = self._deciding & ~(branches & current.waits)
        with m.If(self._deciding):  # Nothing reads it until it is `decided`, which comes late.
            m.d.sync += self._address.eq(Mux(branches, current.target, current.address + 1))
        with m.If(decided):
            m.d.sync += [self._deciding.eq(0), self._fetching.eq(1), self.action.eq(Action.NONE)]
        if ram := self._commands.ram:
            self._wait_for_resolver(m, decided, ram.loaded)

    def _wait_for_resolver(self, m: Module, decided: Value, loaded: Value) -> None:
        stalled = Signal(init=1)
        m.d.comb += self.counted.eq(decided & self.action.matches(*COUNTING_ACTIONS))
        with m.If(self.counted):
            m.d.sync += [stalled.eq(1), self._fetching.eq(0)]
        with m.Elif(stalled & loaded & ~self.resolving):
            m.d.sync += [stalled.eq(0), self._fetching.eq(1)]

    def _select(self, m: Module, holds: Value) -> Value:
        """Gives whether the control instruction branches. Unless it selects, every slot says the same."""
        if not self._slots.several:
            m.d.comb += self.active.eq(1)
            return holds
        selects = self.action.matches(Action.SELECT, Action.NARROW)
        staying = Mux(self.action == Action.SELECT, self.occupied, self.active) & ~holds
        with m.If(selects):
            m.d.sync += self.active.eq(staying)
        with m.Elif(self.action == Action.ADMIT):
            m.d.sync += self.active.eq(self.occupied)
        with m.Elif(self.action == Action.START):  # The test of an image needs a slot, but no position.
            m.d.sync += self.active.eq(1)
        return Mux(selects, ~staying.any(), holds[0])

    def _count(self, m: Module, advancing: Signal, fetched: data.View, current: data.View) -> Value:
        """Counts the beats. Gives whether this beat's slot has had its rest."""
        beat, config = self.beat.payload, self._commands.config
        coming = fetched
        starting: Value = advancing
        slot: Value | int = 0
        if self._slots.several:  # An instruction starts again for each.
            m.d.comb += beat.together.eq(current.together)
            coming = data.View(fetched.shape(), Mux(self._loading | beat.last_slot, fetched, current))
            starting = self._loading | (self.beat.valid & beats.is_final(beat) & beats.closes_tile(beat))
            slot = beats.count_slots(m, self.beat, self.active, self._fetching, self._loading)
        window = self.window_keys[slot] if self._commands.slides else None
        keys = beats.keys_seen(coming, self.source_keys[slot], self.prefix_keys[slot], window)
        beats.count_tiles(m, self.beat, coming, starting, keys, config.geometry)
        beats.count_heads(m, self.beat, coming, current, starting, self._commands.traits.group_size)
        rested = self._rest(m, fetched.rest) if self._slots.several else Const(1)
        if self._commands.stages:
            rested &= beats.count_staging(
                m, self.beat, coming, starting, config.geometry, config.timing.staging
            )
        return rested

    def _rest(self, m: Module, coming_rest: Value) -> Value:
        beat, rested = self.beat.payload, Signal(self._slots.count, name="rested", reset_less=True)
        for slot in range(self._slots.count):
            left = Signal(len(coming_rest), name=f"rest_{slot}", reset_less=True)
            with m.If(self._loading | (self.beat.valid & beats.is_final(beat) & (beat.slot == slot))):
                m.d.sync += [left.eq(coming_rest), rested[slot].eq(coming_rest == 0)]
            with m.Elif(~rested[slot]):
                m.d.sync += [left.eq(left - 1), rested[slot].eq(left == 1)]
        return rested.bit_select(beat.slot, 1)

    def _take_supplies(self, m: Module, current: data.View) -> Value:
        """Gives whether all that the beat needs of external memory is stocked."""
        beat, supply = self.beat.payload, self.supply
        stores = current.stores & beat.last_column
        lacking = [stores & ~supply.stocked.store]
        m.d.comb += [
            supply.jump.valid.eq(self._fetching),
            supply.jump.payload.eq(self._address),
            supply.takes.store.eq(self.beat.valid & stores),
        ]
        geometry, code_bits = self._commands.geometry, self._commands.traits.code_bits
        staging = beats.flag(beat, "staging")
        finishes = dict.fromkeys(RINGS, beats.yields(beat)) | {Port.CONSTANTS: beat.last_column | staging}
        for port in RINGS:
            needed = current[f"{port}_used"] & (~staging if port in TILE_PORTS else finishes[port])
            used_up = beats.ends_word(port, beat, current.block_scale_used, geometry, code_bits)
            used_up &= beats.is_last_slot(beat) | ~current[f"{port}_serves_all"]
            m.d.comb += supply.takes[port].eq(self.beat.valid & needed & used_up)
            lacking.append(needed & ~supply.stocked[port])
        supplied = ~Cat(lacking).any()
        m.d.sync += supply.starved.eq((self._issuing & ~supplied) | (self.action == Action.FLUSH))
        return supplied
