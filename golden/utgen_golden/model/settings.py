"""What a host may change from one request to the next, in the units of the core's registers."""

from dataclasses import dataclass
from numbers import Integral, Real

from utgen_golden.model.options import Options
from utgen_golden.numbers import CERTAIN, NO_PENALTY, RANDOM_BITS, SHARE_FRACTION, TEMPERATURE_FRACTION
from utgen_golden.support.errors import InputError, flag

MOST_TOP_K = 65_535
LEAST_TEMPERATURE, MOST_TEMPERATURE = 0.004, 256
LEAST_PENALTY, MOST_PENALTY = 0.26, 3.99  # It and its inverse must both be scales.
_WHOLE = 1 << SHARE_FRACTION


@dataclass(frozen=True)
class Settings:
    token_limit: int = 0  # 0: until the end symbol or the last position
    step_limit: int = 0  # 0: each stack's own max_steps
    threshold: int | None = None  # 32768 is 1; None: the model's own
    inverse_temperature: int = 0  # 256 is 1; 0: greedy
    seed: int = 0
    top_k: int = 0  # 0: every id
    top_p: int = 0  # in 65536ths; 0: every id
    min_p: int = 0  # in 65536ths
    repetition_penalty: int = 0  # 8192 is 1; 0: the model's own
    keep: int = 0  # positions of the conversation whose K and V stay
    conversation: int = 0  # a room for K and V, from 1; 0: the latest if it keeps, or else the next

    @classmethod
    def sampling(
        cls,
        temperature: float,
        seed: int,
        *,
        top_k: int = 0,
        top_p: float = 1,
        min_p: float = 0,
        repetition_penalty: float | None = None,
    ) -> "Settings":
        """The nearest that the core can hold. A temperature of 0 is greedy, which no cut can change."""
        least, most = LEAST_TEMPERATURE, MOST_TEMPERATURE
        if temperature != 0 and not (isinstance(temperature, Real) and least <= temperature <= most):
            raise InputError(f"--temperature is {temperature}; give 0 for greedy, or {least} to {most}")
        _require("seed", seed, Integral, 0, (1 << RANDOM_BITS) - 1)
        _require("top_k", top_k, Integral, 0, MOST_TOP_K)
        _require("top_p", top_p, Real, 0, 1)
        _require("min_p", min_p, Real, 0, 1)
        penalty = 0 if repetition_penalty is None else penalty_setting(repetition_penalty)
        if not temperature:
            return cls(seed=seed, repetition_penalty=penalty)
        return cls(
            inverse_temperature=round((1 << TEMPERATURE_FRACTION) / temperature),
            seed=seed,
            top_k=top_k,
            top_p=max(round(top_p * _WHOLE), 1) % _WHOLE,
            min_p=min(max(round(min_p * _WHOLE), min_p > 0), _WHOLE - 1),
            repetition_penalty=penalty,
        )

    def steps_allowed(self, max_steps: int) -> int:
        return min(self.step_limit or max_steps, max_steps)

    def halting_threshold(self, options: Options) -> int:
        if self.threshold is not None:
            return min(self.threshold, CERTAIN)
        return int(options.halting.threshold * CERTAIN) if options.halting else CERTAIN

    def penalty(self, options: Options) -> int:
        own = options.checkpoint.repetition_penalty if options.checkpoint else 1
        return self.repetition_penalty or penalty_setting(own)

    def shaping(self, options: Options) -> list[str]:
        """The names of the settings that change the logits, or cut some ids out of a draw."""
        cuts = ("top_k", "top_p", "min_p") if self.inverse_temperature else ()
        names = [name for name in cuts if getattr(self, name)]
        return [*names, "repetition_penalty"] if self.penalty(options) != NO_PENALTY else names


def penalty_setting(penalty: float) -> int:
    _require("repetition_penalty", penalty, Real, LEAST_PENALTY, MOST_PENALTY)
    return round(penalty * NO_PENALTY)


def _require(name: str, value: float, kind: type, least: float, most: float) -> None:
    if not (isinstance(value, kind) and least <= value <= most):
        raise InputError(f"{flag(name)} is {value!r:.60}; give {least} to {most}")


# No request takes more cycles than one with these.
EVERY_SAMPLER = Settings.sampling(0.7, 0, top_k=50, top_p=0.9, min_p=0.05, repetition_penalty=1.1)
