"""The header of a general core's image: what its model needs of the core, and the traits of that model.

    header, 128 words | the activation's table, 512 words | the program, padded to a whole line

The header and the program each end in a checksum. All are little-endian words of 32 bits.
"""

from collections.abc import Iterator
from typing import NamedTuple

from amaranth import Value

VERSION = 4  # of the instruction set and of this header
TAG = b"UTGW"
HEADER_WORDS = 128
TABLE_WORDS = 512
LINE_BYTES = 128  # a beat of the widest bus
CHECKSUM_SEED = 0xFFFF_FFFF
MOST_ENDS = 8
VARIANT_BITS = 3
OPENS = 1 << 31

Trait = int | Value
"""A fact of the model. It is a constant in the model's own core, and a register in a general one."""


class Capacity(NamedTuple):
    """The most of each that a general core has room for, or that a model needs."""

    width: int
    positions: int
    heads: int
    rows: int  # of an instruction, over all its heads
    columns: int
    head_stride: int  # in tiles
    group_stride: int
    layers: int  # of one loop
    ends: int
    variants: int
    instructions: int
    modes: int
    terms: int
    operand_words: int
    vector_words: int
    resident_words: int
    pages: int  # of external memory
    marks: int  # the largest vocabulary that can have a repetition penalty
    guesses: int = 0  # in the slots at once


class Edition(NamedTuple):
    """Of a general core: what its capacity does not tell, once a later release has opened it."""

    version: int = VERSION
    fingerprint: int = 0  # the core's own, and no model's
    lacks: tuple[str, ...] = ()  # the header's words and the memories that came after it, by name


class Centring(NamedTuple):
    """The constants of `numbers.Moments`. An RMS norm is not `centred`, and has a `width` of 1."""

    centred: Trait
    width: Trait
    sum_shift: Trait
    mean_multiplier: Trait


class Sliding(NamedTuple):
    """A query sees the last `window` positions, whose K and V lie in a `ring` of a few more. 0: none."""

    window: Trait = 0
    ring: Trait = 0


class Traits(NamedTuple):
    """All that the hardware knows of a model, besides its program and its numbers."""

    fingerprint: Trait
    window_pages: Trait
    image_lines: Trait
    source_vocabulary: Trait
    vocabulary: Trait
    has_encoder: Trait
    request_length: Trait
    decoder_length: Trait
    encoder_steps: Trait
    decoder_steps: Trait
    start: Trait  # the decoder's first id, after an encoder
    opening: Trait  # without one: the id that a request begins with, under `OPENS`; or 0. It is for the host.
    ends: tuple[Trait, ...]
    halts: Trait
    survival: Trait
    remainder_at_cap: Trait
    threshold: Trait
    one_at_a_time: Trait  # whether only one slot may be occupied
    keeps: Trait  # whether a request may keep positions
    rewinds: Trait  # whether it may keep fewer than are held, which a ring that has gone round cannot
    penalty: Trait  # the model's own repetition penalty; 0 if its program cannot have one
    bans: Trait  # whether it forces or suppresses ids
    group_size: Trait
    surplus_bits: Trait  # a mask of the low bits of a draw that this vocabulary does without
    centring: Centring
    sliding: Sliding
    checksum_bases: tuple[Trait, ...]  # for each port that reads the image
    checksum_shifts: tuple[Trait, ...]
    guesses: Trait  # the most that may be in the slots at once
    bands: Trait  # of a frame of speech; 0 where a request is ids
    frames_line: Trait  # where in the window a request's frames go
    preamble: Trait  # the tokens before the one that bans count as a reply's first
    code_bits: Trait  # of a weight that is a code; 0 where none is


class Preamble(NamedTuple):
    """The header's words after the fingerprint. All but the last must be the core's own."""

    tag: int
    version: int
    rows: int
    columns: int
    slots: int
    lines: int  # to the program's end


def header_fields(preamble: Preamble, needs: Capacity, traits: Traits) -> dict[str, Trait]:
    """The header's words in their order, by name."""
    own, most = dict(named(traits)), dict(named(needs, "most"))
    return {"fingerprint": own.pop("fingerprint"), **dict(named(preamble)), **most, **own}


def named(fields: tuple, prefix: str = "") -> Iterator[tuple[str, Trait]]:
    """Each number in nested tuples."""
    for name, field in zip(getattr(fields, "_fields", range(len(fields))), fields, strict=True):
        path = f"{prefix}_{name}" if prefix else str(name)
        if isinstance(field, tuple):
            yield from named(field, path)
        else:
            yield path, field
