"""The penalty, the bans and the cuts, as the operations between the logits and a token meet them."""

import numpy as np

from utgen_golden import numbers
from utgen_golden.ir.fused import Decision, Fused, Scalar
from utgen_golden.model.options import Options
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import Integers, Mask

SHAPING = (Scalar.PENALTY, Scalar.TEMPERATURE, Scalar.CUTOFF)


class Shaper:
    """Before each token, the caller sets `occasion`, and `seen`: every id of each sequence so far."""

    def __init__(self, settings: Settings, options: Options) -> None:
        self._settings = settings
        self._options = options
        self.seen = np.zeros((0, 0), np.int64)
        self.occasion = 0
        self.cutoff = np.array(numbers.NO_CUTOFF)  # for each sequence that is still live

    @property
    def penalises(self) -> bool:
        return self._settings.penalty(self._options) != numbers.NO_PENALTY

    def find_cutoff(self, probe: Fused, logits: Integers) -> None:
        settings = self._settings if self._settings.inverse_temperature else Settings()
        if probe.decision is Decision.TOP_K:
            self.cutoff = numbers.top_k_cutoff(logits, settings.top_k)
        else:
            by_mass = numbers.top_p_cutoff(logits, settings.top_p)
            self.cutoff = np.minimum(by_mass, numbers.min_p_cutoff(settings.min_p))

    def shape(
        self, operation: Fused, centred: Integers, table: Integers | None, rows: Integers
    ) -> tuple[Integers | None, Mask | None]:
        """The gain of each element in those `rows` of the batch, and which elements are dropped."""
        if operation.scalar is not Scalar.PENALTY:
            return None, -centred > self.cutoff
        is_seen = np.zeros(centred.shape, bool)
        if self.penalises:
            is_seen[np.arange(len(rows))[:, None], 0, 0, self.seen[rows]] = True
        scales = np.where(centred < 0, *numbers.penalty_scales(self._settings.penalty(self._options)))
        bans = None if table is None else (table >> self.occasion & 1).astype(bool)
        return np.where(is_seen, scales, numbers.NO_PENALTY), bans
