"""The `utgen` command. Its modules only parse arguments and print; `utgen`'s functions do the work."""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import typer

from utgen.cli.commands import (
    bench,
    board,
    chat,
    decode,
    embed,
    encode,
    evaluate,
    flow,
    generate,
    info,
    lint,
    pack,
    report,
    selftest,
    serve,
    signoff,
    soc,
    sweep,
    synth,
    tools,
    train,
    verify,
)
from utgen.cli.display import show_error, show_progress, show_warning
from utgen.cli.help import Command
from utgen.cli.outcome import FAILED_CHECK, Outcome, as_command, print_json
from utgen_golden.support.errors import CheckFailed, InputError

# In the order of `utgen --help`.
COMMANDS: list[Callable[..., Outcome]] = [
    flow.flow,
    generate.generate,
    verify.verify,
    lint.lint,
    synth.synth,
    signoff.signoff,
    decode.decode,
    embed.embed,
    embed.classify,
    chat.chat,
    serve.serve,
    encode.encode,
    evaluate.evaluate,
    report.report,
    info.info,
    sweep.sweep,
    bench.bench,
    pack.pack,
    soc.soc,
    board.board,
    selftest.selftest,
    train.train,
    tools.tools,
]

BAD_INPUT = 2

app = typer.Typer(
    help="Turn a trained transformer into a Verilog core, show that the core is right, and run it.\n\n"
    "Start with `utgen flow g2p`, or with `utgen info MODEL` to see what your model would cost.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for function in COMMANDS:
    app.command(cls=Command)(as_command(function))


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


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Being told to stop does what Ctrl-C does: the tools are ended, and their folders removed."""

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # A second one must not cut the tidying short.
        raise SystemExit(128 + number)

    # Only the main thread can have handlers, and `nohup` has had its say.
    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0 for success, 1 for a failed check and 2 for bad input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    status = BAD_INPUT
    try:
        with _unwinding_on_signals(), warnings.catch_warnings(), show_progress():
            warnings.showwarning = show_warning
            return app(arguments or ["--help"], prog_name="utgen", standalone_mode=False) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        message = f"{error.format_message()} (see `{context.command_path if context else 'utgen'} --help`)"
    except CheckFailed as error:
        message = str(error)
        status = FAILED_CHECK
    except (InputError, OSError) as error:
        message = str(error)
    except MemoryError:
        message = "out of memory; give a smaller --context or model, or allow more (see `ulimit -v`)"
    show_error(message)
    # A usage error comes before the arguments are parsed, so the switch has to be looked for by hand.
    if "--json" in arguments:
        print_json({"error": message})
    return status
