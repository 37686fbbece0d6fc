"""Adds the way from the logits to a token, which is the same for every model."""

from dataclasses import replace

from utgen_golden.ir.fused import Decision, Feed, Fused, Rounding, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.program import Program, Region
from utgen_golden.ir.values import Kind, Value
from utgen_golden.numbers import MANTISSA_FRACTION, PROBABILITY_FRACTION, TEMPERATURE_FRACTION, VECTOR_GUARD


def add_selection(program: Program[Fused]) -> Program[Fused]:
    logits = program.decoder.result

    def over(x: Value, label: str, kind: Kind, scalar: Scalar, shift: int = 0) -> Fused:
        result = Value(label, logits.size, kind)
        rounding = Rounding(VECTOR_GUARD + shift)
        return Fused(result, Feed.VECTOR, x, scalar=scalar, measured=x, rounding=rounding)

    def powers(x: Value, label: str = "powers") -> Fused:
        return replace(over(x, label, Kind.PROBABILITY, Scalar.MAXIMUM), function=Function.EXPONENTIAL)

    def distribution(of: Fused) -> Fused:
        divided = over(of.result, "distribution", Kind.PROBABILITY, Scalar.RECIPROCAL, -PROBABILITY_FRACTION)
        return replace(divided, decision=Decision.REPLY)

    tempered = over(
        logits, "tempered", Kind.LOGIT, Scalar.TEMPERATURE, TEMPERATURE_FRACTION - MANTISSA_FRACTION
    )
    plain = powers(logits)
    warm = powers(tempered.result)
    # The draw needs finer powers than are kept, so they are made again once their sum is known.
    draw = replace(powers(tempered.result, "draw"), decision=Decision.DRAW)
    greedy = (plain, distribution(plain))
    sampled = (tempered, warm, draw, distribution(warm))
    return replace(program, greedy=Region.of(greedy), sampled=Region.of(sampled))
