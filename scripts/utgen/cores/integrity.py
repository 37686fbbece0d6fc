"""Whether a core's files are still those that `generate` wrote."""

import hashlib
from pathlib import Path

_BINARY = (".bin", ".safetensors")


def digest(file: Path) -> str:
    """A text file's is the same with either kind of line end, since git changes those."""
    if file.suffix in _BINARY:
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def digests(folder: Path) -> dict[str, str]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): digest(file) for file in files}


def changes(folder: Path, expected: dict[str, str]) -> dict[str, str]:
    """What has happened to each file that is not as `expected`, by its path."""
    found = {}
    for path, wanted in expected.items():
        if not (file := folder / path).is_file():
            found[path] = f"{file} is missing."
        elif digest(file) != wanted:
            found[path] = f"{file} has been changed or cut short."
    return found
