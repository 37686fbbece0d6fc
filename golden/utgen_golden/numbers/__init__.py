"""The number formats and the arithmetic that the integer model and the hardware share.

The hardware takes its widths and tables from here, so the two cannot drift. There is one rounding rule,
halves go up, and saturation never wraps.
"""

from utgen_golden.numbers.arithmetic import *  # noqa: F403
from utgen_golden.numbers.formats import *  # noqa: F403
from utgen_golden.numbers.sampling import *  # noqa: F403
from utgen_golden.numbers.scalars import *  # noqa: F403
from utgen_golden.numbers.shaping import *  # noqa: F403
from utgen_golden.numbers.tables import *  # noqa: F403
