"""Puts in the changes of format that a kind of numbers needs. In floats, each changes nothing."""

from collections.abc import Iterator

import numpy as np

from utgen_golden.ir.operations import Convert, Multiply, Normalize, Operation, Product, Scale, Score, Weigh
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Kind, Table, Value
from utgen_golden.numbers import Formats
from utgen_golden.passes.builder import like


def insert_conversions(program: Program[Operation], formats: Formats) -> Program[Operation]:
    def narrowed(operation: Operation, x: Value) -> Iterator[Operation]:
        narrow = like(x, f"{operation.result.label}.narrow", Kind.NARROW)
        yield Convert(narrow, x)
        yield operation.reading(x, narrow)

    def rescaled(operation: Operation, x: Value) -> Iterator[Operation]:
        """Q and a static K have a unit for each element, which only an operation with scales can give."""
        if not isinstance(program.makers[x], Product | Scale):
            scaled = like(x, f"{x.label}.rescaled")
            yield Scale(scaled, x, Table.of(np.ones(x.size)), Table.of(np.zeros(x.size)))
            operation = operation.reading(x, scaled)
        yield operation

    def rule(operation: Operation) -> Iterator[Operation]:
        match operation:
            case Score(query=query):
                yield from rescaled(operation, query)
            case Convert(x=x) if not formats.dynamic:
                yield from rescaled(operation, x)
            case Normalize(x=x) if formats.dynamic:
                yield from narrowed(operation, x)
            case Multiply(y=y) if formats.dynamic and y.kind is Kind.OWN:
                yield from narrowed(operation, y)
            case Weigh(result=context, powers=powers, cache=cache) if formats.dynamic:
                weights = like(powers, f"{powers.label}.scaled")
                yield Multiply(weights, powers, cache)
                yield Weigh(context, weights, cache, powers)
            case _:
                yield operation

    return program.rewritten(rule)
