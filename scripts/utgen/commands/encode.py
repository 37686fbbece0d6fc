"""`utgen.encode`: the requests for a core whose encoder is on the host."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from utgen.choices import NumberChoices, takes_choices
from utgen.cores.inputs import Inputs, parse_inputs, require_text
from utgen.cores.subject import ModelLike, Subject
from utgen_golden.support.errors import InputError


@dataclass(frozen=True)
class Encoded:
    """`values` has a row for each position, and is sent row by row. A 1 in it stands for `scale`."""

    input: str
    values: np.typing.NDArray[np.int16]
    scale: float


@takes_choices()
def encode(
    model: ModelLike, inputs: Inputs, *, ids: bool = False, **choices: Unpack[NumberChoices]
) -> list[Encoded]:
    """The encoder's output for each input: the request that a core with `encoder="host"` takes."""
    subject = Subject(model, **choices)
    require_text(subject.model, "encode")
    if subject.model.encoder is None:
        raise InputError("The model has no encoder. Its core takes the start symbol and the prompt as ids.")
    spell = subject.model.source_symbols.spell
    return [
        Encoded(spell(source), subject.integer.encode(source), subject.integer.encoder_scale)
        for source in parse_inputs(subject.model, inputs, ids)
    ]
