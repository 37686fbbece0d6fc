import contextlib
import itertools
import json
import shutil
from pathlib import Path

import pytest

from utgen_golden.support.errors import InputError
from utgen_golden.support.output import (
    finish_interrupted_write,
    replace_folder,
    require_replaceable_folder,
    write_file,
)

OLD = {"core.json": "old", "rtl/old.v": "old", "gone/file": "old"}
NEW = {"core.json": "new", "rtl/new.v": "new"}
MINE = {"notes.txt": "mine", "rtl/mine.v": "mine"}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write(folder, files, kind="core"):
    with replace_folder(folder, kind) as staging:
        fill(staging, files)


def contents(folder):
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    return {name: file.read_text() for name, file in files.items() if not name.startswith(".utgen")}


@pytest.fixture
def core(tmp_path):
    write(tmp_path / "core", OLD)
    fill(tmp_path / "core", MINE)
    return tmp_path / "core"


def test_replaces_its_own_files_and_keeps_the_users(core):
    write(core, NEW)
    assert contents(core) == NEW | MINE
    assert not (core / "gone").exists()


def test_the_folder_may_be_the_working_directory(core, monkeypatch):
    monkeypatch.chdir(core)
    write(Path(), NEW)
    assert contents(Path()) == NEW | MINE


@pytest.mark.parametrize(
    ("files", "kind", "message"),
    [
        ({"notes.txt": "new"}, "core", r"notes\.txt is in the way"),
        (NEW, "model", "holds a core, not a model"),
    ],
)
def test_a_refusal_changes_nothing(core, files, kind, message):
    with pytest.raises(InputError, match=message):
        write(core, files, kind)
    assert contents(core) == OLD | MINE


def test_refuses_what_it_did_not_write(tmp_path):
    fill(tmp_path, MINE)
    for path, message in {
        "": "is not empty",
        "notes.txt": "is a file",
        "notes.txt/core": "cannot write",
    }.items():
        with pytest.raises(InputError, match=message):
            write(tmp_path / path, NEW)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["notes.txt", "rtl"]


def test_a_manifest_reaches_nothing_outside_its_folder(core):
    fill(core.parent, {"outside": "mine"})
    listed = [*OLD, "../outside", str(core.parent / "outside")]
    (core / ".utgen/manifest.json").write_text(
        json.dumps({"kind": "core", "files": dict.fromkeys(listed, "")})
    )
    write(core, NEW)
    assert (core.parent / "outside").read_text() == "mine"


def test_an_edited_file_is_set_aside(core):
    name = next(iter(OLD))
    fill(core, {name: "my macro"})
    with pytest.warns(UserWarning, match="had been edited"):
        write(core, NEW)
    [kept] = (core / ".utgen/edited").glob("*/*")
    assert kept.read_text() == "my macro"


def test_a_place_that_cannot_be_written_is_refused_at_once(tmp_path):
    fill(tmp_path, {"file": "mine"})
    with pytest.raises(InputError, match="not a folder"):
        require_replaceable_folder(tmp_path / "file" / "core", "core")


def test_a_failed_block_leaves_no_trace(core):
    for folder in (core, core.parent / "fresh"):
        with pytest.raises(KeyboardInterrupt), replace_folder(folder, "core") as staging:
            fill(staging, NEW)
            raise KeyboardInterrupt
    assert contents(core) == OLD | MINE
    assert list(core.parent.iterdir()) == [core]


def test_an_interruption_at_any_move_loses_nothing(core, tmp_path, monkeypatch):
    """Ctrl-C leaves the old files or the new. A copy taken at that moment stands for a killed process."""
    for moment in itertools.count():
        folder = shutil.copytree(core, tmp_path / f"interrupted{moment}")
        killed, calls = tmp_path / f"killed{moment}", itertools.count()

        def interrupting(operation, folder=folder, killed=killed, calls=calls, moment=moment):
            def call(*arguments, **keywords):
                if next(calls) == moment:
                    shutil.copytree(folder, killed)
                    raise KeyboardInterrupt
                return operation(*arguments, **keywords)

            return call

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            for name in ("rename", "replace", "unlink"):
                patch.setattr(Path, name, interrupting(getattr(Path, name)))
            write(folder, NEW)
        if not killed.exists():
            break
        assert contents(folder) in (OLD | MINE, NEW | MINE)
        assert not {"old", "new"} <= set(contents(killed).values())
        finish_interrupted_write(read := shutil.copytree(killed, tmp_path / f"read{moment}"))
        assert contents(read) in (OLD | MINE, NEW | MINE)
        write(killed, {"core.json": "newer"})
        assert contents(killed) == {"core.json": "newer"} | MINE
    assert moment > 6


def test_finishing_a_move_follows_no_link_out_of_the_folder(core):
    fill(core.parent, {"papers/thesis.tex": "mine"})
    (core / ".utgen/moving").symlink_to(core.parent / "papers")
    with pytest.raises(InputError, match="remove the link"):
        finish_interrupted_write(core)
    assert contents(core.parent / "papers") == {"thesis.tex": "mine"}


def test_a_marked_file_replaces_only_its_like(tmp_path):
    page = tmp_path / "pages" / "report.html"
    write_file(page, "<!-- ours --> 1", mark="<!-- ours -->")
    write_file(page, "<!-- ours --> 2", mark="<!-- ours -->")
    with pytest.raises(InputError, match="utgen did not write it"):
        write_file(page, "<!-- other -->", mark="<!-- other -->")
    assert contents(tmp_path) == {"pages/report.html": "<!-- ours --> 2"}
