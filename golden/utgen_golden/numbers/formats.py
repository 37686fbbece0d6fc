"""Every width, and the two sets of formats that a core can have."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Numbers = Literal["static", "dynamic"]

WEIGHT_BITS = 8  # weights, K and V
OPERAND_BITS = 16  # a lane's other side, and scales, probabilities and whatever a norm measures
MULTIPLIER_BITS = 18  # what one DSP takes on each side
SHIFT_BITS = 7
EPSILON_BITS = 25

SCALE_FRACTION = 14  # a row's scale lies between -2 and 2
MANTISSA_FRACTION = 16
LOGIT_FRACTION = 7  # scores and logits are base-2 logarithms, so that exp is a shift and a small table
PROBABILITY_FRACTION = 15
TEMPERATURE_FRACTION = 8  # of the inverse temperature

# A vector is moved up by this before it is shifted down, so that one shifter can also enlarge it.
VECTOR_GUARD = 14

UNIT_SCALE = 1 << SCALE_FRACTION
CERTAIN = 1 << PROBABILITY_FRACTION


@dataclass(frozen=True)
class Formats:
    """Activations that are wider than an operand are brought down to one by an exponent found at run time."""

    dynamic: bool  # whether exponents, and the scales of K and V, are found as the core runs
    activation_bits: int  # biases, scores and logits too
    product_guard: int  # as `VECTOR_GUARD`, for sums of products
    weight_bits: int = WEIGHT_BITS  # or 6, 5 or 4, for all but the head and the halting units

    @property
    def has_codes(self) -> bool:
        return self.weight_bits < WEIGHT_BITS

    @property
    def codes_straddle(self) -> bool:
        """Whether a code can lie in two bytes."""
        return WEIGHT_BITS % self.weight_bits != 0

    @property
    def spare_bits(self) -> int:
        """The most bits that an activation can lose on its way to a lane."""
        return self.activation_bits - OPERAND_BITS

    @property
    def name(self) -> Numbers:
        return "dynamic" if self.dynamic else "static"

    @property
    def narrow_bits(self) -> int:
        """Of a sum, as it is multiplied by its scale."""
        return self.activation_bits + MULTIPLIER_BITS - OPERAND_BITS


STATIC = Formats(dynamic=False, activation_bits=16, product_guard=4)
DYNAMIC = Formats(dynamic=True, activation_bits=32, product_guard=18)
FORMATS = {formats.name: formats for formats in (STATIC, DYNAMIC)}
