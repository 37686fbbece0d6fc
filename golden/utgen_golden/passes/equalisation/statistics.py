"""Measures each K on samples. Much of a trained model's K is the same at every position, bias or no bias."""

import numpy as np

from utgen_golden.ir.interpreter import Interpreter
from utgen_golden.ir.operations import Operation, Score
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Numeric, Value
from utgen_golden.passes.equalisation.groups import Statistics
from utgen_golden.passes.equalisation.rotation import Rotation
from utgen_golden.passes.samples import Sample, without_logits

_POSITIONS = 768  # are enough for a mean and a deviation


def measure_keys(
    program: Program[Operation], samples: list[Sample], *, has_biases: bool
) -> dict[Value, Statistics]:
    """Before any rotation. A K that does not turn is left out if it has no bias to take its mean away."""
    keys = []
    for score in program:
        if isinstance(score, Score):
            [wide] = program.makers[score.cache].inputs
            if rotation := Rotation.before(program.makers[wide], program.makers, {}):
                keys.append(rotation.x)
            elif has_biases and not program.options.embeds:
                keys.append(wide)
    if not (keys and samples):
        return {}
    positions = sum(len(decoder_input.ids) for _, decoder_input in samples)
    interpreter = Interpreter(without_logits(program))
    sums: dict[Value, Numeric] = {key: np.zeros((3, key.size)) for key in keys}
    for operation, _ in interpreter.operations(samples[:: -(-positions // _POSITIONS)]):
        if operation.result in sums:
            rows = interpreter.rows(operation.result)
            sums[operation.result] += [(rows**power).sum(axis=0) for power in range(3)]
    return {key: _statistics(*found) for key, found in sums.items()}


def _statistics(count: Numeric, total: Numeric, squares: Numeric) -> Statistics:
    mean = total / count
    return Statistics(mean, np.sqrt(np.maximum(squares / count - mean**2, 0)))
