"""Files that take long to make, kept in the user's cache by a digest of everything that goes into them."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from filelock import FileLock

from utgen_tb.tools import toolchain


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def kept(shelf: str, key: str, make: Callable[[Path], Path], most: int) -> Path:
    """The file for `key`. Unless the cache has it, `make` makes it in an empty folder.

    A shelf holds the `most` files that were last asked for.
    """
    path = toolchain.cache_folder() / shelf / key
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with toolchain.scratch({}) as folder:
                put(make(folder), path)
            _forget_oldest(path.parent, most)
        path.touch()
    return path


def archived(shelf: str, key: str, make: Callable[[], dict[str, bytes]], most: int) -> dict[str, bytes]:
    """Likewise for contents, by name. If they are damaged or cannot be kept, they are only made again."""
    path = toolchain.cache_folder() / shelf / key
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
        path.touch()
        return files
    files = make()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _replacing(path) as partial, ZipFile(partial, "w") as archive:
            for name, contents in files.items():
                archive.writestr(name, contents)
        _forget_oldest(path.parent, most)
    return files


def put(made: Path, path: Path) -> None:
    with _replacing(path) as partial:
        shutil.copy(made, partial)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Nobody ever finds half a file in the cache."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _forget_oldest(shelf: Path, most: int) -> None:
    with FileLock(shelf / "tidy.lock"):
        files = sorted((path for path in shelf.iterdir() if not path.suffix), key=os.path.getmtime)
        for path in files[:-most]:
            path.unlink()
            path.with_suffix(".lock").unlink(missing_ok=True)
