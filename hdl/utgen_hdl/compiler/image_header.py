"""What a general core loads from an image: the header, the activation's table and the program."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from utgen_golden.numbers import GATES
from utgen_hdl.compiler.capacity import needs_of
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa import checksum, header
from utgen_hdl.isa.codes import Kind
from utgen_hdl.isa.encoding import WORD_BITS, assemble
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.header import HEADER_WORDS, LINE_BYTES, MOST_ENDS, TABLE_WORDS, Preamble

_WORD_BYTES = WORD_BITS // 8
_BEFORE_PROGRAM = (HEADER_WORDS + TABLE_WORDS) * checksum.BYTES


def loaded_bytes(design: Design) -> int:
    """The program has at least one word of padding, which ends in its checksum."""
    program = (len(assemble(design.instructions)) + 1) * _WORD_BYTES
    return _BEFORE_PROGRAM + ceiling(program, LINE_BYTES) * LINE_BYTES


def header_values(design: Design) -> dict[str, int]:
    """The header's words in their order, by name. No token is ever an end id that is left over."""
    geometry, traits, tag = design.geometry, design.config.traits, int.from_bytes(header.TAG, "little")
    edition, lines = design.executable.edition, loaded_bytes(design) // LINE_BYTES
    preamble = Preamble(tag, edition.version, geometry.rows, geometry.columns, design.slots.count, lines)
    ends = (*traits.ends, *[design.config.machine.vocabulary] * MOST_ENDS)[:MOST_ENDS]
    fields = header.header_fields(preamble, needs_of(design), traits._replace(ends=ends))
    return {name: int(cast(int, value)) for name, value in fields.items() if name not in edition.lacks}


def loaded_words(design: Design) -> NDArray[np.uint32]:
    words = np.zeros(loaded_bytes(design) // checksum.BYTES, np.uint32)
    first, rest = words[:HEADER_WORDS], words[HEADER_WORDS:]
    values = list(header_values(design).values())
    first[: len(values)] = values
    if gate := GATES.get(design.config.activation):
        rest[:TABLE_WORDS] = gate.table
    program, room = design.config.program, (words.nbytes - _BEFORE_PROGRAM) // _WORD_BYTES
    padded = (*program, *[Kind.PADDING] * (room - len(program)))
    rest[TABLE_WORDS:] = np.frombuffer(
        b"".join(word.to_bytes(_WORD_BYTES, "little") for word in padded), "<u4"
    )
    for part in (first, rest):
        part[-1:] = checksum.checksums(part[None, :-1], header.CHECKSUM_SEED)
    return words
