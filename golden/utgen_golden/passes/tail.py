"""Derives what a position must still do after it has halted, from the dataflow of a step."""

from dataclasses import replace

from utgen_golden.ir.fused import Feed, Fused, Scalar, shared_values
from utgen_golden.ir.program import Program, Region, Side
from utgen_golden.ir.values import Index, Value


def derive_tails(program: Program[Fused]) -> Program[Fused]:
    if program.options.halting is None:
        return program
    return program.with_sides(_reusing if program.options.reuses else _with_tail)


def _reusing(side: Side[Fused]) -> Side[Fused]:
    """Nothing is computed again. Only the decoder keeps a K and V for each step, and so needs copies."""
    return replace(side, repeat=_copies(side.step)) if side.causal and side.max_steps > 1 else side


def _with_tail(side: Side[Fused]) -> Side[Fused]:
    evolving = _carried_between_steps(side) - set(side.held)
    needed = set(evolving)
    shared = shared_values(side)
    kept = set()
    for operation in reversed(list(side.step)):
        if operation.target in needed or operation.target in shared:
            needed = needed - {operation.target} | set(operation.inputs)
            kept.add(operation)
    tail = side.step.rewritten(lambda operation: [operation] if operation in kept else [])
    if evolving or any(map(_changes_with_the_step, tail)):
        return replace(side, tail=tail)
    return replace(side, tail=tail, repeat=_copies(tail))


def _carried_between_steps(side: Side[Fused]) -> set[Value]:
    read_first: set[Value] = set()
    written: set[Value] = set()
    for operation in side.step:
        read_first |= set(operation.inputs) - written
        written.add(operation.target)
    return read_first & written


def _changes_with_the_step(operation: Fused) -> bool:
    by_step = operation.bias is not None and operation.bias.index is Index.STEP
    return by_step or operation.cache is not None or operation.tap != 0


def _copies(region: Region[Fused]) -> Region[Fused]:
    return region.rewritten(lambda operation: [_again(operation)] if operation.is_cached else [])


def _again(cached: Fused) -> Fused:
    """Keeps the same K or V for a later step, by a copy and never by a product."""
    if cached.feed is Feed.VECTOR and cached.scalar in (Scalar.ONE, Scalar.PEAK):
        return cached
    return Fused(cached.result, Feed.VECTOR, cached.result)
