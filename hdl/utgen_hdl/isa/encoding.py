"""Instructions as words of bits, and back.

Every core has the same fields in the same order, and each is only as wide as that core's program needs. One
that is zero throughout has no bits, and the logic behind it is never built. An address is a base and a mode,
which numbers the sums of counters that its port ever adds; mode 0 leaves the port unused.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from amaranth import Const, Module, Shape, Value
from amaranth.lib import data

from utgen_golden.ir.fused import Feed, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Keys
from utgen_hdl.isa.addresses import Address, Framing, Port, Term, Walk
from utgen_hdl.isa.instructions import (
    Action,
    Condition,
    Control,
    Instruction,
    Packing,
    Scaling,
    Watch,
    Width,
    Work,
)
from utgen_hdl.rtl.pipeline import look_up
from utgen_hdl.rtl.ports import Region

Fields = dict[str, int]

# Those that are encoded as they are.
_CONTROL: dict[str, type] = {"action": Action, "condition": Condition, "expected": bool, "last_layer": int}
_WORK = {
    "rows": int,
    "columns": int,
    "keys": Keys,
    "feed": Feed,
    "shares": bool,
    "tap": int,
    "swapped": bool,
    "spilled": bool,
    "scalar": Scalar,
    "scaling": Scaling,
    "function": Function,
    "width": Width,
    "counted": bool,
    "packing": Packing,
    "watch": Watch,
    "rest": int,
    "together": bool,
}
_ADDRESS = ("mode", "base", "framing", "variant", "walks", *Walk._fields)
FIELDS = (
    *("is_work", "delay", *_CONTROL, "waits", "target", "last_head", *_WORK, "published", "region"),
    *(f"{port}_{part}" for port in Port for part in _ADDRESS),
)


class Encoding:
    """One program's words. `modes` has each port's sums of counters, from mode 1."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        self.modes: dict[Port, list[tuple[Term, ...]]] = {port: [] for port in Port}
        rows = [self._fields(instruction) for instruction in instructions]
        self.columns = {name: [row.get(name, 0) for row in rows] for name in FIELDS}
        self.layout = data.StructLayout(
            {
                name: Shape.cast(range(min(0, *each), max(each) + 1))
                for name, each in self.columns.items()
                if any(each)
            }
        )

    def __len__(self) -> int:
        return len(self.columns["is_work"])

    @property
    def heads(self) -> int:
        """The most that any instruction has."""
        return max(self.columns["last_head"]) + 1

    @property
    def layers(self) -> int:
        """Of the longest loop."""
        return max(self.columns["last_layer"]) + 1

    def has(self, field: str) -> bool:
        return field in self.layout.members

    def uses(self, field: str, *values: int) -> bool:
        return not set(values).isdisjoint(self.columns[field])

    def fetch(self, m: Module, address: Value, field: str) -> Value:
        """One field of the instruction at `address`. The program is logic, with no initial contents."""
        if not self.has(field):
            return Const(0, 1)
        return look_up(m, address, self.columns[field], self.layout.members[field], f"program_{field}")

    def fetch_flag(self, m: Module, address: Value, flags: Iterable[object], name: str) -> Value:
        """One truth for each instruction. With logic after a table, Yosys would look it up a cycle early."""
        table = [bool(each) for each in flags]
        return look_up(m, address, table, 1, f"program_{name}") if any(table) else Const(0, 1)

    def serves_all(self, m: Module, address: Value, port: Port) -> Value:
        flags = (isinstance(each, Work) and each.serves_all(port) for each in self._instructions)
        return self.fetch_flag(m, address, flags, f"{port}_serves_all")

    @cached_property
    def words(self) -> list[int]:
        return [
            sum(
                (self.columns[str(name)][address] % (1 << field.width)) << field.offset
                for name, field in self.layout
            )
            for address in range(len(self))
        ]

    def decode(self, word: int) -> Instruction:
        fields = dict.fromkeys(FIELDS, 0) | {
            str(name): Const(word >> field.offset & (1 << field.width) - 1, field.shape).value
            for name, field in self.layout
        }
        if not fields["is_work"]:
            target = None if fields["waits"] else fields["target"]
            return Control(
                target=target,
                delay=fields["delay"],
                **{name: kind(fields[name]) for name, kind in _CONTROL.items()},
            )
        return Work(
            heads=fields["last_head"] + 1,
            region=Region(fields["region"]) if fields["published"] else None,
            addresses={port: self._address(port, fields) for port in Port if fields[f"{port}_mode"]},
            delay=fields["delay"],
            **{name: kind(fields[name]) for name, kind in _WORK.items()},
        )

    def _fields(self, instruction: Instruction) -> Fields:
        if isinstance(instruction, Control):
            fields = {name: int(getattr(instruction, name)) for name in ("delay", *_CONTROL)}
            return fields | {"waits": instruction.target is None, "target": instruction.target or 0}
        fields = {name: int(getattr(instruction, name)) for name in ("delay", *_WORK)}
        fields |= {"is_work": 1, "last_head": instruction.heads - 1}
        if instruction.region is not None:
            fields |= {"published": 1, "region": instruction.region.value}
        for port, address in instruction.addresses.items():
            if address.terms not in self.modes[port]:
                self.modes[port].append(address.terms)
            parts = (
                self.modes[port].index(address.terms) + 1,
                address.base,
                address.framing,
                address.variant,
                bool(address.walk),
                *(address.walk or ()),
            )
            fields |= {f"{port}_{name}": int(part) for name, part in zip(_ADDRESS, parts, strict=False)}
        return fields

    def _address(self, port: Port, fields: Mapping[str, int]) -> Address:
        mode, base, framing, variant, walks, *strides = (fields[f"{port}_{part}"] for part in _ADDRESS)
        walk = Walk(*strides) if walks else None
        return Address(base, self.modes[port][mode - 1], walk, Framing(framing), variant)
