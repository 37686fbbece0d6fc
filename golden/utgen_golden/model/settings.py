"""What a host may change from one request to the next, in the units of the core's registers."""

from dataclasses import dataclass

from utgen_golden.model.options import Options
from utgen_golden.numbers import CERTAIN, RANDOM_BITS, TEMPERATURE_FRACTION
from utgen_golden.support.errors import InputError


@dataclass(frozen=True)
class Settings:
    token_limit: int = 0  # 0: until the end symbol or the last position
    step_limit: int = 0  # 0: each stack's own max_steps
    threshold: int | None = None  # 32768 is 1; None: the model's own
    inverse_temperature: int = 0  # 256 is 1; 0: greedy
    seed: int = 0

    @classmethod
    def sampling(cls, temperature: float, seed: int) -> "Settings":
        """Draw tokens at the nearest temperature that the core can hold. A temperature of 0 is greedy."""
        if temperature != 0 and not 0.004 <= temperature <= 256:
            raise InputError(f"--temperature is {temperature}; give 0 for greedy, or 0.004 to 256")
        if not 0 <= seed < 1 << RANDOM_BITS:
            raise InputError(f"--seed is {seed}; give 0 to {(1 << RANDOM_BITS) - 1}")
        inverse = round((1 << TEMPERATURE_FRACTION) / temperature) if temperature else 0
        return cls(inverse_temperature=inverse, seed=seed)

    def steps_allowed(self, max_steps: int) -> int:
        return min(self.step_limit or max_steps, max_steps)

    def halting_threshold(self, options: Options) -> int:
        if self.threshold is not None:
            return min(self.threshold, CERTAIN)
        return int(options.halting.threshold * CERTAIN) if options.halting else CERTAIN
