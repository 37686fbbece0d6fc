"""`utgen.decode`: a model's replies, from the golden models or from the RTL."""

from typing import Unpack

from utgen.cores.choices import DesignChoices, takes_choices
from utgen.cores.decoding import Backend, Decoded, run_inputs
from utgen.cores.subject import Inputs, ModelLike, Subject
from utgen_golden.model.settings import Settings


@takes_choices()
def decode(
    model: ModelLike,
    inputs: Inputs,
    *,
    on: Backend = "integer",
    ids: bool = False,
    temperature: float = 0,
    seed: int = 0,
    **choices: Unpack[DesignChoices],
) -> list[Decoded]:
    """Decode each input, which is text, or with `ids` numbers in text, or a list of ids.

    Decoding is greedy unless there is a `temperature`. On a simulator the replies come out of the RTL, and
    `CheckFailed` is raised unless they equal the integer model's.
    """
    subject, settings = Subject(model, **choices), Settings.sampling(temperature, seed)
    return run_inputs(subject, subject.parse(inputs, ids), on, settings)
