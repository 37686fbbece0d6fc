"""The parts that norms and products cut a side's values into. Nothing else changes a vector's size freely."""

from utgen_golden.ir.operations import Normalize, Operation, Product, Score, Weigh
from utgen_golden.ir.program import Side
from utgen_golden.ir.values import Value


def scale_groups(side: Side[Operation]) -> list[set[Value]]:
    """With pre-norm the whole residual stream lies in one. With post-norm, each sublayer begins one."""
    found: dict[Value, set[Value]] = {}
    for operation in side:
        inputs = () if isinstance(operation, Normalize | Product | Score | Weigh) else operation.inputs
        joined = set[Value]().union(*(found.get(value, {value}) for value in (operation.result, *inputs)))
        found |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in found.values()}.values())
