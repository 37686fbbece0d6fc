"""A core under Verilator that waits for its host, and so can hold a conversation."""

import subprocess
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from utgen_golden.support.errors import CheckFailed
from utgen_hdl.compiler.design import Design
from utgen_tb.core.harness import LOG_FILE
from utgen_tb.player import built_player, with_image
from utgen_tb.tools import toolchain

_PATIENCE = 1_000_000  # cycles, for a register or a beat


class Session:
    """The clock turns only within a call. `beats` has the data, user and last bits of each that has left."""

    def __init__(self, commands: IO[str], answers: IO[str], log: Path) -> None:
        self._commands, self._answers, self._log = commands, answers, log
        self._logged = 0  # bytes that have been looked at
        self.beats: deque[tuple[int, ...]] = deque()

    def read(self, offset: int) -> int:
        return self._ask("r", offset)

    def write(self, offset: int, word: int) -> None:
        self._ask("w", offset, word)

    def send(self, data: int, *, last: bool) -> None:
        self._ask("b", data, last)

    def run(self, cycles: int) -> int:
        """Until a beat leaves, or for at most so many cycles. Gives how many it was."""
        ran = self._ask("t", cycles)
        with self._log.open("rb") as log:
            log.seek(self._logged)
            whole, _, _ = log.read().rpartition(b"\n")
        self._logged += len(whole)
        for line in whole.decode(errors="replace").splitlines():
            _require_no_fault(line)
        return ran

    def _ask(self, command: str, first: int, second: int = 0) -> int:
        self._commands.write(f"{command} {first} {second:d}\n")
        self._commands.flush()
        for line in self._answers:
            _require_no_fault(line)
            if line.startswith("beat"):
                self.beats.append(tuple(map(int, line.split()[1:])))
            elif line.startswith("="):
                return int(line[1:])
        raise CheckFailed("The simulator has stopped, perhaps for want of memory.")


@contextmanager
def session(files: Mapping[str, bytes | Path], top: str, design: Design) -> Iterator[Session]:
    program = built_player(files, top, design, requests=1)
    with (
        toolchain.scratch(with_image(files, design)) as folder,
        subprocess.Popen(
            [program, str(_PATIENCE)],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C stops a reply, and not the core.
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            yield Session(process.stdin, process.stdout, folder / LOG_FILE)
        finally:
            process.kill()


def _require_no_fault(line: str) -> None:
    if line.startswith("fault"):
        raise CheckFailed(f"In simulation, {line.removeprefix('fault').strip()}.")
