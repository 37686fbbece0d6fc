"""What a general core has room for, what a model needs of one, and which flag gives more."""

from dataclasses import dataclass, replace
from itertools import count

from utgen_golden.model.tensors import MAX_VOCABULARY, MAX_WIDTH
from utgen_golden.support.errors import InputError, flag
from utgen_hdl.compiler.design import Design
from utgen_hdl.config import MOST_WEIGHTS_ON_CHIP
from utgen_hdl.isa.addresses import Memory, Port
from utgen_hdl.isa.effects import layer_counts
from utgen_hdl.isa.encoding import modes_of
from utgen_hdl.isa.geometry import Geometry, ceiling
from utgen_hdl.isa.header import MOST_ENDS, VARIANT_BITS, Capacity
from utgen_hdl.memory_port import BUFFER_TILES, PAGE_BYTES, MemoryPort

DEFAULT_WIDTH = 1024
DEFAULT_INSTRUCTIONS = 512
DEFAULT_POSITIONS = 512
DEFAULT_MARKS = 1 << 16
MOST_INSTRUCTIONS = 16384
MOST_WINDOW_BYTES = 1 << 34
TRANSITION = 6  # times the width

_MARKS_A_BLOCK = 1 << 14
_MOST_LAYERS = 1024
_LEAST_HEADS = 16
_USUAL_HEAD_SIZE = 64
_INSTRUCTIONS_A_MODE = 4
_BY_TILES = (Port.MATRIX, Port.WORD_TARGET, Port.RESIDENT)

# Each field of a capacity in words, and the choice that gives more of it.
_LIMITS = {
    "positions": ("a context of {:,}", "context"),
    "width": ("a width of {:,}", "max_width"),
    "columns": ("a transition of {:,}", "max_width"),
    "heads": ("{:,} heads", "max_width"),
    "rows": ("products of {:,} rows", "max_width"),
    "operand_words": ("{:,} words of operands", "max_width"),
    "vector_words": ("{:,} words of vectors", "max_width"),
    "head_stride": ("{:,} tiles for a head", "max_width"),
    "group_stride": ("{:,} tiles for a group of rows", "max_width"),
    "instructions": ("{:,} instructions", "max_instructions"),
    "modes": ("{:,} addressing modes", "max_instructions"),
    "terms": ("{:,} terms of addresses", "max_instructions"),
    "resident_words": ("{:,} resident tiles", None),
    "pages": ("{:,} pages of 4 KiB in memory", None),
    "marks": ("a repetition penalty over {:,} ids", None),
    "layers": ("{:,} layers", None),
    "ends": ("{:,} end ids", None),
    "variants": ("{:,} checksums at one word", None),
    "guesses": ("{:,} guesses at once", None),
}


@dataclass(frozen=True)
class Sizes:
    """What a user chooses of a general core. One that is None is the default, or what the model needs."""

    context: int
    max_width: int | None = None
    max_instructions: int | None = None

    def __post_init__(self) -> None:
        for name, most in (("max_width", MAX_WIDTH), ("max_instructions", MOST_INSTRUCTIONS)):
            if (getattr(self, name) or 0) > most:
                raise InputError(f"{flag(name)} is {getattr(self, name)}; give at most {most}")


