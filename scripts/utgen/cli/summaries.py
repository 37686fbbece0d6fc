"""How the results that several commands show are put into words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.table import Table

import utgen
from utgen.cli.outcome import table

if TYPE_CHECKING:
    from utgen.store.manifest import Manifest

_DRIFTS = "; BUT THE INTEGERS DO NOT FOLLOW FLOAT (see the warning)"


def replies_table(results: "Sequence[utgen.Decoded]") -> Table:
    columns = 3 if results[0].cycles is None else 4
    rows = [
        (result.input, result.text, " ".join(map(str, result.steps)), result.cycles) for result in results
    ]
    return table(("input", "output", "steps", "cycles")[:columns], [row[:columns] for row in rows])


def drafted(results: "Sequence[utgen.Decoded]") -> list[str]:
    return [
        f"[{drafts}{', predicted' if drafts.predicted else ''}]"
        for result in results
        if (drafts := result.drafts)
    ]


def cut_short(results: "Sequence[utgen.Decoded]") -> list[str]:
    """A line, if the context ended any reply."""
    numbers = [str(number) for number, result in enumerate(results, 1) if result.finish == "context"]
    if not numbers:
        return []
    which = (
        "the reply"
        if len(results) == 1
        else f"{'reply' if len(numbers) == 1 else 'replies'} {', '.join(numbers)}"
    )
    return [f"The context was full, and cut {which} short. A larger --context leaves room for more."]


def token_cycles(result: "utgen.Info | Manifest") -> str:
    first, later = result.cycles_to_first_token, result.cycles_per_generated_token
    if later is None:
        return f"{first:,} cycles an input"
    return f"{later:,} cycles a token, after {first:,} for the input and the first token"


def lint_faults(result: "utgen.Lint") -> list[str]:
    return [f"{tool}:\n{message}" for tool, message in result.messages.items() if message]


def verdict(result: "utgen.Verification") -> str:
    run = f"under {result.simulator.title()}, seed {result.seed}"
    if not result.passed:
        return f"failed {run}"
    compared = "tokens, and every sublayer," if result.tensors_checked else "tokens at the ports"
    equal = f"{result.tokens_checked:,} {compared} equal the integer model's"
    text = f"passed {run}: {equal}{_DRIFTS if result.drift else ''}"
    if result.recovered_from:
        *others, last = result.recovered_from
        text += f". On a memory that stalls, it recovers from {', '.join(others)} and {last}"
    if result.cycles_off is not None:
        text += f". On the ideal memory, its cycles are {result.cycles_off:+z.1%} from the prediction"
    return text + (f". Left out for the core's size: {'; '.join(result.left_out)}" if result.left_out else "")


def against_float(result: "utgen.Flow | utgen.Packed | Manifest") -> str:
    if result.cosine is not None:
        near = f"a cosine of at least {result.cosine:.5f} with the float model's vectors"
        return (
            f"{result.numbers} numbers give {near}, on {result.checked_on}{_DRIFTS if result.drift else ''}"
        )
    return (
        f"{result.numbers} numbers give the float model's top token at {result.agreement:.1%} of "
        f"{result.checked_on}, and diverge by {result.divergence:.2g} nats{_DRIFTS if result.drift else ''}"
    )
