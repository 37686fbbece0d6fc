"""The float model's equations again, as integer operations. Each method has its twin in `float_model`.

Which operations there are depends on shapes and options alone, never on values, so that other weights can
be loaded into the same core.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from utgen_golden import numbers
from utgen_golden.calibration import Ranges
from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.weights import Array, Attention, Convolution, Layer, Linear, Norm, Stack, Transition
from utgen_golden.operations import Index, IntegerStack, Keys, Operation, Role, Scalar
from utgen_golden.reference.model import Model
from utgen_golden.scaling import LARGEST_ACTIVATION, LARGEST_SHIFT, LARGEST_WEIGHT, Scaler, Tensor, checked
from utgen_support.errors import InputError

HEADROOM = 4.0  # over the samples' range; 16 bits can afford it
CACHE_HEADROOM = 1.1  # 8 bits cannot
LOGIT_UNIT = float(np.log(2)) / (1 << numbers.LOGIT_FRACTION)
CONTEXT_FRACTION = 7  # bits that the mean of the Vs has below V's own


def quantize(model: Model, calibration: Sequence[Sequence[int]] | None = None) -> IntegerModel:
    """`calibration` holds sample inputs as ids; by default the model's own, or else seeded random ones."""
    _require_supported(model)
    if calibration is None:
        calibration = [model.parse(text) for text in model.calibration]
    ranges = Ranges(model, calibration)
    encoder = memory = None
    if model.encoder is not None:
        writer = _StackWriter(model, model.encoder, ranges)
        encoder, memory = writer.write(), writer.result
    writer = _StackWriter(model, model.decoder, ranges, memory)
    decoder = writer.write(model.output)
    return IntegerModel(
        options=model.options,
        width=model.width,
        source_vocabulary=len(model.source_symbols),
        vocabulary=len(model.target_symbols),
        encoder=encoder,
        memory=None if memory is None else memory.name,
        memory_unit=0.0 if memory is None else float(memory.unit),
        bridge=tuple(writer.bridge),
        decoder=decoder,
    )


def _require_supported(model: Model) -> None:
    options = model.options
    known = {"format", "heads", "norm_place", "coordinates", "norm", "norm_epsilon", "embedding_scale"}
    stacks = [stack for stack in (model.encoder, model.decoder) if stack]
    if (
        options.model_dump(exclude_none=True).keys() - known - {"encoder", "decoder", "halting"}
        or options.norm_place not in ("post", "pre")
        or options.decoder.start is None
        or isinstance(options.decoder.end, tuple)
        or (options.halting and options.halting.rule != "act")
        or any(stack.prelude or stack.coda or stack.step_norm or stack.coda_norm for stack in stacks)
        or any(len(stack.embedding) > 65_536 or model.width > 4096 for stack in stacks)
    ):
        raise InputError("this model has options or sizes that run only in floating point")


