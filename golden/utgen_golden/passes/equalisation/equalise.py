"""Brings a float program to a canonical form, so that rounding cannot tell apart weights that float cannot.

Many sets of weights compute one function: a V may be a thousand times larger if its column of the output
projection is that much smaller. Eight bits would then lose one or the other. Only constants change here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from utgen_golden.ir.fused import Fused
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Value
from utgen_golden.passes.equalisation.factors import Factors
from utgen_golden.passes.equalisation.groups import Dataflow, Statistics
from utgen_golden.passes.equalisation.means import centre_writers
from utgen_golden.passes.equalisation.offsets import Offsets


@dataclass(frozen=True)
class Equalised:
    """A value of `program` is the original's, less its offset, times its factor.

    Scores and logits have also lost something that a softmax drops, and the stream may have lost what a
    layer norm drops. Neither is recorded.
    """

    program: Program[Operation]
    offsets: dict[Value, Constant]
    factors: dict[Value, Constant]

    def restate(self, rounded: Program[Fused], unfused: Program[Operation]) -> Program[Fused]:
        """With scales and zero points in the original's terms. `unfused` shows what each conversion is of."""

        def restated(operation: Fused) -> list[Fused]:
            value, rounding = operation.result, operation.rounding
            if rounding.scale is None:
                return [operation]
            if value not in self.program.makers and unfused.makers[value].inputs:
                value = unfused.makers[value].inputs[0]
            scale, zero_point = rounding.scale, rounding.zero_point
            if value in self.factors:
                factor = self.factors[value]()
                scale = scale / factor
                zero_point = None if zero_point is None else zero_point / factor
            if value in self.offsets:
                zero_point = self.offsets[value]() + (0 if zero_point is None else zero_point)
            return [replace(operation, rounding=replace(rounding, scale=scale, zero_point=zero_point))]

        return rounded.rewritten(restated)


def equalise(program: Program[Operation], measured: Mapping[Value, Statistics]) -> Equalised:
    offsets = Offsets(Dataflow(centre_writers(program), measured))
    factors = Factors(Dataflow(offsets.program, measured))
    return Equalised(factors.program, offsets.removed, factors.applied)
