"""What passes between the engine and the buses around it."""

from amaranth import signed
from amaranth.lib import data, enum

from utgen_golden.numbers import ACTIVATION_BITS, RANDOM_BITS

ACTIVATION = signed(ACTIVATION_BITS)

REQUEST = data.StructLayout({"data": 16, "last": 1})
REPLY = data.StructLayout({"token": 16, "probability": 16, "steps": 8, "last": 1})

# The fields of `utgen_golden.model.settings.Settings`.
SETTINGS = data.StructLayout(
    {"token_limit": 16, "step_limit": 8, "threshold": 16, "inverse_temperature": 16, "seed": RANDOM_BITS}
)


class Refusal(enum.Enum, shape=2):
    """Why a request got the error beat."""

    NONE = 0
    TOO_LONG = 1
    UNKNOWN_ID = 2
    PARTIAL_VECTOR = 3


class Region(enum.Enum, shape=2):
    """The vectors of the newest symbol that a host can read. Without an encoder there is no b."""

    A = 0  # after self-attention
    B = 1  # after cross-attention
    C = 2  # after the transition
    DISTRIBUTION = 3  # 32768 is 1


def published_layout(rows: int) -> data.StructLayout:
    """`rows` consecutive elements of a region. `first` marks the region's first elements."""
    return data.StructLayout({"region": Region, "first": 1, "values": data.ArrayLayout(ACTIVATION, rows)})
