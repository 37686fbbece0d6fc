"""Adds the way from the logits to a token, which is the same for every model."""

from dataclasses import replace

import numpy as np

from utgen_golden.ir.fused import Decision, Feed, Fused, Rounding, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.program import Program, Region
from utgen_golden.ir.values import Constant, Kind, Table, Value
from utgen_golden.model.bans import ban_bits
from utgen_golden.numbers import (
    MANTISSA_FRACTION,
    PENALTY_FRACTION,
    PROBABILITY_FRACTION,
    SCALE_FRACTION,
    TEMPERATURE_FRACTION,
    VECTOR_GUARD,
)
from utgen_golden.passes.level import LEVEL


def add_selection(program: Program[Fused]) -> Program[Fused]:
    logits = program.decoder.result

    def over(x: Value, label: str, kind: Kind, scalar: Scalar, shift: int = 0) -> Fused:
        result = Value(label, logits.size, kind)
        rounding = Rounding(VECTOR_GUARD + shift)
        return Fused(result, Feed.VECTOR, x, scalar=scalar, measured=x, rounding=rounding)

    def powers(x: Value, scalar: Scalar, label: str = "powers") -> Fused:
        return replace(over(x, label, Kind.PROBABILITY, scalar), function=Function.EXPONENTIAL)

    def distribution(of: Fused) -> Fused:
        divided = over(of.result, "distribution", Kind.PROBABILITY, Scalar.RECIPROCAL, -PROBABILITY_FRACTION)
        return replace(divided, decision=Decision.REPLY)

    # The level is of use only to the penalty, so it leaves the way that every token takes.
    levels = [operation for operation in program.decoder.output if operation.label == LEVEL]
    output = program.decoder.output.rewritten(lambda operation: [] if operation in levels else [operation])
    penalised = replace(
        over(logits, "penalised", Kind.LOGIT, Scalar.PENALTY, PENALTY_FRACTION - SCALE_FRACTION),
        measured=levels[0].result if levels else None,
        gains=_bans(program),
        decision=Decision.BEST,
    )
    counted = replace(over(penalised.result, "top_k", Kind.LOGIT, Scalar.CUTOFF), decision=Decision.TOP_K)
    tempered = over(
        penalised.result, "tempered", Kind.LOGIT, Scalar.TEMPERATURE, TEMPERATURE_FRACTION - MANTISSA_FRACTION
    )
    weighed = replace(powers(tempered.result, Scalar.CUTOFF, "top_p"), decision=Decision.TOP_P)
    warm = powers(tempered.result, Scalar.CUTOFF)
    # The draw needs finer powers than are kept, so they are made again once their sum is known.
    draw = replace(powers(tempered.result, Scalar.CUTOFF, "draw"), decision=Decision.DRAW)
    plain = powers(logits, Scalar.MAXIMUM)
    return replace(
        program,
        decoder=replace(program.decoder, output=output),
        greedy=Region.of((plain, distribution(plain))),
        sampled=Region.of((*levels, penalised, counted, tempered, weighed, warm, draw, distribution(warm))),
    )


def borrow_selection(program: Program[Fused], other: Program[Fused]) -> Program[Fused]:
    """With the way that the `other` samples, for a core that has no other."""

    def own(value: Value | None) -> Value | None:
        return program.decoder.result if value is other.decoder.result else value

    def borrowed(operation: Fused) -> list[Fused]:
        return [replace(operation, source=own(operation.source), measured=own(operation.measured))]

    return replace(program, sampled=other.sampled.rewritten(borrowed))


def _bans(program: Program[Fused]) -> Table | None:
    rules = program.options.checkpoint
    if rules is None or not rules.has_bans:
        return None
    return Table(Constant.of(ban_bits(rules, program.decoder.result.size).astype(np.int16)[None]))
