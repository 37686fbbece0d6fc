"""The float model with some of the integer model's roundings and no others, which shows what each costs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from utgen.quality.probes import Probe
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Feed, Fused, Rounding, Scalar
from utgen_golden.ir.interpreter import Interpreter, Tokens
from utgen_golden.ir.operations import Operation, Product
from utgen_golden.ir.values import Constant, Numeric, Value
from utgen_golden.numbers import SCALE_FRACTION
from utgen_golden.passes.pipeline import Pipeline
from utgen_golden.passes.scales import LARGEST_WEIGHT
from utgen_golden.reference.model import Model
from utgen_golden.support.progress import track


class Ablation:
    """A rounding goes by the label of the operation that has the matrix, or that makes the K or V.

    `chosen` has the matrices for which the user chose fewer bits, and `others` the rest. Norms that are
    folded into matrices are not followed, so this is not for static numbers with 8-bit weights.
    """

    def __init__(self, model: Model, integer: IntegerModel) -> None:
        self._formats = integer.formats
        pipeline = Pipeline(integer.formats)
        self._program = pipeline.prepare(model)
        self._labels = {
            fused.weight: fused.label for fused in pipeline.fuse(self._program) if fused.feed is Feed.WEIGHTS
        }
        self.operations: dict[str, Fused] = {}
        self._sources: dict[str, Rounding] = {}
        latest: dict[Value | None, Rounding] = {}
        for operation in integer.program:
            if operation.feed is Feed.WEIGHTS or operation.scalar is Scalar.PEAK:
                self.operations[operation.label] = operation
                self._sources[operation.label] = latest[operation.source]
            latest[operation.target] = operation.rounding
        self.chosen = [label for label, found in self.operations.items() if found.is_coded(self._formats)]
        self.others = [label for label in self.operations if label not in self.chosen]

    def logits(self, probes: Sequence[Probe], rounded: Collection[str] = ()) -> Numeric:
        """At every position of the probes, with the `chosen` roundings and these. Of an embedder: vectors."""
        labels = {*self.chosen, *rounded}
        program = self._program.rewritten(lambda operation: [self._with_matrix(operation, labels)])
        interpreter = Interpreter(program)
        sequences = [(Tokens.of(probe.source), Tokens.of(probe.decoder_input)) for probe in probes]
        for operation, _ in track(interpreter.operations(sequences), "Checking against float"):
            value = operation.result
            if value.label in labels and self.operations[value.label].scalar is Scalar.PEAK:
                interpreter.overrule(
                    value, _cached(interpreter.rows(value), value, self._sources[value.label])
                )
        return interpreter.rows((program.options.embeds and program.shown[-1]) or program.decoder.result)

    def _with_matrix(self, operation: Operation, labels: set[str]) -> Operation:
        if not isinstance(operation, Product) or (label := self._labels.get(operation.weight)) not in labels:
            return operation
        weight = Constant(operation.weight.shape, lambda: self._real_matrix(label))
        if (zero_point := self._sources[label].zero_point) is None or not zero_point.any():
            return replace(operation, weight=weight)
        # Equalisation took this part of the input out, and so it met the matrix before rounding.
        bias = operation.bias.map(lambda rows: rows + (operation.weight() - weight()) @ zero_point)
        return replace(operation, weight=weight, bias=bias)

    def _real_matrix(self, label: str) -> Numeric:
        product = self.operations[label]
        source = self._sources[label]
        formats = self._formats
        assert product.weight and product.gains and product.rounding.scale is not None
        exponent = product.rounding.shift - formats.product_guard + SCALE_FRACTION + formats.spare_bits
        steps = product.gains.rows()[0] * product.rounding.scale * 2.0**-exponent
        return np.asarray(product.weight() * steps[:, None] / source.scale)


def _cached(rows: Numeric, value: Value, source: Rounding) -> Numeric:
    """A K or V in 8 bits, under a scale for each position and head."""
    assert source.scale is not None
    zero_point = 0 if source.zero_point is None else source.zero_point
    heads = ((rows - zero_point) / source.scale).reshape(len(rows), value.heads, -1)
    steps = np.abs(heads).max(axis=-1, keepdims=True).clip(min=1) / LARGEST_WEIGHT
    return source.dequantize((np.rint(heads / steps) * steps).reshape(rows.shape))
