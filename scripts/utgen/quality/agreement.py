"""The check of an integer model against the float model, and the choice of numbers that rests on it."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from utgen.quality.ablation import Ablation
from utgen.quality.diagnosis import dynamic_cause, first_drift
from utgen.quality.perplexity import divergences
from utgen.quality.probes import RUN, Probe, probes
from utgen_golden.integer.machine import Record
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.values import Kind, Numeric
from utgen_golden.numbers import WEIGHT_BITS, Numbers
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError
from utgen_golden.support.progress import track

STATIC_DIVERGENCE = 0.005  # nats; up to this, `auto` takes static numbers
MOST_DIVERGENCE, LEAST_AGREEMENT = 0.02, 0.8  # past either, a core drifts
MOST_FOR_A_KIND = 0.05  # So it does if one kind of input diverges by this, which the others would hide.
LEAST_COSINE = 0.99  # Below this, an embedder does.
_CHANCE_MISSES = 3  # Among few positions, so many near ties may fall the other way.
_DIAGNOSED_PROBES = 4


@dataclass(frozen=True)
class Check:
    """`agreement` and `divergence` are as in `evaluate --text`. If the integers drift, `drift` says why.

    An embedder has neither, but the least `cosine` of a vector with the float model's.
    """

    agreement: float | None
    divergence: float | None
    checked_on: str
    drift: str | None
    cosine: float | None = None

    @property
    def is_far(self) -> bool:
        return (self.divergence or 0) > MOST_DIVERGENCE or (self.cosine or 1) < LEAST_COSINE

    @property
    def nearness(self) -> str:
        if self.cosine is not None:
            return f"the least cosine with float is {self.cosine:.4f}"
        return f"{self.agreement:.1%} of the top tokens are float's"


def cosines(wanted: ArrayLike, found: ArrayLike) -> Numeric:
    """For each row."""
    lengths = np.linalg.norm(wanted, axis=1) * np.linalg.norm(found, axis=1)
    return np.asarray(np.multiply(wanted, found).sum(axis=1) / np.where(lengths, lengths, 1))


def warn_of(drift: str | None) -> None:
    if drift:
        warnings.warn(drift, stacklevel=1)


class _Comparison:
    """Two models' logits on the same probes."""

    def __init__(self, probes: list[Probe], wanted: Iterable[Numeric], found: Iterable[Numeric]) -> None:
        self.probes = probes
        self.by_probe: list[Numeric] = []
        tops: list[tuple[int, int]] = []
        for probe, floats, integers in zip(probes, wanted, found, strict=True):
            self.by_probe.append(divergences(floats, integers))
            pairs = zip(floats.argmax(axis=1), integers.argmax(axis=1), strict=True)
            tops += set(pairs) if probe.kind == RUN else pairs  # Else one near tie counts at each position.
        self.positions = sum(map(len, self.by_probe))
        self.misses = sum(int(right != chosen) for right, chosen in tops)
        self.agreement = 1 - self.misses / len(tops)
        self.divergence = max(float(np.concatenate(self.by_probe).mean()), 0)

    @cached_property
    def worst_kind(self) -> tuple[float, str]:
        by_kind: dict[str, list[float]] = {}
        for probe, found in zip(self.probes, self.by_probe, strict=True):
            by_kind.setdefault(probe.kind, []).extend(found)
        return max((float(np.mean(found)), kind) for kind, found in by_kind.items())

    @property
    def worst_probes(self) -> list[Probe]:
        order = np.argsort([-found.mean() for found in self.by_probe])
        return [self.probes[place] for place in order[:_DIAGNOSED_PROBES]]

    @property
    def drifts(self) -> bool:
        disagrees = self.agreement < LEAST_AGREEMENT and self.misses > _CHANCE_MISSES
        return disagrees or self.divergence > MOST_DIVERGENCE or self.worst_kind[0] > MOST_FOR_A_KIND


