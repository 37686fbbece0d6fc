"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from utgen.analysis.boards import BoardName
from utgen.choices import On
from utgen.synthesis.targets import TargetName

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A name on Hugging Face's hub, a model's or a core's folder, or an example: g2p, reverse, "
        "chains or prose.",
    ),
]
InputsArgument = Annotated[
    list[str],
    typer.Argument(metavar="INPUT...", help="Text, or for a speech model a sound file."),
]
CoreArgument = Annotated[Path, typer.Argument(metavar="CORE", help="A folder that `generate` wrote.")]
SeedOption = Annotated[int, typer.Option(metavar="N", min=0, help="Seeds every random choice.")]
PlacerSeedOption = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="The placer's seed; by default the first that routes.")
]
TargetOption = Annotated[TargetName, typer.Option(help="The family of cells to synthesize for.")]
BoardOption = Annotated[
    BoardName | None, typer.Option(help="Choose the ports, lanes and slots that fit this board.")
]
IdsOption = Annotated[bool, typer.Option("--ids", help="Each input is ids, separated by spaces.")]
SimulatorOption = Annotated[Literal["verilator", "icarus"], typer.Option(help="What runs the Verilog.")]
LIMIT = typer.Option(metavar="N", help="Take only the first N distinct inputs.")
OnOption = Annotated[
    On, typer.Option(help="What runs the model. A simulator is checked against the integer model.")
]
ChosenOnOption = Annotated[
    On | None, typer.Option(help="What runs the model: by default integer, or with --core verilator.")
]
DEVICE = typer.Option(
    metavar="ADDRESS",
    help="A board that holds the core: a serial port, litex://HOST:PORT?csr=FILE or pynq://?registers=ADDRESS.",
)
MaxTokensOption = Annotated[int | None, typer.Option(metavar="N", help="The most tokens in a reply.")]
SystemOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="A system message, for the chat template.")
]
ThresholdOption = Annotated[
    float | None, typer.Option(metavar="X", help="A halting threshold in place of the model's.")
]
