"""Steps through the program: waits each instruction's delay, issues its beats, and takes its branches."""

from collections.abc import Iterable

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.control.beats import SHAPE_FIELDS, beat_layout, count_heads, count_tiles, ends_word, is_final
from utgen_hdl.geometry import Geometry
from utgen_hdl.isa.addresses import RINGS, TILE_PORTS, Port
from utgen_hdl.isa.encoding import Encoding
from utgen_hdl.isa.instructions import Action, Condition, Packing
from utgen_hdl.layouts import counter, enumerated, flags
from utgen_hdl.pipeline import flow, record
from utgen_hdl.ports import Ports

# The fields that time an instruction. The decoder looks up the rest.
_FIELDS = (
    "delay",
    "is_work",
    *SHAPE_FIELDS,
    "action",
    "condition",
    "expected",
    "waits",
    "target",
    "last_layer",
)

# What a beat can need of external memory: a word in each ring, and room for its result.
NEEDS = flags([*RINGS, "store"])


def supply_signature(program: Encoding) -> wiring.Signature:
    """External memory, as the sequencer sees it. `jump` is where each control instruction leads."""
    return wiring.Signature(
        {"jump": Out(flow(counter(len(program)))), "takes": Out(NEEDS), "stocked": In(NEEDS)}
    )


class Sequencer(wiring.Component):
    """Work takes a cycle for each beat and control takes 3, each after its delay, with no gaps between.

    With external memory, a beat also waits until what it needs is stocked. That only lengthens a delay.
    `conditions` has a bit for each `Condition`. `action` and `last_layer` are those of the control
    instruction which is being decided, for as long as it waits.
    """

    control_cycles = 3

    conditions: Signal
    source_keys: Signal
    prefix_keys: Signal
    action: Signal
    last_layer: Signal
    beat: Ports
    supply: Ports

    def __init__(
        self, program: Encoding, geometry: Geometry, max_length: int, sharers: int, *, streams: bool = False
    ) -> None:
        """`sharers` heads read each K and V. If the core `streams`, it has a `supply`."""
        self._program, self._geometry, self._sharers, self._streams = program, geometry, sharers, streams
        super().__init__(
            {
                "conditions": In(len(Condition)),
                **dict.fromkeys(("source_keys", "prefix_keys"), In(range(max_length + 1))),
                "action": Out(enumerated(Action)),
                "last_layer": Out(counter(program.layers)),
                "beat": Out(flow(beat_layout(program, max_length))),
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
            advancing.eq(loading | (self.beat.valid & is_final(beat))),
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

        holds = self.conditions.bit_select(current.condition, 1) == current.expected
        with m.If(deciding & ~(holds & current.waits)):
            m.d.sync += [deciding.eq(0), fetching.eq(1), self.action.eq(int(Action.NONE))]
            m.d.sync += address.eq(Mux(holds, current.target, current.address + 1))

        count_tiles(m, self.beat, fetched, advancing, (self.source_keys, self.prefix_keys), self._geometry)
        count_heads(m, self.beat, fetched, current, advancing, self._sharers)
        m.d.comb += self.beat.valid.eq(issuing & self._is_supplied(m, current) if self._streams else issuing)
        if self._streams:
            m.d.comb += [self.supply.jump.valid.eq(fetching), self.supply.jump.payload.eq(address)]
        return m

    def _needs(self, m: Module, address: Value) -> dict[str, Value]:
        columns = self._program.columns
        needs: dict[str, Iterable[object]] = {port: columns[f"{port}_mode"] for port in RINGS}
        targets = zip(columns[f"{Port.SPILL_TARGET}_mode"], columns["packing"], strict=True)
        needs["store"] = (spills or packing in (Packing.KEY, Packing.VALUE) for spills, packing in targets)
        return {
            f"needs_{name}": self._program.fetch_flag(m, address, each, f"needs_{name}")
            for name, each in needs.items()
        }

    def _is_supplied(self, m: Module, current: Ports) -> Value:
        beat, supply, lacking = self.beat.payload, self.supply, []
        for name, _ in NEEDS:
            port = Port.SPILL_TARGET if name == "store" else Port(str(name))
            needed = getattr(current, f"needs_{name}") & (1 if port in TILE_PORTS else beat.last_column)
            used_up = ends_word(port, beat, current.needs_block_scale, self._geometry)
            m.d.comb += supply.takes[name].eq(self.beat.valid & needed & used_up)
            lacking.append(needed & ~supply.stocked[name])
        return ~Cat(lacking).any()
