"""A model whose values overflow floating point, told as bad input and not as a fault of ours."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from utgen_golden.support.errors import InputError


@contextmanager
def finite_numbers() -> Iterator[None]:
    """Left alone, NumPy would go on from an overflow with infinities, and give tokens that mean nothing."""
    try:
        with np.errstate(over="raise", invalid="raise"):
            yield
    except (FloatingPointError, OverflowError) as error:
        raise InputError(
            f"the model's values leave the range of floating point ({error}); look for a huge or tiny "
            "embedding_scale, norm_epsilon or weight"
        ) from None
