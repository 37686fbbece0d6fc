"""`utgen.info`: what a model is, and what its core would cost in memory and cycles, without building it."""

from typing import Unpack

from utgen.analysis.boards import BoardName, choose_platform
from utgen.analysis.cost import Info, describe, given_requests, sample_requests
from utgen.analysis.suiting import suit
from utgen.choices import DesignChoices, takes_choices
from utgen.cores.inputs import Inputs, listed, parse_inputs
from utgen.cores.subject import ModelLike, Subject
from utgen_golden.support.errors import InputError


@takes_choices()
def info(
    model: ModelLike,
    inputs: Inputs = (),
    *,
    ids: bool = False,
    board: BoardName | None = None,
    bandwidth: float | None = None,
    clock_mhz: float | None = None,
    **choices: Unpack[DesignChoices],
) -> Info:
    """Describe a model and its core, with predicted cycles for `inputs`, or else for some of its samples.

    Without `inputs`, the model needs no weights. A `board`, or external memory's `bandwidth` in MB/s,
    gives an estimate of tokens a second, at `clock_mhz` or else the board's usual clock, or 100 MHz.
    A `board` also makes the choices that are left open, as it does for `generate`.
    """
    platform = choose_platform(board, bandwidth, clock_mhz)
    subject = Subject.to_measure(model, download=bool(listed(inputs)), **choices)
    if bandwidth and subject.port is None:
        raise InputError("--bandwidth is for external memory; give --memory external too")
    suited = suit(subject, platform) if platform and platform.part else None
    given = parse_inputs(subject.model, inputs, ids)
    design = suited if suited and not given else subject.design(outlined=not given)
    requests = given_requests(subject, given) if given else sample_requests(subject)
    return describe(subject, design, requests, platform)
