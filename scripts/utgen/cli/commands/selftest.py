"""`utgen selftest`."""

from typing import Annotated, Unpack

import utgen
from utgen.choices import TargetChoices
from utgen.cli.arguments import DEVICE, ModelArgument
from utgen.cli.outcome import Outcome, table


def selftest(
    model: ModelArgument, device: Annotated[str, DEVICE], **choices: Unpack[TargetChoices]
) -> Outcome:
    """Bring a board up step by step, and name the first fault."""
    result = utgen.selftest(model, device=device, **choices)
    rows = [(step, "passed") for step in result.passed] + [(result.failed, "failed")] * bool(result.failed)
    return Outcome(result, [table(None, rows)], result.cause)
