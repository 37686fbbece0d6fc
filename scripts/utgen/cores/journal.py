"""Runs the jobs of a sign-off side by side, and keeps what they found in the cache.

Each outcome is filed under a digest of all that it depends on, so a changed core, tool or utgen finds none.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Generic, TypeVar, get_type_hints

import joblib
from pydantic import TypeAdapter

import utgen
import utgen_golden
import utgen_hdl
import utgen_tb
from utgen.store.folder import DamagedCore
from utgen.store.integrity import digests, source_digests
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_golden.support.progress import listening, stage
from utgen_tb.tools import cache, toolchain

Result = TypeVar("Result")

_SHELF, _KEPT = "signoff", 4000


class Job:
    """A call of a module's function, whose annotation is the schema of what is kept."""

    def __init__(self, work: Any, *arguments: object, core: Path | None = None) -> None:
        self.work, self.arguments = work, arguments
        self.core = core  # the folder that it reads, if any


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """It has either a `result` or the `failure` that left it without one."""

    result: Result | None
    failure: str | None
    cpu_seconds: float


class Journal:
    """`recalled` has the jobs whose outcomes came from an earlier run."""

    def __init__(self) -> None:
        code = source_digests(utgen, utgen_golden, utgen_hdl, utgen_tb)
        libraries = sorted(f"{library.name} {library.version}" for library in distributions())
        self._release = cache.digest(code, libraries, [toolchain.find(name) for name in toolchain.NEEDS])
        self._cores: dict[Path, str] = {}
        self.recalled: set[Job] = set()

    def run(self, jobs: Sequence[Job], processes: int) -> dict[Job, Outcome[Any]]:
        """They begin in their order."""
        outcomes = {job: outcome for job in jobs if (outcome := self._recall(job))}
        self.recalled |= outcomes.keys()
        waiting = [job for job in jobs if job not in outcomes]
        pool = joblib.Parallel(
            max(min(processes, len(waiting)), 1), batch_size=1, return_as="generator_unordered"
        )
        with stage("Gathering evidence", len(waiting)) as progress:
            for index, outcome in pool(joblib.delayed(_attempt)(*each) for each in enumerate(waiting)):
                outcomes[job := waiting[index]] = outcome
                cache.archive(_SHELF, self._key(job), {"outcome": [_schema(job).dump_json(outcome)]}, _KEPT)
                progress.done += 1
        return outcomes

    def forget(self, job: Job) -> None:
        cache.forget(_SHELF, self._key(job))

    def _recall(self, job: Job) -> Outcome[Any] | None:
        kept = cache.unarchive(_SHELF, self._key(job))
        return _schema(job).validate_json(kept["outcome"].tobytes()) if kept else None

    def _key(self, job: Job) -> str:
        if job.core and job.core not in self._cores:
            self._cores[job.core] = cache.digest(digests(job.core))
        core = job.core and self._cores[job.core]
        return cache.digest(self._release, core, job.work.__name__, job.arguments)


def _schema(job: Job) -> TypeAdapter[Outcome[Any]]:
    generic: Any = Outcome
    return TypeAdapter(generic[get_type_hints(job.work)["return"]])


def _attempt(index: int, job: Job) -> tuple[int, Outcome[Any]]:
    began, result, failure = _cpu_seconds(), None, None
    try:
        with listening(None):
            result = job.work(*job.arguments)
    except (CheckFailed, DamagedCore) as error:
        failure = str(error)
    except toolchain.ToolFailure as error:  # It could not be built again in another process.
        raise InputError(str(error)) from None
    return index, Outcome(result, failure, _cpu_seconds() - began)


def _cpu_seconds() -> float:
    """Of this process, and of the tools that it has waited for."""
    return sum(os.times()[:4])
