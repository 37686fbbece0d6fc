"""The sampler's exact distribution, which benches hold the RTL's draws to."""

from utgen_golden import numbers
from utgen_golden.numbers import Integers


def runs_of_draws(logits: Integers) -> list[range]:
    """For each id, the random draws that choose it. Its share of them all is its probability."""
    bounds, draws = numbers.draw_bounds(logits).tolist(), 1 << numbers.draw_bits(len(logits))
    ends = [-(-bound * draws // bounds[-1]) for bound in bounds]
    return list(map(range, [0, *ends], ends))