class Judge:
    """Holds integer models against one float model, on the same few hundred positions."""

    def __init__(self, model: Model, weight_bits: int = WEIGHT_BITS) -> None:
        self.model = model
        self._weight_bits = weight_bits
        self.quantize = cache(self._quantize)
        self._compare = cache(self._comparisons)
        self._crowded: set[IntegerModel] = set()

    def choose(self) -> IntegerModel:
        """Static numbers if they agree with float, since they cost less."""
        try:
            static = self.quantize("static")
        except InputError:
            return self.quantize("dynamic")
        found, _ = self._compare(static)
        agrees = found.divergence <= STATIC_DIVERGENCE and not found.drifts and static not in self._crowded
        return static if agrees else self.quantize("dynamic")

    def check(self, integer: IntegerModel) -> Check:
        if self.model.options.embeds:
            return self._check_vectors(integer)
        found, judged = self._compare(integer)
        noun = "inputs" if self.model.options.pooling else "positions"
        checked_on = f"{found.positions:,} {noun} of {self._probes[0]}"
        drift = self._drift(integer, judged, checked_on) if judged.drifts else None
        # Rounded, so that a core's files do not depend on the order of a machine's float sums.
        return Check(round(found.agreement, 4), round(found.divergence, 6), checked_on, drift)

    def _check_vectors(self, integer: IntegerModel) -> Check:
        origin, given = self._probes
        floats, found = (
            np.array([each.forward(probe.source, probe.decoder_input).vector for probe in given])
            for each in (self.model, integer)
        )
        judged = cosines(
            Ablation(self.model, integer).logits(given) if integer.formats.has_codes else floats, found
        )
        checked_on, drift = f"{len(given):,} inputs of {origin}", None
        if judged.min() < LEAST_COSINE:
            drift = (
                f"THE CORE DOES NOT FOLLOW THE FLOAT MODEL. On {checked_on}, a vector's cosine with float's "
                f"falls to {judged.min():.3f}. {first_drift(self.model, integer, [given[judged.argmin()]])}"
            )
        return Check(None, None, checked_on, drift, round(float(cosines(floats, found).min()), 6))

    def _quantize(self, numbers: Numbers) -> IntegerModel:
        return quantize(self.model, numbers=numbers, weight_bits=self._weight_bits)

    @cached_property
    def _probes(self) -> tuple[str, list[Probe]]:
        return probes(self.model)

    def _comparisons(self, integer: IntegerModel) -> tuple[_Comparison, _Comparison]:
        """With the float model, and with what drift is judged against, whose weights may be codes."""
        _, given = self._probes
        floats = (self.model.forward(probe.source, probe.decoder_input).logits for probe in given)
        if not integer.formats.has_codes:
            found = _Comparison(given, floats, self._logits(integer))
            return found, found
        integers = [*self._logits(integer)]
        starts = accumulate(len(probe.decoder_input) for probe in given)
        rounded = np.split(Ablation(self.model, integer).logits(given), [*starts][:-1])
        return _Comparison(given, floats, integers), _Comparison(given, rounded, integers)

    def _logits(self, integer: IntegerModel) -> Iterator[Numeric]:
        observe = partial(self._note_crowding, integer)
        for probe in track(self._probes[1], "Checking against float"):
            yield integer.forward(probe.source, probe.decoder_input, observe=observe).logits

    def _note_crowding(self, integer: IntegerModel, record: Record) -> None:
        """A score or a logit near the top of its format does no harm here, but may on the next input."""
        result = record.operation.result
        near = 3 << integer.formats.activation_bits - 3
        is_halting = result.size == 1  # That logit is certain long before.
        if result.kind is Kind.LOGIT and not is_halting and record.values.max() >= near:
            self._crowded.add(integer)

    def _drift(self, integer: IntegerModel, judged: _Comparison, checked_on: str) -> str:
        bits = integer.formats.weight_bits
        rounded = f", against that model with its weights in {bits} bits" if integer.formats.has_codes else ""
        worst, kind = judged.worst_kind
        by_kind = f", and by {worst:.3g} on {kind}" if worst > 1.5 * judged.divergence else ""
        return (
            f"THE CORE DOES NOT FOLLOW THE FLOAT MODEL. With {integer.formats.name} numbers{rounded}, "
            f"on {checked_on}, {judged.agreement:.1%} of its top tokens are float's, and it diverges by "
            f"{judged.divergence:.3g} nats{by_kind}. {self._cause(integer, judged.worst_probes)}"
        )

    def _cause(self, integer: IntegerModel, worst: list[Probe]) -> str:
        if integer.formats.dynamic:
            return dynamic_cause(self.model, integer, worst)
        _, judged = self._compare(dynamic := self.quantize("dynamic"))
        if judged.drifts:
            return f"Dynamic numbers drift too. {self._cause(dynamic, judged.worst_probes)}"
        samples = "" if self.model.calibration else ", or give real inputs with --calibration"
        return f"{first_drift(self.model, integer, worst)} Give --numbers dynamic, which follow it{samples}."
