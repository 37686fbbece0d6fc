"""Whether a core's files are still those that `generate` wrote."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

_BINARY = (".bin", ".safetensors")
_BLOCK_BYTES = 1 << 20


def digest(file: Path) -> str:
    """A text file's is the same with either kind of line end, since git changes those."""
    with file.open("rb") as opened:
        if file.suffix in _BINARY:
            return hashlib.file_digest(opened, "sha256").hexdigest()
        found = hashlib.sha256()
        for block in line_blocks(opened):
            found.update(block.replace(b"\r\n", b"\n"))
        return found.hexdigest()


def line_blocks(text: BinaryIO) -> Iterator[bytes]:
    """Whole lines, some at a time, since a memory's image may have gigabytes."""
    while block := text.read(_BLOCK_BYTES):
        yield block + text.readline()


def digests(folder: Path) -> dict[str, str]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): digest(file) for file in files}


def source_digests(*packages: ModuleType) -> list[str]:
    """Of utgen's own code and templates, for the key of a result that is kept."""
    files = (file for package in packages for file in sorted(Path(package.__path__[0]).rglob("*")))
    return [digest(file) for file in files if file.is_file() and file.parent.name != "__pycache__"]


def changes(folder: Path, expected: dict[str, str]) -> dict[str, str]:
    """What has happened to each file that is not as `expected`, by its path."""
    found = {}
    for path, wanted in expected.items():
        if not (file := folder / path).is_file():
            found[path] = f"{file} is missing."
        elif digest(file) != wanted:
            found[path] = f"{file} has been changed or cut short."
    return found
