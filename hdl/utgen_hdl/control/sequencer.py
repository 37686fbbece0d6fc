"""Steps through the program: waits each instruction's delay, issues its beats, and takes its branches."""

from collections.abc import Callable
from typing import Any

from amaranth import Module, Mux, Shape, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.operations import Keys
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.program import Action, Condition, Control, Work
from utgen_hdl.datapath.layouts import counter, enumerated
from utgen_hdl.pipeline import flow, look_up


def beat_layout(design: Design) -> data.StructLayout:
    """One tile of an instruction. `rows` and `columns` are those left, this tile's included."""
    work = design.program.work
    return data.StructLayout(
        {
            "instruction": counter(len(design.program.instructions)),
            "head": counter(design.model.options.heads),
            "rows": range(max(design.max_length, *(each.rows for each in work)) + 1),
            "columns": range(max(design.max_length, *(each.columns for each in work)) + 1),
            **dict.fromkeys(("first_row", "last_row", "first_column", "last_column"), 1),
        }
    )


class Sequencer(wiring.Component):
    """Work takes a cycle for each beat and control takes 3, each after its delay, with no gaps between.

    `conditions` has a bit for each `Condition`. `action` is that of the control instruction which is being
    decided, for as long as it waits.
    """

    conditions: Signal
    source_keys: Signal
    prefix_keys: Signal
    action: Signal
    beat: Any

    def __init__(self, design: Design) -> None:
        self._design = design
        super().__init__(
            {
                "conditions": In(len(Condition)),
                "source_keys": In(range(design.request_length + 1)),
                "prefix_keys": In(range(design.max_length + 1)),
                "action": Out(enumerated(Action)),
                "beat": Out(flow(beat_layout(design))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, issuing = self.beat.payload, self.beat.valid
        address = Signal(range(len(self._design.program.instructions) + 2))
        word = self._instruction_at(m, address)
        fetched: Any = Signal(word.shape(), reset_less=True)
        current: Any = Signal(word.shape(), reset_less=True)
        fetching, loading, pausing, deciding = Signal(init=1), Signal(), Signal(), Signal()
        last_head = Signal(reset_less=True)
        advancing = Signal()
        m.d.comb += [
            advancing.eq(loading | (issuing & beat.last_column & beat.last_row & last_head)),
            beat.instruction.eq(current.address),
        ]

        def begin(instruction: Any) -> None:
            m.d.sync += [issuing.eq(instruction.is_work), deciding.eq(~instruction.is_work), pausing.eq(0)]
            m.d.sync += self.action.eq(instruction.action)

        m.d.sync += [fetching.eq(0), loading.eq(fetching)]
        with m.If(fetching | advancing):
            m.d.sync += [fetched.eq(word), address.eq(address + 1)]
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

        self._count_beats(m, fetched, advancing, last_head)
        return m

    def _count_beats(self, m: Module, fetched: Any, advancing: Signal, last_head: Signal) -> None:
        """Columns within rows within heads. Each `last` is worked out a beat ahead."""
        beat, geometry = self.beat.payload, self._design.geometry
        keys = Mux(fetched.keys == int(Keys.SOURCE), self.source_keys, self.prefix_keys)

        def count(name: str, size: int, stepping: Any) -> None:
            left, first, last = beat[f"{name}s"], beat[f"first_{name}"], beat[f"last_{name}"]
            extent = Signal(left.shape(), name=f"all_{name}s", reset_less=True)
            single = Signal(name=f"single_{name}", reset_less=True)
            fresh = Mux(fetched[f"{name}s"] == 0, keys, fetched[f"{name}s"])
            with m.If(advancing):
                m.d.sync += [extent.eq(fresh), single.eq(fresh <= size)]
                m.d.sync += [left.eq(fresh), first.eq(1), last.eq(fresh <= size)]
            with m.Elif(stepping & last):
                m.d.sync += [left.eq(extent), first.eq(1), last.eq(single)]
            with m.Elif(stepping):
                m.d.sync += [left.eq(left - size), first.eq(0), last.eq(left <= 2 * size)]

        count("column", geometry.columns, self.beat.valid)
        count("row", geometry.rows, self.beat.valid & beat.last_column)
        with m.If(advancing):
            m.d.sync += [beat.head.eq(0), last_head.eq(~fetched.by_head)]
        with m.Elif(self.beat.valid & beat.last_column & beat.last_row):
            m.d.sync += [
                beat.head.eq(beat.head + 1),
                last_head.eq(beat.head == self._design.model.options.heads - 2),
            ]

    def _instruction_at(self, m: Module, address: Signal) -> Any:
        """The fields that time an instruction. The decoder looks up the rest."""
        instructions = self._design.program.instructions

        def of(kind: type, field: Callable[[Any], int]) -> list[int]:
            return [int(field(each)) if isinstance(each, kind) else 0 for each in instructions]

        tables = {
            "address": list(range(len(instructions))),
            "delay": [each.delay for each in instructions],
            "is_work": of(Work, lambda work: True),
            "by_head": of(Work, lambda work: work.operation.heads > 1),
            "keys": of(Work, lambda work: work.operation.keys),
            "rows": of(Work, lambda work: work.rows),
            "columns": of(Work, lambda work: work.columns),
            "action": of(Control, lambda control: control.action),
            "condition": of(Control, lambda control: control.condition),
            "expected": of(Control, lambda control: control.expected),
            "waits": of(Control, lambda control: control.target is None),
            "target": of(Control, lambda control: control.target.address if control.target else 0),
        }
        shapes: dict[str, Shape] = {name: counter(max(table) + 1) for name, table in tables.items()}
        word = Signal(data.StructLayout(shapes))
        for name, table in tables.items():
            entry = address if name == "address" else look_up(m, address, table, shapes[name], f"next_{name}")
            m.d.comb += word[name].eq(entry)
        return word
