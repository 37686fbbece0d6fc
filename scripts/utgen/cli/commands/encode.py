"""`utgen encode`."""

from typing import Unpack

import utgen
from utgen.choices import NumberChoices
from utgen.cli.arguments import IdsOption, InputsArgument, ModelArgument
from utgen.cli.outcome import Outcome


def encode(
    model: ModelArgument,
    inputs: InputsArgument,
    ids: IdsOption = False,
    **choices: Unpack[NumberChoices],
) -> Outcome:
    """Make the requests for a core whose encoder is on the host.

    Each is printed as a line for every position, and a blank line parts one from the next.
    """
    results = utgen.encode(model, inputs, ids=ids, **choices)
    requests = ["\n".join(" ".join(map(str, row)) for row in result.values) for result in results]
    return Outcome({"results": results}, ["\n\n".join(requests)])
