"""`utgen info`."""

from collections.abc import Mapping
from typing import Annotated, Unpack

import typer
from rich.console import RenderableType

import utgen
from utgen.analysis.boards import BoardName
from utgen.choices import DesignChoices
from utgen.cli.arguments import IdsOption, ModelArgument
from utgen.cli.outcome import Outcome, table
from utgen.cli.summaries import token_cycles

SAMPLES_SHOWN = 4
LONGEST_LIST = 8  # that is spelt out among the options. Whisper suppresses 88 ids.


def info(
    model: ModelArgument,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]...", help="Inputs to predict the cycles of.")
    ] = None,
    ids: IdsOption = False,
    board: Annotated[
        BoardName | None, typer.Option(help="Fit the core to this board, and estimate its speed there.")
    ] = None,
    bandwidth: Annotated[
        float | None, typer.Option(metavar="MB/S", help="Estimate its speed on a memory that sustains this.")
    ] = None,
    clock: Annotated[
        float | None,
        typer.Option(metavar="MHZ", help="The clock of that estimate; by default the board's, or 100."),
    ] = None,
    **choices: Unpack[DesignChoices],
) -> Outcome:
    """Show a model's shape, options, memory and predicted cycles."""
    result = utgen.info(
        model, inputs or (), ids=ids, board=board, bandwidth=bandwidth, clock_mhz=clock, **choices
    )
    tables = {key: value for key, value in result.options.items() if isinstance(value, dict)}
    block = {key: value for key, value in result.options.items() if key not in tables.keys() | result.shape}
    core = f"{result.lanes} lanes, {result.multipliers} multipliers in all"
    if result.slots > 1:
        core += f", {result.slots} slots"
    if result.guesses:
        core += f", of which drafts may fill {result.guesses}"
    facts = [
        ("shape", _listed(result.shape).replace("_", " ")),
        ("parameters", f"{result.parameters:,}, with {result.weight_bits}-bit weights"),
        *((name, _listed(options)) for name, options in {"block": block, **tables}.items()),
        ("core", core),
        ("block RAMs", f"about {result.block_rams:,} of 18 Kbit"),
        ("fits", ", ".join(name.split()[-1] for name in result.fits) or "none of the common FPGAs"),
        *_external_facts(result),
        *_speed_facts(result),
    ]
    columns = ("name", "purpose", "depth", "width", "bits")
    memories = [[memory[column] for column in columns] for memory in result.memories]
    predictions = [(item.input, item.tokens, item.cycles) for item in result.predictions]
    noun = "inputs" if len(predictions) > 1 else "input"
    whole = f"Over whole requests, that is {result.cycles_per_token:,.0f} cycles for each token of a reply."
    queued = result.queued_cycles_per_token
    text: list[RenderableType] = [
        table(None, facts),
        "",
        table(("memory", "holds", "words", "width", "bits"), memories),
        "",
        table(("input", "tokens", "cycles"), predictions if inputs else predictions[:SAMPLES_SHOWN]),
        "",
        f"Over {len(predictions)} {'given' if inputs else 'sample'} {noun}: "
        f"{token_cycles(result)}, with the lanes {result.multiplier_use:.0%} busy.",
        *([whole] if result.cycles_per_generated_token else []),
        *([f"With requests queued, so that they fill the slots, it is {queued:,.0f}."] if queued else []),
        *([result.halting.summary] if "halting" in result.options else []),
    ]
    return Outcome(result, text)


def _external_facts(result: "utgen.Info") -> list[tuple[str, str]]:
    if (memory := result.memory) is None:
        return []
    window = f"{memory['bytes']:,} bytes, of which the image is {memory['image_bytes']:,}"
    later = result.cycles_per_generated_token
    token = (
        f"{result.bytes_per_token:,} bytes read, in about {later or result.cycles_to_first_token:,} cycles"
    )
    buses = f"{memory['ports']} ports" if memory["ports"] > 1 else "a bus"
    return [
        ("external memory", f"{window}, on {buses} of {memory['bus_bits']} bits"),
        ("a generated token" if later else "an input", f"{token} on the ideal memory"),
        ("bus use", f"{result.bus_use:.1%}, predicted"),
    ]


def _speed_facts(result: "utgen.Info") -> list[tuple[str, str]]:
    if (speed := result.speed) is None:
        return []
    noun = "tokens" if result.cycles_per_generated_token else "inputs"
    pace = f"{speed.estimated_tokens_per_second:,g} {noun} a second at {speed.clock_mhz:g} MHz"
    first = f"the first after {speed.estimated_seconds_to_first_token:g} s"
    facts = [(f"on {speed.on}", f"an estimated {pace}, limited by the {speed.limited_by}; {first}")]
    if speed.has_room is not None:
        fit = (
            f"its FPGA lacks {' and '.join(speed.lacks)}" if speed.lacks else "its FPGA has the DSPs and RAMs"
        )
        if result.memory:
            fit = f"its memory {'holds' if speed.has_room else 'cannot hold'} the bytes above, and {fit}"
        facts.append(("", f"{fit}; LUTs and timing are not estimated"))
    return facts


def _listed(values: Mapping[str, object]) -> str:
    def shown(value: object) -> object:
        return f"({len(value)} values)" if isinstance(value, tuple) and len(value) > LONGEST_LIST else value

    return ", ".join(f"{key} {shown(value)}" for key, value in values.items())
