"""Writes out each turn of the inner loop, since a core counts only steps and layers.

Each turn gets values of its own, and so its own K and V. The constants stay shared, and are stored once.
"""

from dataclasses import fields, replace

from utgen_golden.ir.program import Block, Program, Region, Small
from utgen_golden.ir.values import Value


def unroll(program: Program[Small]) -> Program[Small]:
    return program.with_sides(lambda side: replace(side, step=_unrolled(side.step)))


def _unrolled(region: Region[Small]) -> Region[Small]:
    """Only variables carry anything out of a turn."""
    copies: dict[Value, Value] = {}

    def again(operation: Small, turn: int) -> Small:
        if not (result := operation.result).variable:
            copies[result] = replace(result, label=result.label.replace(".", f".turn{turn}.", 1))
        parts = {field.name: getattr(operation, field.name) for field in fields(operation)}
        values = {name: copies.get(part, part) for name, part in parts.items() if isinstance(part, Value)}
        return replace(operation, **values)

    return Region(
        tuple(
            Block(tuple(again(each, turn) if turn > 1 else each for each in block.operations), block.is_layer)
            for block, turn in region.in_turns()
        )
    )
