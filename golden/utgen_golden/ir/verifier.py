"""The rules that a program keeps at every stage. A breach is a fault of the pass before."""

from collections import Counter
from collections.abc import Iterator

from utgen_golden.ir import operations as small
from utgen_golden.ir.fused import Feed, Fused
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.program import Program, Region, Small
from utgen_golden.ir.values import Constant, Index, Kind, Table, Value


class MalformedProgram(Exception):
    pass


def verify(program: Program[Small]) -> None:
    defined: set[Value] = set()
    for side in program.sides:
        for region in side.regions.values():
            _verify_region(region, defined, stepping=region is side.step)
        if side.result not in defined:
            raise MalformedProgram(f"{side.result.label} is never made")
        outside = defined - {operation.result for operation in side.step if not operation.result.variable}
        _verify_region(side.tail, outside, stepping=True)
    for region in (program.greedy, program.sampled):
        _verify_region(region, set(defined), stepping=False)
    # The benches know a result by its label.
    for label, count in Counter(fused.label for fused in program if isinstance(fused, Fused)).items():
        if count > 1:
            raise MalformedProgram(f"{count} results are labelled {label}")


def _verify_region(region: Region[Small], defined: set[Value], *, stepping: bool) -> None:
    for operation in region:
        faults = [
            f"reads {value.label} before it is made" for value in operation.inputs if value not in defined
        ]
        if operation.result in defined and not operation.result.variable:
            faults.append("is made twice")
        tables = [part for part in vars(operation).values() if isinstance(part, Table)]
        if not stepping and any(table.index is Index.STEP for table in tables):
            faults.append("needs a step, but lies outside the loop")
        picks = isinstance(operation, Fused) and operation.feed is Feed.ROW  # Its gains are the rows'.
        if not picks and not all(_table_fits(table, operation.result) for table in tables):
            faults.append("has a table of another size")
        faults += _shape_faults(operation)
        if faults:
            raise MalformedProgram(f"{operation.result.label} {' and '.join(faults)}")
        defined |= {operation.result, operation.target}


def _table_fits(table: Table, result: Value) -> bool:
    rows, size = table.rows.shape
    if table.index is Index.DISTANCE:
        return bool(result.keys) and rows == result.heads
    return size in (result.size, result.head_size) and (rows == 1 or table.index is not Index.NONE)


def _shape_faults(operation: Operation) -> Iterator[str]:
    result = operation.result
    alike: list[Value | None] = []
    match operation:
        case (
            small.Product(x=x, weight=weight)
            | Fused(feed=Feed.WEIGHTS, source=Value() as x, weight=Constant() as weight)
        ):
            if weight.shape != (result.size, x.size):
                yield f"has a matrix of shape {weight.shape}, between {x.size} and {result.size} elements"
        case (
            small.Score(query=vector, cache=cache)
            | Fused(feed=Feed.KEYS, source=Value() as vector, cache=Value() as cache)
        ):
            yield from _attention_faults(vector, cache)
        case small.Weigh(cache=cache) | Fused(feed=Feed.VALUES, cache=Value() as cache):
            yield from _attention_faults(result, cache)
        case Fused():
            alike = [*operation.vectors]
        case small.Halt(logit=logit) if (logit.size, logit.kind) != (1, Kind.LOGIT):
            yield "needs a single logit"
        case small.Assign() if not result.variable:
            yield "is assigned, but is no variable"
        case _:
            alike = [value for value in operation.inputs if value.kind not in (Kind.STEP_WEIGHT, Kind.CACHED)]
    if isinstance(operation, Fused):
        alike += [operation.residual, operation.variable]
    for value in filter(None, alike):
        if (value.size, value.heads, value.keys) != (result.size, result.heads, result.keys):
            yield f"differs in shape from {value.label}"


def _attention_faults(vector: Value, cache: Value) -> Iterator[str]:
    if cache.kind is not Kind.CACHED:
        yield f"attends to {cache.label}, which is not cached"
    if vector.head_size != cache.head_size or vector.heads % cache.heads:
        yield f"has heads that do not match those of {cache.label}"
