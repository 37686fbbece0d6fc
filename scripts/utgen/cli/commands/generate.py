"""`utgen generate`."""

import json
from pathlib import Path
from typing import Annotated, Unpack

import typer

import utgen
from utgen.cli.arguments import (
    ModelArgument,
)
from utgen.cli.outcome import Outcome
from utgen.cores.choices import CoreChoices


def generate(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CORE", help="The folder to write.")],
    **choices: Unpack[CoreChoices],
) -> Outcome:
    """Quantize a model and write its core."""
    folder = utgen.generate(model, output, **choices)
    core = json.loads((folder / "core.json").read_bytes())
    del core["files"]
    summary = (
        f"Wrote {folder}: {core['top']}, {core['lanes']} lanes, in {len(core['sources'])} Verilog files; "
        f"about {core['cycles_per_token']:,.0f} cycles a token."
    )
    return Outcome({"core": folder, **core}, [summary])
