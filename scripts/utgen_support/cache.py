"""Files that take long to make, kept in the user's cache by a digest of everything that goes into them."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from utgen_support import toolchain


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


def put(made: Path, path: Path) -> None:
    """Nobody ever finds half a file in the cache."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    shutil.copy(made, partial)
    partial.replace(path)


def _forget_oldest(shelf: Path, most: int) -> None:
    with FileLock(shelf / "tidy.lock"):
        files = sorted((path for path in shelf.iterdir() if not path.suffix), key=os.path.getmtime)
        for path in files[:-most]:
            path.unlink()
            path.with_suffix(".lock").unlink(missing_ok=True)
