"""Puts in the changes of format that dynamic numbers need. In floats, each changes nothing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from utgen_golden.ir.operations import Add, Convert, Multiply, Normalize, Operation, Pick, Weigh
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Kind, Value
from utgen_golden.passes.builder import like


def insert_conversions(program: Program[Operation]) -> Program[Operation]:
    def narrowed(operation: Operation, x: Value) -> Convert:
        return Convert(like(x, f"{operation.result.label}.narrow", Kind.NARROW), x)

    @cache
    def remainder(weight: Constant) -> Constant:
        """What rounding takes from a matrix, which until then is nothing."""
        return Constant.of(np.broadcast_to(0.0, weight.shape))

    def rule(operation: Operation) -> Iterator[Operation]:
        match operation:
            case Pick(result=row, weight=weight):  # The head's 8 bits are too few for an embedding.
                high = like(row, f"{row.label}.high")
                low = like(row, f"{row.label}.low")
                yield replace(operation, result=high)
                yield Pick(low, remainder(weight))
                yield Add(row, low, high)
            case Normalize(x=x):
                yield (narrow := narrowed(operation, x))
                yield replace(operation, x=narrow.result)
            case Multiply(y=y) if y.kind is Kind.OWN:
                yield (narrow := narrowed(operation, y))
                yield replace(operation, y=narrow.result)  # Of a square, x stays whole.
            case Weigh(result=context, powers=powers, cache=values):
                weights = like(powers, f"{powers.label}.scaled")
                yield Multiply(weights, powers, values)
                yield Weigh(context, weights, values, powers)
            case _:
                yield operation

    return program.rewritten(rule)
