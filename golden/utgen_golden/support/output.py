"""Writing files and folders whole or not at all, without touching what utgen did not write.

A folder that utgen wrote has a `.utgen` folder inside, whose manifest lists the files that are utgen's. Only
those are ever deleted, and one that has been edited since is set aside instead. The folder itself stays where
it is, so it may be a mount point or a shell's working directory, and a user's files in it are not even moved.
"""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from utgen_golden.support.errors import InputError
from utgen_golden.support.large import Contents, pieces

PathLike = str | os.PathLike[str]

RECORD = ".utgen/manifest.json"


def write_file(path: PathLike, content: str | Contents, *, mark: str | None = None) -> None:
    """Write a file in one move. With `mark`, a file is replaced only if that text is near its start."""
    path = Path(path)
    with _writing(path):
        if mark is not None:
            require_replaceable_file(path, mark)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                file.writelines(pieces(content.encode() if isinstance(content, str) else content))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def require_replaceable_file(path: PathLike, mark: str) -> None:
    """Refuse now what `write_file` would refuse after long work."""
    _require_writable(Path(path).parent)
    with _writing(Path(path)), suppress(FileNotFoundError), Path(path).open("rb") as file:
        if (start := file.read(4096)) and mark.encode() not in start:
            raise InputError(f"{path} exists and utgen did not write it; choose another name or remove it")


def require_replaceable_folder(path: PathLike, kind: str) -> None:
    """Refuse now what `replace_folder` would refuse after long work."""
    with _writing(Path(path)):
        _Folder(Path(path), kind).require_replaceable()
        _require_writable(Path(path))


@contextmanager
def replace_folder(path: PathLike, kind: str) -> Iterator[Path]:
    """Give an empty staging folder whose files replace utgen's files in `path`, if the block succeeds.

    `path` must be absent, empty, or written by utgen as the same `kind` of folder ("model", "core").
    """
    folder = _Folder(Path(path), kind)
    with _writing(folder.path):
        folder.require_replaceable()
        created = not folder.path.exists()
        folder.records.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder.records / "lock"), folder.stage() as staging:
                yield staging
        except BaseException:
            if not folder.manifest.exists():
                shutil.rmtree(folder.records, ignore_errors=True)
                if created:
                    _remove_if_empty(folder.path)
            raise


def finish_interrupted_write(path: PathLike) -> None:
    """Before a folder is read: if utgen was killed while replacing it or the one above, complete that."""
    for folder in (Path(path), Path(path).parent):
        if os.path.isfile(folder / RECORD) and _Folder(folder, kind="").is_half_replaced():  # noqa: PTH113
            with _writing(folder), FileLock(folder / ".utgen" / "lock"):
                _Folder(folder, kind=read_record(folder)[0]).finish()


def read_record(folder: Path) -> tuple[str, dict[str, str]]:
    """The kind of a folder that utgen wrote, and the SHA-256 digest that each of its files had then."""
    try:
        record = _Record.model_validate_json((folder / RECORD).read_bytes())
    except ValidationError:
        raise InputError(
            f"{folder / RECORD} is damaged, so utgen cannot tell its own files there from yours; "
            "choose a new or empty folder"
        ) from None
    return record.kind, record.files


class _Record(BaseModel):
    kind: str
    files: dict[Annotated[str, Field(pattern=r"^/?([^/\x00]{1,255}/)*[^/\x00]{1,255}$")], str]


class _Folder:
    """New files pass through `staging`, `ready` and `moving`; the name says how far a write had come."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        self.kind = kind
        self.records = path / ".utgen"
        self.manifest = path / RECORD
        self.staging, self.ready, self.moving = (self.records / n for n in ("staging", "ready", "moving"))

    def require_replaceable(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise InputError(f"{self.path} is a file; choose a new or empty folder")
        if self.manifest.exists():
            self.owned()
        elif any(entry != self.records for entry in self.path.iterdir()):
            raise InputError(
                f"{self.path} is not empty, and is not a {self.kind} folder that utgen wrote; "
                "choose a new or empty folder"
            )

    def owned(self) -> dict[Path, str]:
        """Each file that utgen wrote, and its digest then."""
        if not self.manifest.exists():
            return {}
        kind, files = read_record(self.path)
        if kind != self.kind:
            raise InputError(f"{self.path} holds a {kind}, not a {self.kind}; choose another folder")
        return {self.path / name: digest for name, digest in files.items() if self.holds(self.path / name)}

    def holds(self, file: Path) -> bool:
        inside = file.is_relative_to(self.path) and ".." not in file.relative_to(self.path).parts
        return inside and file.parent.resolve().is_relative_to(self.path.resolve())

    def is_half_replaced(self) -> bool:
        return self.ready.exists() or self.moving.exists()

    @contextmanager
    def stage(self) -> Iterator[Path]:
        self.finish()
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir()
        try:
            yield self.staging
            self.require_room()
            self.staging.rename(self.ready)
            self.finish()
        except BaseException:
            shutil.rmtree(self.staging, ignore_errors=True)
            self.finish()  # Past `ready` the only way to a whole folder is forward.
            raise

    def require_room(self) -> None:
        owned = self.owned()
        for entry in self.staging.rglob("*"):
            target = self.path / entry.relative_to(self.staging)
            is_folder = target.is_dir() and not target.is_symlink()
            free = entry.is_dir() if is_folder else target in owned or not os.path.lexists(target)
            if not free:
                raise InputError(f"{target} is in the way and utgen did not write it; move it elsewhere")

    def finish(self) -> None:
        """Complete a write that has all its files, from wherever it stopped. Old and new never mix."""
        self.require_no_links_out()
        if self.ready.exists():
            for file, digest in self.owned().items():
                if file.is_file() and _digest(file) != digest:
                    self.set_aside(file)
                elif file.is_symlink() or file.is_file():
                    file.unlink()
                for parent in file.relative_to(self.path).parents[:-1]:
                    _remove_if_empty(self.path / parent)
            manifest = {
                "kind": self.kind,
                "files": {name: _digest(self.ready / name) for name in _files(self.ready)},
            }
            write_file(self.manifest, json.dumps(manifest, indent=1) + "\n")
            self.ready.rename(self.moving)
        if self.moving.exists():
            for name in _files(self.moving):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.moving / name).replace(self.path / name)
            shutil.rmtree(self.moving)

    def require_no_links_out(self) -> None:
        """A folder from somebody else must not be able to move files in or out of itself."""
        for waiting in filter(Path.exists, (self.ready, self.moving)):
            for name in _files(waiting):
                if not (self.holds(waiting / name) and self.holds(self.path / name)):
                    raise InputError(f"a link leads {self.path / name} out of {self.path}; remove the link")

    def set_aside(self, file: Path) -> None:
        kept = self.records / "edited" / _digest(file)[:8] / file.name
        kept.parent.mkdir(parents=True, exist_ok=True)
        file.replace(kept)
        warnings.warn(f"{file} had been edited, so that version is kept as {kept}", stacklevel=1)


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"cannot write in {nearest}, which is read-only or not a folder; choose another place"
        )


def _files(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if not file.is_dir())


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
