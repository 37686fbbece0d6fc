"""Format 1's operations as today's fused ones, with the same integers and the same labels."""

from collections.abc import Sequence
from itertools import groupby

from utgen.store.format1.records import Network, Operation, Stack
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Decision, Feed, Fused, Rounding, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.program import Block, Program, Region, Side
from utgen_golden.ir.values import Constant, Index, Keys, Kind, Table, Value
from utgen_golden.model.options import Options
from utgen_golden.numbers import STATIC

# These three are by role.
_FEEDS = {"SCORES": Feed.KEYS, "CONTEXT": Feed.VALUES}
_DECISIONS = {"HALTING": Decision.HALT, "LOGITS": Decision.BEST, "DISTRIBUTION": Decision.REPLY}
_KINDS = {
    **dict.fromkeys(("KEY", "VALUE"), Kind.CACHED),
    **dict.fromkeys(("SCORES", "HALTING", "LOGITS", "TEMPERED"), Kind.LOGIT),
    **dict.fromkeys(("EXPONENTIAL", "DISTRIBUTION"), Kind.PROBABILITY),
}


def translate(network: Network) -> IntegerModel:
    """Nothing in `sampled` decides on a draw, so the integer model takes the sampler of format 1."""
    translator = _Translator(network)
    encoder = translator.side(network.encoder) if network.encoder else None
    decoder = translator.side(network.decoder)
    results = {operation.label: operation.result for operation in decoder}
    shown = tuple(map(results.get, network.shown))
    greedy, sampled = (translator.region(network.softmax(tempered=each)) for each in (False, True))
    sizes = network.width, network.source_vocabulary
    return IntegerModel(Program(translator.options, *sizes, encoder, decoder, shown, greedy, sampled), STATIC)


class _Translator:
    def __init__(self, network: Network) -> None:
        self.network, self.options = network, Options.parse(network.options)
        self.values: dict[str | None, Value] = {}  # what each name stands for by now

    def side(self, stack: Stack) -> Side[Fused]:
        causal, limits = stack is self.network.decoder, self.options.of(stack.name)
        state, mixed = (
            Value(f"{stack.name}.{name}", self.network.width, Kind.STREAM, variable=True)
            for name in ("state", "mixed")
        )
        self.values |= {state.label: state, mixed.label: mixed}
        self.units = {each.target: each.unit for each in stack.step}
        before, step = self.region(stack.embed), self.region(stack.step)
        after = self.region(() if causal else stack.output)
        output = self.region(stack.output if causal else self.network.bridge)
        held = () if not stack.tail else (mixed,) if stack.evolves else (mixed, state)
        result = self.values["logits" if causal else self.network.memory]
        in_tail = {operation.name for operation in stack.tail}
        tail = step.rewritten(lambda each: [each] * (each.label in in_tail))
        repeat = tail.rewritten(
            lambda each: (
                [Fused(each.result, Feed.VECTOR, each.result)] * (each.is_cached and stack.tail_settles)
            )
        )
        sizes = limits.max_length, limits.max_steps
        return Side(stack.name, causal, *sizes, before, step, after, output, held, result, tail, repeat)

    def region(self, operations: Sequence[Operation]) -> Region[Fused]:
        """The halting unit's product stands just before the last layer's end, and so goes with that layer."""
        layers: dict[Operation, str] = {}
        layer = ""
        for operation in operations:
            if operation.role != "HALTING":
                layer = operation.name.partition(".layers.")[2].partition(".")[0]
            layers[operation] = layer
        blocks = groupby(operations, layers.get)
        return Region(tuple(Block(tuple(map(self.fused, block)), bool(layer)) for layer, block in blocks))

    def fused(self, old: Operation) -> Fused:
        source, residual, cache, target = map(
            self.values.get, (old.source, old.residual, old.cache, old.target)
        )
        keys = Keys.NONE if old.size else Keys[old.keys]
        result = Value(old.name, old.size, _KINDS.get(old.role, Kind.OWN), old.heads, keys)
        variable = target if target and target.variable else None
        self.values[old.target] = variable or result
        plain_feed = Feed.WEIGHTS if old.is_product else Feed.VECTOR if source else Feed.NOTHING
        plain_function = Function.RELU if old.relu else Function.NONE
        return Fused(
            result,
            _FEEDS.get(old.role, plain_feed),
            source,
            old.tap,
            weight=None if old.weight is None else Constant.of(old.weight),
            cache=cache,
            scalar=Scalar.STEP_WEIGHT if old.scalar == "GATE" else Scalar[old.scalar],
            measured=None if old.scalar in ("ONE", "GATE") else source,
            scale=None if old.scale is None else Table(Constant.of(old.scale[None])),
            bias=None if old.bias is None else Table(Constant.of(old.bias), Index[old.bias_index]),
            residual=residual,
            function=Function.EXPONENTIAL if old.role == "EXPONENTIAL" else plain_function,
            decision=_DECISIONS.get(old.role, Decision.NONE),
            variable=variable,
            rounding=self.rounding(old),
        )

    def rounding(self, old: Operation) -> Rounding:
        """An origin for each step has no twin today, so such a result stands for nothing that can be told."""
        if old.origin is not None and len(old.origin) > 1:
            return Rounding(old.shift, old.epsilon)
        unit = self.units.get(old.target) if old.unit is None else old.unit  # Clearing had none of its own.
        return Rounding(old.shift, old.epsilon, unit, None if old.origin is None else old.origin[0])
