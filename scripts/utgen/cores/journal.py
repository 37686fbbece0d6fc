"""The finished parts of a long run on a core, kept in the cache until the whole run is over.

Each is filed under a digest of all that it depends on, so a changed core, tool or utgen finds none.
"""

from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

import utgen
import utgen_golden
import utgen_hdl
import utgen_tb
from utgen.store.integrity import digests, source_digests
from utgen_golden.support.output import write_file
from utgen_tb.tools import cache, toolchain

Result = TypeVar("Result")


class Journal:
    """`resumed` names the parts whose results came from an earlier run."""

    def __init__(self, core: Path) -> None:
        code = source_digests(utgen, utgen_golden, utgen_hdl, utgen_tb)
        libraries = sorted(f"{library.name} {library.version}" for library in distributions())
        self._run = cache.digest(core.resolve(), digests(core), code, libraries)
        self._entries: list[Path] = []
        self.resumed: list[str] = []

    def result(self, name: str, work: Callable[[], Result], *arguments: object) -> Result:
        """What `work` returns, or returned before with these `arguments`. Its annotation is the schema."""
        entry = toolchain.cache_folder() / "unfinished" / f"{cache.digest(self._run, name, arguments)}.json"
        self._entries.append(entry)
        schema: TypeAdapter[Result] = TypeAdapter(get_type_hints(work)["return"])
        with suppress(FileNotFoundError, ValidationError):
            result = schema.validate_json(entry.read_bytes())
            self.resumed.append(name)
            return result
        result = work()
        write_file(entry, schema.dump_json(result))
        return result

    def close(self) -> None:
        """The run is over, so the next one gathers its own evidence."""
        for entry in self._entries:
            entry.unlink(missing_ok=True)