class _StackWriter:
    """Writes one stack's operations in order. The state, the sums and the norms' results share one unit."""

    def __init__(self, model: Model, stack: Stack, ranges: Ranges, memory: Tensor | None = None) -> None:
        self.options, self.width = model.options, model.width
        self.stack, self.ranges, self.memory = stack, ranges, memory
        self.scaler = Scaler(
            numbers.Moments(model.width, model.options.norm == "layer"), self.options.norm_epsilon
        )
        self.pre = self.options.norm_place == "pre"
        self.operations: list[Operation] = []
        self.bridge: list[Operation] = []  # the cross-attention's K and V

        stream = ("state", "input", "sum", "attention", "transition", "mixed", "output")
        largest = ranges.largest(stack.name, *stream)
        if stack.embedding_norm is None:
            largest = max(largest, self.largest_embedding())
        self.unit = self.norm_input_unit(largest)
        self.state = Tensor(f"{stack.name}.state", self.unit)
        self.result = Tensor(f"{stack.name}.mixed", self.unit) if stack.halting else self.state

    def write(self, output: Linear | None = None) -> IntegerStack:
        rule = self.options.halting
        self.embed()
        embed, self.operations = tuple(self.operations), []
        self.step()
        step, self.operations = tuple(self.operations), []
        self.output(output)
        evolves = rule is not None and rule.halted == "evolve"
        return IntegerStack(self.stack.name, embed, step, tuple(self.operations), evolves)

    def embed(self) -> None:
        stack, table = self.stack, self.scaler.table
        unit = self.unit if stack.embedding_norm is None else self.norm_input_unit(self.largest_embedding())
        position = None
        if self.options.coordinates == "embedding":
            assert stack.positions is not None
            position = self.add(
                table(f"{stack.name}.position", stack.positions, unit, index=Index.POSITION)
            ).name
        rows = stack.embedding * self.options.embedding_scale
        h = self.add(table(f"{stack.name}.embedding", rows, unit, index=Index.TOKEN, residual=position))
        if stack.embedding_norm is not None:
            self.normalize(f"{stack.name}.embedding_norm", h, stack.embedding_norm)
        self.keep_as_state()
        if self.options.halting is not None and self.options.halting.mix != "last":
            self.add(Operation(f"{stack.name}.cleared", self.result.name, self.width))

    def step(self) -> None:
        """`placed` is h + position. Where it can, the step's signal goes into biases and not into u.

        K and V then stop changing once a position halts. The signal would add the same to all of a query's
        scores, which the softmax drops, and the same to every V, which the output projection's bias adds.
        """
        stack, table = self.stack, self.scaler.table
        placed, signal = self.state, None
        if self.options.coordinates != "embedding":
            assert stack.positions is not None
            name = f"{stack.name}.placed"
            placed = self.add(
                table(name, stack.positions, self.unit, index=Index.POSITION, source=self.state.name)
            )
            signal = stack.steps
        u, pending = placed, signal
        if self.pre and signal is not None:  # A norm is not linear, so it has to see the sum.
            name = f"{stack.name}.stepped"
            u, pending = self.add(table(name, signal, self.unit, index=Index.STEP, source=placed.name)), None

        x, residual = u, self.state if self.options.coordinates == "attention" else u
        for index, layer in enumerate(stack.layers):
            x = residual = self.layer(f"{stack.name}.layers.{index}", layer, x, residual, pending)
            pending = None
        self.keep_as_state()
        if stack.halting is not None:
            self.halt(stack.halting, placed, signal)
            self.mix()

    def layer(self, name: str, layer: Layer, x: Tensor, residual: Tensor, signal: Array | None) -> Tensor:
        x = self.attend(f"{name}.self_attention", layer.self_attention, layer.norms[0], x, residual, signal)
        if layer.cross_attention is not None:
            x = self.attend(
                f"{name}.cross_attention", layer.cross_attention, layer.norms[1], x, x, cross=True
            )
        return self.transition(f"{name}.transition", layer.transition, layer.norms[-1], x)

    def attend(
        self,
        name: str,
        attention: Attention,
        norm: Norm,
        x: Tensor,
        residual: Tensor,
        signal: Array | None = None,
        *,
        cross: bool = False,
    ) -> Tensor:
        """`signal` is what each step adds to x, if it has not been added."""
        x = replace(x, norm=norm) if self.pre else x
        seen = self.memory if cross and self.memory else x
        key = self.cached(f"{name}.key", Role.KEY, attention.key, seen, signal)
        value = self.cached(f"{name}.value", Role.VALUE, attention.value, seen, signal)
        query, shift = self.query(f"{name}.query", attention.query, x, signal, key)
        self.add(query)
        (self.bridge if cross else self.operations).extend([key, value])

        assert value.unit is not None and value.origin is not None
        keys = Keys.PREFIX if self.stack.causal and not cross else Keys.SOURCE
        scores = Operation(f"{name}.scores", "scores", 0, Role.SCORES, self.options.heads, keys=keys)
        self.add(checked(replace(scores, source=query.target, cache=key.target, shift=shift)))
        powers = replace(scores, name=f"{name}.powers", target="attention_powers", role=Role.EXPONENTIAL)
        self.add(replace(powers, source=scores.target, scalar=Scalar.MAXIMUM))
        context = Operation(
            f"{name}.context",
            f"{name}.context",
            self.width,
            Role.CONTEXT,
            self.options.heads,
            source=powers.target,
            cache=value.target,
            keys=keys,
            scalar=Scalar.RECIPROCAL,
            shift=numbers.PRODUCT_GUARD - CONTEXT_FRACTION,
            unit=value.unit / (1 << CONTEXT_FRACTION),
            origin=value.origin,
        )
        bias = attention.output(value.origin)
        if signal is not None and self.options.coordinates == "state":
            bias = bias + signal
        index = Index.NONE if signal is None else Index.STEP
        return self.close(
            name, self.add(context), Linear(attention.output.weight, bias), residual, norm, index
        )

    def cached(self, name: str, role: Role, linear: Linear, x: Tensor, signal: Array | None) -> Operation:
        """K or V in 8 bits. Each channel is centred and has a unit of its own, the same at every step."""
        stepped = None if signal is None else signal @ linear.weight.T
        least, greatest = self.ranges.extremes(name, stepped)
        reach = (greatest - least) / 2 * CACHE_HEADROOM
        offset = self.scaler.folded_bias(x, linear.weight, linear.bias) - (greatest + least) / 2
        floor = max(reach.max() / 4, self.scaler.least_range(x, linear.weight))
        unit = np.maximum(np.maximum(reach, floor), np.abs(offset) / 16) / LARGEST_WEIGHT
        # A centre that leaves a whole number as the bias adds no error.
        centre = self.scaler.folded_bias(x, linear.weight, linear.bias) - np.round(offset / unit) * unit
        origin = np.atleast_2d(centre if stepped is None else centre + stepped)
        return self.scaler.product(
            name,
            x,
            linear.weight,
            linear.bias - centre,
            unit,
            role=role,
            heads=self.options.heads,
            origin=origin,
        )

    def query(
        self, name: str, linear: Linear, x: Tensor, signal: Array | None, key: Operation
    ) -> tuple[Operation, int]:
        """Q in units that leave only a shift between its products with K and the scores, and that shift."""
        assert key.unit is not None
        to_scores = key.unit / np.sqrt(self.width // self.options.heads) / LOGIT_UNIT
        reach = np.maximum(self.ranges.magnitudes(name), self.scaler.least_range(x, linear.weight))
        fraction = int(np.floor(np.log2(LARGEST_ACTIVATION / (HEADROOM * (reach * to_scores).max()))))
        fraction = min(fraction, LARGEST_SHIFT)
        unit = 2.0**-fraction / to_scores
        query = self.project(name, linear, x, signal, unit, role=Role.QUERY, heads=self.options.heads)
        return query, fraction + numbers.PRODUCT_GUARD

    def transition(self, name: str, transition: Transition, norm: Norm, x: Tensor) -> Tensor:
        residual = x
        if self.pre and transition.depthwise1 is None:
            x = replace(x, norm=norm)
        elif self.pre:  # The padding is zero after the norm, so the norm cannot be folded.
            x = self.normalize(f"{name}.input", x, norm)
        if transition.depthwise1 is not None:
            x = self.convolve(f"{name}.depthwise1", transition.depthwise1, x)
        unit = self.unit_for(f"{name}.hidden", x, transition.linear1)
        x = self.add(self.project(f"{name}.hidden", transition.linear1, x, None, unit, relu=True))
        if transition.depthwise2 is not None:
            x = self.convolve(f"{name}.depthwise2", transition.depthwise2, x)
        return self.close(name, x, transition.linear2, residual, norm)

    def convolve(self, name: str, convolution: Convolution, x: Tensor) -> Tensor:
        """A pass for each tap, adding to the one before."""
        taps = convolution.weight.shape[1]
        left = taps - 1 if self.stack.causal else taps // 2
        unit = self.unit_for(name, x, Linear(convolution.weight, convolution.bias))
        first = self.scaler.multiply(f"{name}.tap0", x, convolution.weight[:, 0], convolution.bias, unit)
        self.add(replace(first, target=name, tap=-left))
        for tap in range(1, taps):
            later = self.scaler.multiply(
                f"{name}.tap{tap}", x, convolution.weight[:, tap], convolution.bias, unit
            )
            self.add(replace(later, target=name, tap=tap - left, bias=None, residual=name))
        self.operations[-1] = replace(self.operations[-1], name=name)
        return Tensor(name, unit)

    def close(
        self, name: str, x: Tensor, linear: Linear, residual: Tensor, norm: Norm, index: Index = Index.NONE
    ) -> Tensor:
        """A sublayer's last projection, its residual and, under post-norm, its norm."""
        product = self.scaler.product(
            name if self.pre else f"{name}.sum",
            x,
            linear.weight,
            linear.bias,
            self.unit,
            index=index,
            residual=residual.name,
        )
        total = self.add(product)
        return total if self.pre else self.normalize(name, total, norm)

    def normalize(self, name: str, x: Tensor, norm: Norm) -> Tensor:
        return self.add(self.scaler.normalize(name, x, norm, self.unit))

    def halt(self, linear: Linear, placed: Tensor, signal: Array | None) -> None:
        """The halting unit reads the state before the step, so it comes just before that is overwritten."""
        name = f"{self.stack.name}.halting_logit"
        self.operations.insert(-1, self.project(name, linear, placed, signal, LOGIT_UNIT, role=Role.HALTING))

    def mix(self) -> None:
        assert self.options.halting is not None
        y, rule = self.result.name, self.options.halting.mix
        last = Operation(y, y, self.width, source=self.state.name, unit=np.full(self.width, self.unit))
        gated = replace(last, scalar=Scalar.GATE, residual=y)
        if rule == "blend":  # (y - g y) + g new stays in range, where new - y might not.
            minus_one = np.full(self.width, -numbers.UNIT_SCALE)
            self.add(replace(gated, name=f"{self.stack.name}.faded", source=y, scale=minus_one))
        self.add(last if rule == "last" else gated)

    def output(self, linear: Linear | None) -> None:
        if linear is not None:
            y = replace(self.result, norm=self.stack.norm)
            self.add(self.project("logits", linear, y, None, LOGIT_UNIT, role=Role.LOGITS))
        elif self.stack.norm is not None:
            self.result = self.normalize(f"{self.stack.name}.output", self.result, self.stack.norm)

    def project(
        self, name: str, linear: Linear, x: Tensor, signal: Array | None, unit: Array | float, **options: Any
    ) -> Operation:
        """`linear(x + signal)`, with a bias for each step in the signal's place."""
        bias, index = (linear.bias, Index.NONE) if signal is None else (linear(signal), Index.STEP)
        return self.scaler.product(name, x, linear.weight, bias, unit, index=index, **options)

    def add(self, operation: Operation) -> Tensor:
        self.operations.append(operation)
        unit = self.unit if operation.unit is None else operation.unit
        return Tensor(operation.target, unit if operation.heads > 1 or np.ptp(unit) else float(np.max(unit)))

    def keep_as_state(self) -> None:
        self.operations[-1] = replace(self.operations[-1], target=self.state.name)

    def unit_for(self, name: str, x: Tensor, linear: Linear) -> float:
        largest = max(self.ranges.magnitudes(name).max(), np.abs(linear.bias).max())
        return float(HEADROOM * max(largest, self.scaler.least_range(x, linear.weight)) / LARGEST_ACTIVATION)

    def norm_input_unit(self, largest: float) -> float:
        return max(HEADROOM * largest / LARGEST_ACTIVATION, self.scaler.finest_unit)

    def largest_embedding(self) -> float:
        position = self.stack.positions if self.options.coordinates == "embedding" else 0
        assert position is not None
        return float(
            np.abs(self.stack.embedding).max() * self.options.embedding_scale + np.abs(position).max()
        )
