"""What travels between the engine's units."""

from collections.abc import Iterable

from amaranth import Shape, signed
from amaranth.lib import data

from utgen_golden import numbers
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.codes import Watch
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.rtl.slots import slot_fields

FACTOR = data.StructLayout({"mantissa": numbers.MANTISSA_FRACTION + 1, "exponent": 6})
CONSTANTS = data.StructLayout({"shift": signed(numbers.SHIFT_BITS), "epsilon": numbers.EPSILON_BITS})
EXPONENT = range(numbers.DYNAMIC.spare_bits + 1)

# What the vector stage can do with a group, in order. An input that it is not to use may be anything.
OPTIONS = (
    "product",  # take the lanes' sums
    "source",  # take a vector
    "swapped",  # with the elements of each pair exchanged
    "lifted",  # shifted up by the spare bits
    "scale",  # multiply by the scales
    "multiplied",  # or by the vector at the residual's port
    "penalised",  # or by the penalty's; the scales, if any, are then bans
    "cut",  # drop what lies below the cutoff
    "bias",  # add the biases
    "residual",  # add the residual
    "relu",  # keep only what is positive
    "exponential",  # raise 2 to each element
    "gate",  # look each up in the activation's table
    "operand",  # saturate to an operand's bits
    "byte",  # or to a byte
    "counted",  # report what saturates
)


def flags(names: Iterable[str]) -> data.StructLayout:
    return data.StructLayout(dict.fromkeys(names, 1))


def counter(count: int) -> Shape:
    """Holds 0 to `count - 1`, in at least one bit."""
    return Shape.cast(range(max(count, 2)))


def elements(count: int, bits: int = numbers.OPERAND_BITS) -> data.ArrayLayout:
    return data.ArrayLayout(signed(bits), count)


def tile(geometry: Geometry) -> data.ArrayLayout:
    return data.ArrayLayout(elements(geometry.columns, numbers.WEIGHT_BITS), geometry.rows)


# Of a beat whose weights are codes: whether they are, how many bits of a lane's byte lie above its code, and
# whether the next code ends in another byte.
CODE = data.StructLayout({"used": 1, "bits_above": range(numbers.WEIGHT_BITS), "ends_byte": 1})


def block_scales(geometry: Geometry) -> data.ArrayLayout:
    """Of a tile of codes."""
    return data.ArrayLayout(data.ArrayLayout(8, geometry.tile_blocks), geometry.rows)


def scalar(bits: int) -> data.StructLayout:
    return data.StructLayout({"offset": signed(bits), "factor": FACTOR})


def group_tag(rows: int, heads: int, slots: Slots = ONE_SLOT) -> data.StructLayout:
    """`first` and `last` are of the head, `begins` and `ends` of the instruction. `mask` marks real rows."""
    return data.StructLayout(
        {
            "watch": flags(str(watch.name).lower() for watch in Watch),
            "head": counter(heads),
            "first": 1,
            "last": 1,
            "begins": 1,
            "ends": 1,
            "mask": rows,
            **slot_fields(slots),
        }
    )


def result(rows: int, heads: int, bits: int, slots: Slots = ONE_SLOT) -> data.StructLayout:
    """A group as it leaves the vector stage. Rows outside its mask are zero."""
    return data.StructLayout({"tag": group_tag(rows, heads, slots), "values": elements(rows, bits)})


def rows_of(result: data.StructLayout) -> int:
    return len(result.from_bits(0)["values"])


def shaping(rows: int) -> data.StructLayout:
    """What the vector stage needs for a penalty, bans and a cutoff. Only `seen` changes within a pass."""
    scale = numbers.OPERAND_BITS - 1
    return data.StructLayout(
        {
            "penalising": 1,
            "seen": rows,
            "if_negative": scale,
            "if_positive": scale,
            "occasion": range(numbers.OCCASIONS),
            "cutting": 1,
            "cutoff": numbers.COUNT_CUTOFF_BITS,
        }
    )


def host_element(words: int, columns: int, bits: int) -> data.StructLayout:
    """An element of the encoder's output from a host, with its vector's exponent."""
    return data.StructLayout(
        {"word": counter(words), "column": counter(columns), "value": signed(bits), "exponent": EXPONENT}
    )
