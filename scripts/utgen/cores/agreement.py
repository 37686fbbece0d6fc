"""The check of an integer model against the float model, and the choice of numbers that rests on it."""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.resources import files
from itertools import islice

from utgen.cores.fidelity import Fidelity
from utgen.cores.perplexity import Passage, score_passages
from utgen_golden.integer.machine import Record
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.values import Kind
from utgen_golden.numbers import WEIGHT_BITS
from utgen_golden.passes.calibration import LONGEST, teacher_forced
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs
from utgen_support.errors import InputError

STATIC_DIVERGENCE = 0.005  # nats; up to this, `auto` takes static numbers
MOST_DIVERGENCE, LEAST_AGREEMENT = 0.02, 0.8  # past either, a core drifts
_CHANCE_MISSES = 3  # Among few positions, so many near ties may fall the other way.

_MOST_POSITIONS, _LEAST_POSITIONS = 512, 32
_MOST_PRODUCTS = 5e10  # so that a large model gets fewer positions
_MOST_SAMPLES, _MADE_INPUTS = 24, 8
_TRACED_POSITIONS = 64  # Every float tensor of these is kept at once.


@dataclass(frozen=True)
class Check:
    """`agreement` and `divergence` are as in `evaluate --text`. `drift` is the warning, if they are poor."""

    agreement: float
    divergence: float
    checked_on: str
    drift: str | None


def as_request(model: Model, sentence: str) -> str:
    """T5 is trained to be told its task first."""
    is_t5 = model.published and model.options.positions == "relative"
    return f"translate English to German: {sentence}" if is_t5 else sentence


def warn_of(drift: str | None) -> None:
    if drift:
        warnings.warn(drift, stacklevel=1)


class Judge:
    """Holds integer models against one float model, on the same few hundred positions."""

    def __init__(self, model: Model, weight_bits: int = WEIGHT_BITS) -> None:
        self.model = model
        self._quantize = partial(quantize, model, weight_bits=weight_bits)
        self._checks: dict[IntegerModel, Check] = {}
        self._crowded: set[IntegerModel] = set()

    def choose(self) -> IntegerModel:
        """Static numbers if they agree with float, since they cost less."""
        try:
            static = self._quantize()
        except InputError:
            return self._quantize(numbers="dynamic")
        check = self.check(static)
        agrees = check.divergence <= STATIC_DIVERGENCE and not check.drift and static not in self._crowded
        return static if agrees else self._quantize(numbers="dynamic")

    def check(self, integer: IntegerModel) -> Check:
        if integer not in self._checks:
            self._checks[integer] = self._check(integer)
        return self._checks[integer]

    def _check(self, integer: IntegerModel) -> Check:
        source, passages = self._inputs
        score = score_passages(self.model, integer, passages, partial(self._note_crowding, integer))
        checked_on, drift = f"{score.tokens:,} positions of {source}", None
        misses = round((1 - score.agreement) * score.tokens)
        disagrees = score.agreement < LEAST_AGREEMENT and misses > _CHANCE_MISSES
        if disagrees or score.divergence > MOST_DIVERGENCE:
            weights = " and four-bit weights" * integer.formats.has_codes
            drift = (
                f"THE CORE DOES NOT FOLLOW THE FLOAT MODEL. With {integer.formats.name} numbers{weights}, "
                f"on {checked_on}, {score.agreement:.1%} of its top tokens are float's, and it diverges by "
                f"{score.divergence:.3g} nats. {self._first_drift(integer)} {self._cure(integer)}"
            )
        # Rounded, so that a core's files do not depend on the order of a machine's float sums.
        return Check(round(score.agreement, 4), round(max(score.divergence, 0.0), 6), checked_on, drift)

    def _note_crowding(self, integer: IntegerModel, record: Record) -> None:
        """A score or a logit near the top of its format does no harm here, but may on the next input."""
        result, near = record.operation.result, 3 << integer.formats.activation_bits - 3
        is_halting = result.size == 1  # That logit is certain long before.
        if result.kind is Kind.LOGIT and not is_halting and record.values.max() >= near:
            self._crowded.add(integer)

    def _first_drift(self, integer: IntegerModel) -> str:
        fidelity = Fidelity(self.model, integer)
        for source, decoder_input, _ in self._inputs[1][:_MADE_INPUTS]:
            fidelity.compare_forward(source[:_TRACED_POSITIONS], decoder_input[:_TRACED_POSITIONS])
        return fidelity.first_drift()

    def _cure(self, integer: IntegerModel) -> str:
        if integer.formats.has_codes:
            return (
                "Four bits cost some accuracy. See how much with `utgen evaluate`, or give --weight-bits 8."
            )
        if integer.formats.dynamic:
            return (
                "The model is too sensitive to 8-bit weights. See what that costs with `utgen evaluate`, or "
                "train it with weight decay."
            )
        samples = "" if self.model.calibration else ", or give real inputs with --calibration"
        return f"Generate the core with --numbers dynamic{samples}."

    @cached_property
    def _inputs(self) -> tuple[str, list[Passage]]:
        """What the passages are, in words, and the passages."""
        model = self.model
        affordable = int(_MOST_PRODUCTS / (model.parameters * model.decoder.max_steps))
        positions = min(max(affordable, _LEAST_POSITIONS), _MOST_POSITIONS)
        longest = min(positions, LONGEST)
        if model.calibration:
            source, inputs = "the model's samples", [model.parse(text) for text in model.calibration]
        elif model.tokenizer is not None:
            source, text = "bundled text", files(__package__).joinpath("ordinary_text.txt").read_text("utf-8")
            if model.encoder is None:
                ids = model.decoder_input(model.source_symbols.parse(" ".join(text.split()), False))
                return source, _windows(ids[:positions], model.decoder.max_length)
            room = model.encoder.max_length
            inputs = [
                model.source_symbols.parse(as_request(model, line), False)[:room]
                for line in text.splitlines()
            ]
        else:
            source, inputs = "random inputs", random_inputs(model, _MADE_INPUTS, seed=1)
            longest //= _MADE_INPUTS
        # Another seed than calibration's, so that of many samples these are mostly others.
        sequences = teacher_forced(model, [ids[:longest] for ids in inputs], positions, seed=1)
        return source, [_passage(*sequence) for sequence in islice(sequences, _MOST_SAMPLES)]


def _windows(ids: list[int], context: int) -> list[Passage]:
    return [_passage([], ids[first : first + context]) for first in range(0, len(ids), context)]


def _passage(source: list[int], decoder_input: list[int]) -> Passage:
    """No perplexity is wanted, so any targets will do."""
    return Passage(source, decoder_input, decoder_input)