def capacity_for(
    sizes: Sizes, geometry: Geometry, slots: int, port: MemoryPort, guesses: int = 0
) -> Capacity:
    """A gated transition has two of its vectors alive at once. Attention's weights are an operand."""
    width, positions = sizes.max_width or DEFAULT_WIDTH, sizes.context
    instructions = sizes.max_instructions or DEFAULT_INSTRUCTIONS
    transition, heads = TRANSITION * width, max(_LEAST_HEADS, 2 * width // _USUAL_HEAD_SIZE)
    attention = max(_LEAST_HEADS // 2, ceiling(width, _USUAL_HEAD_SIZE)) * geometry.words(positions)
    attention = min(attention, geometry.words(MOST_WEIGHTS_ON_CHIP))
    longest = max(geometry.words(transition), geometry.words(positions)) + heads
    resident = max(0, (port.buffer or 0) // geometry.lanes - BUFFER_TILES)
    modes = max(instructions, DEFAULT_INSTRUCTIONS) // _INSTRUCTIONS_A_MODE
    return Capacity(
        width=width,
        positions=positions,
        heads=heads,
        rows=max(MAX_VOCABULARY, resident * geometry.rows),
        columns=transition,
        head_stride=geometry.groups(width) * longest,
        group_stride=max(longest, geometry.groups(width)),
        layers=_MOST_LAYERS,
        ends=MOST_ENDS,
        variants=1 << VARIANT_BITS,
        instructions=instructions,
        modes=modes,
        terms=2 * modes,
        operand_words=slots * (max(geometry.words(transition), attention) + 2 * geometry.words(width)),
        vector_words=slots * (2 * geometry.groups(transition) + 4 * geometry.groups(width)),
        resident_words=resident,
        pages=min(1 << port.address_bits, MOST_WINDOW_BYTES) // PAGE_BYTES,
        marks=DEFAULT_MARKS,
        guesses=guesses,
    )


def needs_of(design: Design) -> Capacity:
    config, geometry, work, depths = (
        design.config,
        design.geometry,
        design.executable.work,
        design.executable.depths,
    )
    assert design.window is not None
    addresses = [(each, port, address) for each in work for port, address in each.addresses.items()]
    tiled = [
        (each, address.strides) for each, port, address in addresses if address.strides and port in _BY_TILES
    ]
    modes = modes_of(design.instructions)
    sums = depths.get(Memory.SUMS, 0) // design.slots.count  # A core has room for those of twice its width.
    return Capacity(
        width=max(config.moments.width, ceiling(sums * geometry.rows, 2)),
        positions=config.max_length,
        heads=max(each.heads for each in work),
        rows=max(each.heads * geometry.groups(each.rows) * geometry.rows for each in work),
        columns=max(each.columns for each in work),
        head_stride=max(strides.head if each.heads > 1 else 0 for each, strides in tiled),
        group_stride=max(strides.group for _, strides in tiled),
        layers=max(layer_counts(design.instructions)),
        ends=len(config.ends),
        variants=max(address.variant for _, _, address in addresses) + 1,
        instructions=len(design.instructions),
        modes=len(modes),
        terms=sum(len(mode) or 1 for mode in modes),
        operand_words=depths[Memory.OPERANDS],
        vector_words=depths[Memory.VECTORS],
        resident_words=depths.get(Memory.RESIDENT, 0),
        pages=design.window.bytes // PAGE_BYTES,
        marks=config.vocabulary if config.penalty else 0,
        guesses=config.guesses,
    )


def grown_to_fit(design: Design, sizes: Sizes) -> Design:
    """With enough of each size that was left open."""
    needs = needs_of(design)
    for choice, default in (("max_width", DEFAULT_WIDTH), ("max_instructions", DEFAULT_INSTRUCTIONS)):
        if getattr(sizes, choice) is None:
            sizes = replace(sizes, **{choice: _enough(design, needs, sizes, choice, default)})
    marks = max(DEFAULT_MARKS, ceiling(design.model.vocabulary, _MARKS_A_BLOCK) * _MARKS_A_BLOCK)
    capacity = _resized(design, sizes)._replace(marks=marks)
    return replace(design, executable=replace(design.executable, capacity=capacity))


def require_room(design: Design) -> None:
    capacity, needs = design.capacity, needs_of(design)
    assert capacity is not None
    for name, (amount, choice) in _LIMITS.items():
        needed, room = getattr(needs, name), getattr(capacity, name)
        if needed <= room:
            continue
        if choice is None:
            cure = "give it a core of its own"
        else:
            sizes = Sizes(capacity.positions, capacity.width, capacity.instructions)
            enough = _enough(design, needs, sizes, choice, getattr(sizes, choice))
            cure = f"generate a general core with {flag(choice)} {enough}"
        raise InputError(f"the model needs {amount.format(needed)}, and the core's limit is {room:,}; {cure}")


def _enough(design: Design, needs: Capacity, sizes: Sizes, choice: str, start: int) -> int:
    """The least value of that choice, from `start`, that gives all that it can of what is needed."""
    names = [name for name, (_, giver) in _LIMITS.items() if giver == choice]

    def fits(value: int) -> bool:
        capacity = _resized(design, replace(sizes, **{choice: value}))
        return all(getattr(needs, name) <= getattr(capacity, name) for name in names)

    return next(filter(fits, count(start)))


def _resized(design: Design, sizes: Sizes) -> Capacity:
    assert design.window is not None and design.capacity is not None
    return capacity_for(
        sizes, design.geometry, design.slots.count, design.window.port, design.capacity.guesses
    )
