"""What a looped model's integers lose at another number of steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from utgen.analysis.scoring import accuracy, first
from utgen.quality.overflow import finite_numbers
from utgen.quality.perplexity import divergences, read_passages, score_passages
from utgen.quality.probes import probes
from utgen_golden.formats.samples import read_answers
from utgen_golden.integer.model import IntegerModel
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike


class Measure(NamedTuple):
    name: str
    of: Callable[[IntegerModel], float]


def choose_measure(
    model: Model, pairs: PathLike | None, text: PathLike | None, ids: bool, limit: int | None
) -> Measure:
    """By the user's file, or else against the float model at its own depth."""
    if pairs is not None and text is not None:
        raise InputError("give --pairs or --text, and not both")
    if pairs is not None:
        answers = first(limit, read_answers(pairs, model, ids))

        def share_right(integer: IntegerModel) -> float:
            return accuracy(model, [reply.tokens for reply in integer.decode(list(answers))], answers)[0]

        return Measure("sequences right", share_right)
    if text is not None:
        passages = list(read_passages(text, model, ids, limit))
        return Measure("perplexity", lambda integer: score_passages(model, integer, passages).perplexity)

    _, given = probes(model)
    wanted = [model.forward(probe.source, probe.decoder_input).logits for probe in given]

    def divergence(integer: IntegerModel) -> float:
        with finite_numbers():
            found = [integer.forward(probe.source, probe.decoder_input).logits for probe in given]
        return float(np.concatenate(list(map(divergences, wanted, found))).mean())

    return Measure("divergence from float at its own depth", divergence)
