"""Leaves out the zeros that stand in for biases, where a published model has none.

With external memory they would be nearly 1% of all that is read. Other models keep theirs, so that a core
can take weights that have biases.
"""

from dataclasses import replace

from utgen_golden.ir.fused import Feed, Fused, Scalar
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Index
from utgen_golden.reference.model import Model


def drop_absent_biases(program: Program[Fused], model: Model) -> Program[Fused]:
    if not model.published or model.has_biases:
        return program
    absent = [each for each in program if each.feed is Feed.WEIGHTS or each.scalar is Scalar.NORM]
    absent = [each for each in absent if each.bias is not None and each.bias.index is Index.NONE]
    assert not any(each.bias and each.bias.rows().any() for each in absent), "A pass has made a bias"
    return program.replacing({each: replace(each, bias=None) for each in absent})
