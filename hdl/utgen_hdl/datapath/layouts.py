"""What travels between the engine's units."""

from enum import IntEnum

from amaranth import Shape, signed
from amaranth.lib import data

from utgen_golden import numbers
from utgen_golden.operations import Role
from utgen_hdl.geometry import Geometry
from utgen_hdl.ports import ACTIVATION

WEIGHT = signed(numbers.WEIGHT_BITS)

FACTOR = data.StructLayout({"mantissa": numbers.MANTISSA_FRACTION + 1, "exponent": 5})
SCALAR = data.StructLayout({"offset": ACTIVATION, "factor": FACTOR})
CONSTANTS = data.StructLayout({"shift": signed(numbers.SHIFT_BITS), "epsilon": numbers.EPSILON_BITS})

# What the vector stage does with a group. An operand that it is not to use may be anything.
OPTIONS = data.StructLayout(
    dict.fromkeys(
        ("product", "source", "scale", "bias", "residual", "relu", "cached", "exponential", "counted"), 1
    )
)


def enumerated(kind: type[IntEnum]) -> Shape:
    return Shape.cast(range(len(kind)))


def counter(count: int) -> Shape:
    """Holds 0 to `count - 1`, in at least one bit."""
    return Shape.cast(range(max(count, 2)))


def tile(geometry: Geometry) -> data.ArrayLayout:
    return data.ArrayLayout(data.ArrayLayout(WEIGHT, geometry.columns), geometry.rows)


def elements(count: int) -> data.ArrayLayout:
    return data.ArrayLayout(ACTIVATION, count)


def group_tag(rows: int, heads: int) -> data.StructLayout:
    """What a group of results is. `first` and `last` are of its head; `mask` has a bit for each real row."""
    return data.StructLayout(
        {"role": enumerated(Role), "head": counter(heads), "first": 1, "last": 1, "mask": rows}
    )


def result(rows: int, heads: int) -> data.StructLayout:
    """A group as it leaves the vector stage. Rows outside its mask are zero."""
    return data.StructLayout({"tag": group_tag(rows, heads), "values": elements(rows)})
