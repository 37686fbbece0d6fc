"""The `utgen` command. Its modules only parse arguments and print; `utgen`'s functions do the work."""

import json
import sys
import warnings
from collections.abc import Callable, Sequence

import typer

from utgen.cli.commands import (
    bench,
    board,
    decode,
    encode,
    evaluate,
    flow,
    generate,
    info,
    lint,
    pack,
    report,
    signoff,
    sweep,
    synth,
    tools,
    train,
    verify,
)
from utgen.cli.display import show_error, show_progress, show_warning
from utgen.cli.outcome import FAILED_CHECK, Outcome, as_command
from utgen_support.errors import CheckFailed, InputError

# In the order of `utgen --help`.
COMMANDS: list[Callable[..., Outcome]] = [
    flow.flow,
    generate.generate,
    verify.verify,
    lint.lint,
    synth.synth,
    signoff.signoff,
    decode.decode,
    encode.encode,
    evaluate.evaluate,
    report.report,
    info.info,
    sweep.sweep,
    bench.bench,
    pack.pack,
    board.board,
    train.train,
    tools.tools,
]

BAD_INPUT = 2

app = typer.Typer(
    help="Generate, verify and synthesize Verilog that runs a trained Universal Transformer.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for function in COMMANDS:
    app.command()(as_command(function))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("utgen", version("utgen"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0 for success, 1 for a failed check and 2 for bad input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    status = BAD_INPUT
    try:
        with warnings.catch_warnings(), show_progress():
            warnings.showwarning = show_warning
            return app(arguments or ["--help"], prog_name="utgen", standalone_mode=False) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        message = f"{error.format_message()} (see `{context.command_path if context else 'utgen'} --help`)"
    except (InputError, OSError) as error:
        message = str(error)
    except CheckFailed as error:
        message, status = str(error), FAILED_CHECK
    show_error(message)
    # A usage error comes before the arguments are parsed, so the switch has to be looked for by hand.
    if "--json" in arguments:
        print(json.dumps({"error": message}))
    return status
