"""Leaves out the zeros that stand in for biases, where a published model has none.

With external memory they would be nearly 1% of all that is read. Other models keep theirs, so that a core
can take weights that have biases.
"""

from dataclasses import replace

from utgen_golden.ir.fused import Feed, Fused, Scalar
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Index
from utgen_golden.reference.model import Model


def keeps_biases(model: Model) -> bool:
    return model.has_biases or model.options.has_room_for_biases


def drop_absent_biases(program: Program[Fused], model: Model) -> Program[Fused]:
    if keeps_biases(model):
        return program
    changes = {}
    for operation in program:
        could_have_one = operation.feed is Feed.WEIGHTS or operation.scalar is Scalar.NORM
        if could_have_one and operation.bias is not None and operation.bias.index is Index.NONE:
            assert not operation.bias.rows().any(), "A pass has made a bias"
            changes[operation] = replace(operation, bias=None)
    return program.replacing(changes)
