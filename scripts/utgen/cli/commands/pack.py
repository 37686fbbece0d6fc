"""`utgen pack`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import PackChoices
from utgen.cli.arguments import CoreArgument, ModelArgument
from utgen.cli.outcome import Outcome
from utgen.cli.summaries import against_float


def pack(
    model: ModelArgument,
    core: CoreArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="IMAGE", help="The file to write.")],
    vectors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write vectors for the core's Verilog testbench.")
    ] = None,
    **choices: Unpack[PackChoices],
) -> Outcome:
    """Turn another model into an image that an existing core can load."""
    packed = utgen.pack(model, core, output, vectors=vectors, **choices)
    text = [f"Wrote {packed.image}: {packed.bytes:,} bytes, for the fingerprint 0x{packed.fingerprint:X}."]
    text.append(f"Wrote {packed.symbols}: this model's symbols, to compile with the driver.")
    if packed.memory:
        text.append(
            f"It needs {packed.memory.bytes:,} bytes of external memory, with the image at their start."
        )
    if packed.encoder_scale is not None:
        text.append(f"With these weights, a 1 in a request stands for {packed.encoder_scale}.")
    return Outcome(packed, [*text, f"Its {against_float(packed)}."])
