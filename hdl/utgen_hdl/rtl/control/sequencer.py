"""Steps through the program: waits each instruction's delay, issues its beats, and takes its branches."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.addresses import RINGS, TILE_PORTS, Port
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.timing import CONTROL_CYCLES
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.control import beats
from utgen_hdl.rtl.layouts import counter, enumerated, flags
from utgen_hdl.rtl.pipeline import flow, record
from utgen_hdl.rtl.ports import Parts, Ports
from utgen_hdl.rtl.program_rom import ProgramRom

# The fields that time an instruction. The decoder looks up the rest.
_FIELDS = (
    "delay",
    "is_work",
    *beats.SHAPE_FIELDS,
    "action",
    "condition",
    "expected",
    "waits",
    "target",
    "last_layer",
    "rest",
    "together",
)

# What a beat can need of external memory: a word in each ring, and room for its result.
NEEDS = flags([*RINGS, "store"])


def supply_signature(program: ProgramRom) -> wiring.Signature:
    """External memory, as the sequencer sees it. `jump` is where each control instruction leads."""
    return wiring.Signature(
        {"jump": Out(flow(counter(len(program)))), "takes": Out(NEEDS), "stocked": In(NEEDS)}
    )


def stream_signature(commands: Commands, slot_contexts: data.ArrayLayout) -> wiring.Signature:
    """The streamer, as the controller sees it."""
    return wiring.Signature(
        {
            "supply": Out(supply_signature(commands.program)),
            "slot_contexts": Out(slot_contexts),
            "active": Out(commands.slots.count),
            "idle": Out(1),
            "flush": Out(1),
            "storing": In(1),
        }
    )


class Sequencer(wiring.Component):
    """Work takes a cycle for each beat and control takes 3, each after its delay, with no gaps between.

    With external memory, a beat also waits until what it needs is stocked. That only lengthens a delay.
    `conditions` has a bit for each `Condition`. `action` and `last_layer` are those of the control
    instruction which is being decided, for as long as it waits.

    With several slots, `conditions` and the keys are there for each, and work is done for each `active` one.
    """

    control_cycles = CONTROL_CYCLES

    conditions: Parts
    source_keys: data.View
    prefix_keys: data.View
    occupied: Signal
    active: Signal
    action: Signal
    last_layer: Signal
    beat: Ports
    supply: Ports

    def __init__(
        self,
        program: ProgramRom,
        geometry: Geometry,
        max_length: int,
        group_size: int,
        *,
        streams: bool = False,
        slots: int = 1,
    ) -> None:
        """`group_size` heads read each K and V. If the core `streams`, it has a `supply`."""
        self._program, self._geometry, self._group_size = program, geometry, group_size
        self._streams, self._slots = streams, slots
        keys = data.ArrayLayout(range(max_length + 1), slots)
        super().__init__(
            {
                "conditions": In(data.ArrayLayout(len(Condition), slots)),
                **dict.fromkeys(("source_keys", "prefix_keys"), In(keys)),
                **({"occupied": In(slots), "active": Out(slots)} if slots > 1 else {}),
                "action": Out(enumerated(Action)),
                "last_layer": Out(counter(program.layers)),
                "beat": Out(flow(beats.beat_layout(program, max_length, slots))),
                **({"supply": Out(supply_signature(program))} if streams else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, issuing = self.beat.payload, Signal(name="issuing")
        address = Signal(range(len(self._program) + 2))
        fields = {"address": address[: len(beat.instruction)]}
        fields |= {name: self._program.fetch(m, address, name) for name in _FIELDS}
        fields |= self._needs(m, address) if self._streams else {}
        layout = data.StructLayout({name: field.shape() for name, field in fields.items()})
        fetched, current = (record(layout, name) for name in ("fetched", "current"))
        fetching = Signal(init=1)
        loading = Signal()
        pausing = Signal()
        deciding = Signal()
        advancing = Signal()
        m.d.comb += [
            advancing.eq(loading | (self.beat.valid & beats.is_final(beat) & beats.is_last_slot(beat))),
            beat.instruction.eq(current.address),
            self.last_layer.eq(current.last_layer),
        ]

        def begin(instruction: Ports) -> None:
            m.d.sync += [issuing.eq(instruction.is_work), deciding.eq(~instruction.is_work), pausing.eq(0)]
            m.d.sync += self.action.eq(instruction.action)

        m.d.sync += [fetching.eq(0), loading.eq(fetching)]
        with m.If(fetching | advancing):
            m.d.sync += [fetched.eq(Cat(*fields.values())), address.eq(address + 1)]
        with m.If(advancing):
            m.d.sync += current.eq(fetched)
            with m.If(fetched.delay == 0):
                begin(fetched)
            with m.Else():
                m.d.sync += [issuing.eq(0), pausing.eq(1)]
        with m.If(pausing):
            m.d.sync += current.delay.eq(current.delay - 1)
            with m.If(current.delay == 1):
                begin(current)

        holds = self._test(m, current)
        with m.If(deciding & ~(holds & current.waits)):
            m.d.sync += [deciding.eq(0), fetching.eq(1), self.action.eq(int(Action.NONE))]
            m.d.sync += address.eq(Mux(holds, current.target, current.address + 1))

        ready = issuing
        if self._slots == 1:
            self._count(m, fetched, current, advancing, 0)
        else:  # An instruction starts again for each slot.
            m.d.comb += beat.together.eq(current.together)
            following = beats.count_slots(m, self.beat, self.active, fetching, loading)
            starting = loading | (self.beat.valid & beats.is_final(beat) & beats.closes_tile(beat))
            self._count(
                m, layout(Mux(loading | beat.last_slot, fetched, current)), current, starting, following
            )
            ready &= self._has_rested(m, fetched.rest, loading)
        m.d.comb += self.beat.valid.eq(ready & self._is_supplied(m, current) if self._streams else ready)
        if self._streams:
            m.d.comb += [self.supply.jump.valid.eq(fetching), self.supply.jump.payload.eq(address)]
        return m

    def _count(self, m: Module, coming: Ports, current: Ports, starting: Value, slot: Value | int) -> None:
        """When `starting`, the counters begin on the `coming` instruction, for `slot`."""
        keys = self.source_keys[slot], self.prefix_keys[slot]
        beats.count_tiles(m, self.beat, coming, starting, keys, self._geometry)
        beats.count_heads(m, self.beat, coming, current, starting, self._group_size)

    def _test(self, m: Module, current: Ports) -> Value:
        """Whether the control instruction branches. Unless it selects, every slot would say the same."""
        holds = Cat(each.bit_select(current.condition, 1) == current.expected for each in self.conditions)
        if self._slots == 1:
            return holds
        selects = self.action.matches(int(Action.SELECT), int(Action.NARROW))
        staying = Mux(self.action == int(Action.SELECT), self.occupied, self.active) & ~holds
        with m.If(selects):
            m.d.sync += self.active.eq(staying)
        with m.Elif(self.action == int(Action.ADMIT)):
            m.d.sync += self.active.eq(self.occupied)
        with m.Elif(self.action == int(Action.START)):  # The test of an image needs a slot, but no position.
            m.d.sync += self.active.eq(1)
        return Mux(selects, ~staying.any(), holds[0])

    def _has_rested(self, m: Module, coming_rest: Value, loading: Value) -> Value:
        beat, rested = self.beat.payload, Signal(self._slots, name="rested", reset_less=True)
        for slot in range(self._slots):
            left = Signal(len(coming_rest), name=f"rest_{slot}", reset_less=True)
            with m.If(loading | (self.beat.valid & beats.is_final(beat) & (beat.slot == slot))):
                m.d.sync += [left.eq(coming_rest), rested[slot].eq(coming_rest == 0)]
            with m.Elif(~rested[slot]):
                m.d.sync += [left.eq(left - 1), rested[slot].eq(left == 1)]
        return rested.bit_select(beat.slot, 1)

    def _needs(self, m: Module, address: Value) -> dict[str, Value]:
        names = {f"needs_{port}": f"{port}_used" for port in RINGS} | {"needs_store": "stores"}
        if self._slots > 1:
            names |= {f"shares_{port}": f"{port}_serves_all" for port in RINGS}
        return {name: self._program.fetch(m, address, field) for name, field in names.items()}

    def _is_supplied(self, m: Module, current: Parts) -> Value:
        beat, supply, lacking = self.beat.payload, self.supply, []
        for name, _ in NEEDS:
            port = Port.SPILL_TARGET if name == "store" else Port(str(name))
            needed = getattr(current, f"needs_{name}") & (1 if port in TILE_PORTS else beat.last_column)
            used_up = beats.ends_word(port, beat, current.needs_block_scale, self._geometry)
            if self._slots > 1 and port in RINGS:
                used_up &= beat.last_slot | ~current[f"shares_{port}"]
            m.d.comb += supply.takes[name].eq(self.beat.valid & needed & used_up)
            lacking.append(needed & ~supply.stocked[name])
        return ~Cat(lacking).any()
