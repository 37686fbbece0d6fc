"""`utgen.info`: what a model is, and what its core would cost in memory and cycles, without building it."""

from typing import Unpack

from utgen.cores.choices import DesignChoices, takes_choices
from utgen.cores.cost import Info, describe, given_requests, sample_requests
from utgen.cores.subject import Inputs, ModelLike, Subject, listed


@takes_choices()
def info(
    model: ModelLike, inputs: Inputs = (), *, ids: bool = False, **choices: Unpack[DesignChoices]
) -> Info:
    """Describe a model and its core, with predicted cycles for `inputs`, or else for some of its samples.

    Without `inputs`, the model needs no weights.
    """
    subject = Subject(model, download=bool(listed(inputs)), **choices)
    given = subject.parse(inputs, ids)
    design = subject.design(outlined=not given)
    return describe(subject, design, given_requests(subject, given) if given else sample_requests(subject))
