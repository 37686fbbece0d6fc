"""Runs mutants from inside the simulator, which imports this after the benches and before time 0.

Importing the benches takes far longer than most mutants last. So each run is a fork of this process, and goes
on from here with its own faults, test and folder. The parent goes on last, with no fault.
"""

import atexit
import os
import shutil
from contextlib import suppress
from pathlib import Path

from utgen_tb.core.driver import ANSWER, JOB
from utgen_tb.signoff.faults import SELECTOR_FILE, selection
from utgen_tb.signoff.sifting import FailsAnyway, Group, sift
from utgen_tb.tools.simulator import RESULTS_FILE, read_results

_FOLDER = Path("mutant")


class _InFork(BaseException):
    """Takes a fork out of the search and back to cocotb."""


def _choose(test: str) -> None:
    os.environ["COCOTB_TEST_FILTER"] = rf"\.{test}$"


def _fails(test: str, faults: Group) -> bool:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    shutil.copytree(".", _FOLDER, ignore=shutil.ignore_patterns("*.v", _FOLDER.name))
    (_FOLDER / SELECTOR_FILE).write_text(selection(faults))
    if (fork := os.fork()) == 0:
        atexit.register(os._exit, 0)  # Verilator would wait for its threads, which a fork does not have.
        os.chdir(_FOLDER)
        _choose(test)
        raise _InFork
    os.waitpid(fork, 0)
    tests, failures = read_results(_FOLDER / RESULTS_FILE)
    return bool(failures) or not tests


with suppress(_InFork):
    try:
        ANSWER["caught"] = [*sift(JOB["faults"], JOB["scenarios"], _fails).items()]
        _choose(JOB["scenarios"][0])
    except FailsAnyway as failure:
        _choose(str(failure))
