"""Files that take long to make, kept in the user's cache by a digest of everything that goes into them."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from filelock import FileLock

from utgen_golden.support.large import Bytes, pieces, zeros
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
    if found := unarchive(shelf, key):
        return {name: contents.tobytes() for name, contents in found.items()}
    files = make()
    archive(shelf, key, {name: [contents] for name, contents in files.items()}, most)
    return files


def archive(shelf: str, key: str, files: Mapping[str, Iterable[bytes]], most: int) -> None:
    """Each file comes in pieces. What cannot be kept is left out."""
    path = toolchain.cache_folder() / shelf / key
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _replacing(path) as partial, ZipFile(partial, "w") as zipped:
            for name, parts in files.items():
                with zipped.open(name, "w", force_zip64=True) as file:
                    file.writelines(parts)
        _forget_oldest(path.parent, most)


def unarchive(shelf: str, key: str) -> dict[str, Bytes]:
    """Nothing, if they are missing or damaged."""
    path = toolchain.cache_folder() / shelf / key
    with suppress(OSError, BadZipFile, EOFError, ValueError), ZipFile(path) as zipped:
        files = {member.filename: zeros(member.file_size) for member in zipped.infolist()}
        for name, contents in files.items():
            with zipped.open(name) as file:
                for piece in pieces(contents):
                    piece[:] = file.read(len(piece))
        path.touch()
        return files
    return {}


def forget(shelf: str, key: str) -> None:
    (toolchain.cache_folder() / shelf / key).unlink(missing_ok=True)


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
