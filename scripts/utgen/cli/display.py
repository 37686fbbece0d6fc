"""Progress, warnings and errors, all on standard error."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from utgen_golden.support.errors import InputError
from utgen_golden.support.progress import Stage, listening

LOG_INTERVAL_SECONDS = 15


def write(stream: TextIO | None, text: str) -> None:
    """A reader that has gone away, as `head` does, loses the text, and the work goes on."""
    if stream is None:  # It was closed before we started.
        return
    try:
        encoding = stream.encoding or "utf-8"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Python flushes what is left when it exits, and would fail again there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write the result: {error.strerror}") from None


def tell(line: str) -> None:
    write(sys.stderr, f"{line}\n")


def _state(stage: Stage, began: float) -> str:
    share = f"{stage.done / stage.total:.0%}" if stage.total else ""
    return "  ".join(filter(None, [share, f"{time.monotonic() - began:.0f} s", stage.note]))


class _Terminal:
    """Draws a line for each running stage, and clears it afterwards."""

    def __init__(self, console: Console) -> None:
        self._began: dict[Stage, float] = {}
        self._spinner = Spinner("dots")
        self._live = Live(console=console, get_renderable=self._draw, transient=True, redirect_stdout=False)

    def begin(self, stage: Stage) -> None:
        self._began[stage] = time.monotonic()
        self._live.start(refresh=True)

    def end(self, stage: Stage) -> None:
        del self._began[stage]
        if not self._began:
            self._live.stop()

    def close(self) -> None:
        self._live.stop()

    def _draw(self) -> Table:
        grid = Table.grid(padding=(0, 1))
        for stage, began in list(self._began.items()):
            bar = ProgressBar(stage.total, stage.done, width=24) if stage.total else ""
            grid.add_row(self._spinner, Text(stage.description), bar, Text(_state(stage, began)))
        return grid


class _Log:
    """For a file or a pipe: a line when a new stage begins, and another now and then while it lasts."""

    def __init__(self) -> None:
        self._announced = ""
        self._began: dict[Stage, float] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._remind, daemon=True).start()

    def begin(self, stage: Stage) -> None:
        self._began[stage] = time.monotonic()
        if stage.description != self._announced:
            tell(stage.description)
        self._announced = stage.description

    def end(self, stage: Stage) -> None:
        del self._began[stage]

    def close(self) -> None:
        self._closed.set()

    def _remind(self) -> None:
        while not self._closed.wait(LOG_INTERVAL_SECONDS):
            for stage, began in list(self._began.items())[-1:]:
                tell(f"{stage.description}: {_state(stage, began)}")


@contextmanager
def show_progress() -> Iterator[None]:
    console = Console(stderr=True)
    display = _Terminal(console) if console.is_terminal else _Log()
    try:
        with listening(display):
            yield
    finally:
        display.close()


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    tell(f"warning: {message}")


def show_error(message: str) -> None:
    tell(f"error: {message}")
