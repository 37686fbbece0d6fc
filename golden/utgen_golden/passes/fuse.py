"""Joins small operations into the chains that the datapath does in one go, and drops what nothing reads."""

from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.fused import Decision, Feed, Fused, Scalar
from utgen_golden.ir.operations import Function, Operation
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Kind, Table, Value
from utgen_golden.model.options import FRAMES_A_POSITION
from utgen_golden.numbers import Formats


class _Stage(IntEnum):
    """In the order in which the data meets them."""

    FEED = auto()
    SCALAR = auto()
    SCALE = auto()
    BIAS = auto()
    RESIDUAL = auto()
    FUNCTION = auto()
    DECISION = auto()
    VARIABLE = auto()


class _Link(NamedTuple):
    """A small operation takes the stages from `first` to `last`, and sets these `fields` of the chain."""

    first: _Stage
    last: _Stage
    fields: dict[str, Any]


def fuse(program: Program[Operation], formats: Formats) -> Program[Fused]:
    return _Fuser(prune(program), formats).fused()


def prune(program: Program[Operation]) -> Program[Operation]:
    needed = {side.result for side in program.sides}
    needed |= {
        operation.result for operation in program.decoder.output if operation.result.kind is Kind.LOGIT
    }
    kept = set()
    for operation in reversed(list(program)):
        if operation.has_effect or operation.result in needed:
            kept.add(operation)
            needed.update(operation.inputs)
    return program.rewritten(lambda operation: [operation] if operation in kept else [])


class _Fuser:
    def __init__(self, program: Program[Operation], formats: Formats) -> None:
        self.program = program
        self.formats = formats
        self.row_scales: dict[Constant, Table] = {}
        self.chains: dict[Operation, tuple[Fused, _Stage]] = {}  # by their last operations

    def fused(self) -> Program[Fused]:
        for side in self.program.sides:
            for region in side.regions.values():
                for block in region.blocks:
                    self.join(block.operations)
        return self.program.rewritten(self.chain_ending_in)

    def join(self, operations: tuple[Operation, ...]) -> None:
        open_ends: dict[Value, Operation] = {}
        for operation in operations:
            link = self.link(operation)
            x = next(iter(operation.inputs), None)
            earlier = open_ends.get(x) if x else None
            if earlier is not None and self.chains[earlier][1] < link.first:
                chain, _ = self.chains.pop(earlier)
            else:
                chain = Fused(operation.result, Feed.VECTOR if x else Feed.NOTHING, x)
            # An assignment and a decision give the vector no new value.
            result = chain.result if link.first >= _Stage.DECISION else operation.result
            self.chains[operation] = replace(chain, result=result, **link.fields), link.last
            if len(self.program.readers[operation.result]) == 1 and not operation.result.variable:
                open_ends[operation.result] = operation

    def chain_ending_in(self, operation: Operation) -> Iterator[Fused]:
        if operation in self.chains and not self.is_folded_norm(operation):
            chain, _ = self.chains[operation]
            yield (
                replace(chain, decision=Decision.BEST)
                if chain.result is self.program.decoder.result
                else chain
            )

    def is_folded_norm(self, operation: Operation) -> bool:
        readers = self.program.readers[operation.result]
        return isinstance(operation, small.Normalize) and isinstance(readers[0], small.Product)

    def link(self, operation: Operation) -> _Link:
        def link(first: _Stage, last: _Stage | None = None, **fields: object) -> _Link:
            return _Link(first, last or first, fields)

        feed = _Stage.FEED
        dynamic = self.formats.dynamic
        match operation:
            case small.Lookup(table=table):
                return link(feed, _Stage.BIAS, bias=table)
            case small.Pick(weight=weight):  # What rounding took from the head has the head's scales too.
                head = self.program.makers[self.program.decoder.result]
                assert isinstance(head, small.Product)
                return link(
                    feed, _Stage.SCALE, feed=Feed.ROW, weight=weight, gains=self.scales_of(head.weight)
                )
            case small.Frame(ahead=ahead):
                tap, frame = divmod(ahead, FRAMES_A_POSITION)
                return link(feed, _Stage.FUNCTION, feed=Feed.FRAME, tap=tap, frame=frame)
            case small.Product(x=x, weight=weight, bias=bias):
                product = link(
                    feed,
                    _Stage.BIAS,
                    feed=Feed.WEIGHTS,
                    weight=weight,
                    gains=self.scales_of(weight),
                    bias=bias,
                )
                if isinstance(norm := self.program.makers[x], small.Normalize):
                    product.fields.update(source=norm.x, scalar=Scalar.ROOT, measured=norm.x)
                return product
            case small.Score(cache=cache, score_scale=score_scale, bias=bias):
                scales = cache if dynamic else None
                return link(
                    feed,
                    _Stage.BIAS,
                    feed=Feed.KEYS,
                    cache=cache,
                    score_scale=score_scale,
                    multiplier=scales,
                    bias=bias,
                )
            case small.Weigh(cache=cache, powers=powers):
                return link(
                    feed,
                    _Stage.SCALAR,
                    feed=Feed.VALUES,
                    cache=cache,
                    scalar=Scalar.RECIPROCAL,
                    measured=powers,
                )
            case small.Move(tap=tap, swapped=swapped):
                return link(feed, tap=tap, swapped=swapped)
            case small.Normalize(x=x, keeps_mean=keeps_mean):
                return link(feed, _Stage.SCALAR, scalar=Scalar.NORM, measured=x, keeps_mean=keeps_mean)
            case small.Multiply(y=Value(kind=Kind.STEP_WEIGHT)):
                return link(feed, _Stage.SCALAR, scalar=Scalar.STEP_WEIGHT)
            case small.Multiply(y=y):  # A vector comes through the residual's port.
                scalar = Scalar.RESTORE if y.kind is Kind.NARROW else Scalar.ONE
                return link(feed, _Stage.RESIDUAL, scalar=scalar, multiplier=y)
            case small.Scale(gains=gains, bias=bias):
                return link(_Stage.SCALE, _Stage.BIAS, gains=gains, bias=bias)
            case small.Add(y=y):
                return link(_Stage.RESIDUAL, residual=y)
            case small.Apply(function=Function.RELU):
                return link(_Stage.FUNCTION, function=Function.RELU)
            case small.Apply(x=x, function=Function.EXPONENTIAL):
                return link(
                    feed, _Stage.FUNCTION, function=Function.EXPONENTIAL, scalar=Scalar.MAXIMUM, measured=x
                )
            case small.Apply(function=function):
                return link(feed, _Stage.FUNCTION, function=function)
            case small.Convert(result=Value(kind=Kind.NARROW), x=x):
                return link(feed, _Stage.FUNCTION, scalar=Scalar.NARROW, measured=x)
            case small.Convert(x=x) if dynamic:
                return link(
                    feed, _Stage.FUNCTION, scalar=Scalar.PEAK, measured=x, gains=Table.of(np.ones(x.size))
                )
            case small.Convert():
                return link(_Stage.RESIDUAL, _Stage.FUNCTION)
            case small.Halt():
                return link(_Stage.DECISION, decision=Decision.HALT)
            case small.Assign(result=variable):
                return link(_Stage.VARIABLE, variable=variable)
        raise TypeError(f"{type(operation).__name__} is not a small operation")

    def scales_of(self, weight: Constant) -> Table:
        """One for each row. They are 1 until the matrix is rounded."""
        return self.row_scales.setdefault(weight, Table.of(np.ones(weight.shape[0])))
