"""A program as text, at any stage. No constant is worked out for it."""

from collections.abc import Iterator
from dataclasses import fields
from enum import Enum

from utgen_golden.ir.fused import Rounding
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.program import Program, Region, Small
from utgen_golden.ir.values import Constant, Index, Table, Value


def show(program: Program[Small]) -> str:
    printer = _Printer()
    lines = []
    for side in program.sides:
        over = "each token" if side.causal else "all positions"
        lines.append(f"{side.label}: {over} of {side.max_length}, up to {side.max_steps} steps")
        for name, region in (side.regions | {"tail": side.tail, "repeat": side.repeat}).items():
            lines += printer.region(name, region)
    lines += [*printer.region("greedy", program.greedy), *printer.region("sampled", program.sampled)]
    return "\n".join([*lines, ""])


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def region(self, name: str, region: Region[Small]) -> Iterator[str]:
        if region:
            yield f"  {name}:"
        for block in region.blocks:
            heading = ["layer"] * block.is_layer + [f"in each of {block.turns} turns"] * (block.turns > 1)
            if heading:
                yield f"    {' '.join(heading)}:"
            indent = " " * (6 if heading else 4)
            yield from (indent + self.operation(operation) for operation in block.operations)

    def operation(self, operation: Operation) -> str:
        result = operation.result
        given = {
            field.name: (getattr(operation, field.name), field.default) for field in fields(operation)[1:]
        }
        parts = [f"{name}={self.part(part)}" for name, (part, default) in given.items() if part != default]
        call = f"{type(operation).__name__.lower()}({', '.join(parts)})"
        return f"{self.part(result)}: {type_of(result)} = {call}  # {result.label}"

    def part(self, part: object) -> str:
        match part:
            case Value():
                return f"{'$' if part.variable else '%'}{self._numbers.setdefault(part, len(self._numbers))}"
            case Constant():
                return f"[{'x'.join(map(str, part.shape))}]"
            case Table():
                return self.part(part.rows) + (
                    "" if part.index is Index.NONE else f"@{self.part(part.index)}"
                )
            case Rounding():
                return f">>{part.shift}"
            case Enum():
                return part.name.lower()
        return f"{part:.4g}" if isinstance(part, float) else str(part)


def type_of(value: Value) -> str:
    extent = value.keys.name.lower() if value.keys else value.head_size
    return f"{value.kind.name.lower()}[{f'{value.heads}x' if value.heads > 1 else ''}{extent}]"
