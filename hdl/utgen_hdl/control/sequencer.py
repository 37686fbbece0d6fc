"""Steps through the program: waits each instruction's delay, issues its beats, and takes its branches."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.ir.values import Keys
from utgen_hdl.geometry import Geometry
from utgen_hdl.isa.encoding import Encoding
from utgen_hdl.isa.instructions import Action, Condition
from utgen_hdl.layouts import counter, enumerated
from utgen_hdl.pipeline import flow, record
from utgen_hdl.ports import Ports

# The fields that time an instruction. The decoder looks up the rest.
_FIELDS = (
    *("delay", "is_work", "last_head", "shares", "keys", "rows", "columns"),
    *("action", "condition", "expected", "waits", "target", "last_layer"),
)


def beat_layout(program: Encoding, max_length: int) -> data.StructLayout:
    """One tile of an instruction. `rows` and `columns` are those left, this tile's included.

    `fresh_cache` says that this head has another K or V than the one before it.
    """
    return data.StructLayout(
        {
            "instruction": counter(len(program)),
            "head": counter(program.heads),
            "rows": range(max(max_length, *program.columns["rows"]) + 1),
            "columns": range(max(max_length, *program.columns["columns"]) + 1),
            **dict.fromkeys(
                ("last_head", "fresh_cache", "first_row", "last_row", "first_column", "last_column"), 1
            ),
        }
    )


class Sequencer(wiring.Component):
    """Work takes a cycle for each beat and control takes 3, each after its delay, with no gaps between.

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

    def __init__(self, program: Encoding, geometry: Geometry, max_length: int, sharers: int) -> None:
        """`sharers` heads read each K and V."""
        self._program, self._geometry, self._sharers = program, geometry, sharers
        super().__init__(
            {
                "conditions": In(len(Condition)),
                **dict.fromkeys(("source_keys", "prefix_keys"), In(range(max_length + 1))),
                "action": Out(enumerated(Action)),
                "last_layer": Out(counter(program.layers)),
                "beat": Out(flow(beat_layout(program, max_length))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, issuing = self.beat.payload, self.beat.valid
        address = Signal(range(len(self._program) + 2))
        fields = {"address": address[: len(beat.instruction)]}
        fields |= {name: self._program.fetch(m, address, name) for name in _FIELDS}
        layout = data.StructLayout({name: field.shape() for name, field in fields.items()})
        fetched, current = (record(layout, name) for name in ("fetched", "current"))
        fetching, loading, pausing, deciding = Signal(init=1), Signal(), Signal(), Signal()
        advancing = Signal()
        m.d.comb += [
            advancing.eq(loading | (issuing & beat.last_column & beat.last_row & beat.last_head)),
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

        self._count_beats(m, fetched, advancing)
        self._count_heads(m, fetched, current, advancing)
        return m

    def _count_beats(self, m: Module, fetched: Ports, advancing: Signal) -> None:
        """Columns within rows. Each `last` is worked out a beat ahead."""
        beat, geometry = self.beat.payload, self._geometry
        keys = Mux(fetched.keys == int(Keys.SOURCE), self.source_keys, self.prefix_keys)

        def count(name: str, size: int, stepping: Value) -> None:
            left, first, last = (
                getattr(beat, field) for field in (f"{name}s", f"first_{name}", f"last_{name}")
            )
            extent = Signal(left.shape(), name=f"all_{name}s", reset_less=True)
            single = Signal(name=f"single_{name}", reset_less=True)
            stated = getattr(fetched, f"{name}s")
            fresh = Mux(stated == 0, keys, stated)
            with m.If(advancing):
                m.d.sync += [extent.eq(fresh), single.eq(fresh <= size)]
                m.d.sync += [left.eq(fresh), first.eq(1), last.eq(fresh <= size)]
            with m.Elif(stepping & last):
                m.d.sync += [left.eq(extent), first.eq(1), last.eq(single)]
            with m.Elif(stepping):
                m.d.sync += [left.eq(left - size), first.eq(0), last.eq(left <= 2 * size)]

        count("column", geometry.columns, self.beat.valid)
        count("row", geometry.rows, self.beat.valid & beat.last_column)

    def _count_heads(self, m: Module, fetched: Ports, current: Ports, advancing: Signal) -> None:
        beat = self.beat.payload
        sharer = Signal(range(self._sharers), reset_less=True)
        with m.If(advancing):
            m.d.sync += [beat.head.eq(0), beat.last_head.eq(fetched.last_head == 0), sharer.eq(0)]
        with m.Elif(self.beat.valid & beat.last_column & beat.last_row):
            m.d.sync += [beat.head.eq(beat.head + 1), beat.last_head.eq(beat.head + 1 == current.last_head)]
            m.d.sync += sharer.eq(Mux(current.shares & (sharer != self._sharers - 1), sharer + 1, 0))
        m.d.comb += beat.fresh_cache.eq(sharer == 0 if self._sharers > 1 else 1)
