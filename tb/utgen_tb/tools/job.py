"""A bench's side of `simulator.simulate`: the job that it was given, and what it hands back."""

import atexit
import gc
import json
from pathlib import Path
from typing import Any

JOB_FILE = "job.json"
ANSWER_FILE = "answer.json"
PROGRESS_MARK = "utgen progress:"


def to_json(value: object) -> str:
    """NumPy's arrays and scalars become lists and numbers."""
    return json.dumps(value, default=lambda array: array.tolist())


def collect_seldom() -> None:
    """A simulator calls this first. Searching its imports for garbage would take a quarter of a short run."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def read_job() -> Any:
    return json.loads(Path(JOB_FILE).read_text())


def write_answer(answer: object) -> None:
    Path(ANSWER_FILE).write_text(to_json(answer))


def report_progress(done: int, total: int) -> None:
    print(PROGRESS_MARK, done, total, flush=True)
