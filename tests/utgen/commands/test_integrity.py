"""A core whose files are no longer those that were generated."""

import shutil
from types import SimpleNamespace

import pytest

import utgen
from utgen.cores import subject, verifying
from utgen.store import integrity
from utgen.store.folder import read_core


@pytest.fixture
def unsimulated(monkeypatch):
    """A simulation that passes, so that each fault has to be found in the files."""

    def run_core(subject, *_, **__):
        subject.core.rtl()
        simulation = SimpleNamespace(failures=[], tests=1)
        return SimpleNamespace(
            simulation=simulation, tokens_checked=1, tensors_checked=1, replies=[], cycles=[]
        )

    monkeypatch.setattr(verifying, "run_core", run_core)


@pytest.fixture
def core_with(pristine, released, tmp_path):
    """A copy of a core that has its digests in `record`.

    The first release kept them only in `.utgen`, which a copy made with `cp core/*` lacks.
    """

    def copy(record):
        core = shutil.copytree(pristine if record == "core.json" else released / "chip", tmp_path / "copy")
        if record != ".utgen":
            shutil.rmtree(core / ".utgen")
        return core

    return copy


def files_of(core):
    files = sorted(file for file in core.rglob("*") if file.is_file() and ".utgen" not in file.parts)
    one_of_a_kind = {
        (file.parent, file.suffix if file.parent.name == "rtl" else file.name): file for file in files
    }
    return [file for file in one_of_a_kind.values() if file.name != "core.json"]


@pytest.mark.parametrize("record", ["core.json", ".utgen", "none"])
def test_every_file_that_is_cut_emptied_or_deleted_is_named(core_with, unsimulated, record):
    core = core_with(record)
    assert utgen.verify(core).passed
    for file in files_of(core):
        if (record, file.name) == ("none", "calibration.txt"):
            continue  # A model need have none, and nothing says that this one had.
        whole = file.read_bytes()
        for left in (whole[: min(100, len(whole) // 2)].rstrip(), b"", None):
            file.unlink() if left is None else file.write_bytes(left)
            named = file.parent if file.name == "model.toml" else file
            assert str(named) in "".join(utgen.verify(core).failures), (file, left)
        file.write_bytes(whole)


def test_other_line_ends_are_no_change_and_edited_verilog_is_judged_by_simulation(core, unsimulated):
    for file in files_of(core):
        if file.suffix not in (".bin", ".safetensors"):
            file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    with (core / "rtl" / "utgen_core.v").open("a") as top:
        top.write("// a note\n")
    with pytest.warns(UserWarning, match=r"utgen_core\.v has been changed"):
        assert utgen.verify(core).passed


@pytest.mark.parametrize("record", ["core.json", ".utgen"])
@pytest.mark.parametrize("name", ["weights.safetensors", "calibration.txt"])
def test_another_model_inside_a_core_is_refused(command, core_with, tiny, tmp_path, record, name):
    core = core_with(record)
    other = tiny(seed=2)
    (other / "calibration.txt").write_text((core / "model" / "calibration.txt").read_text() * 2)
    shutil.copy(other / name, core / "model")
    for arguments in (
        ["generate", core, "-o", tmp_path / "other"],
        ["decode", core, "1", "--ids", "--on", "float"],
    ):
        error = command(*arguments, status=2)["error"]
        assert f"{name} has been changed" in error
        assert f"utgen generate {core / 'model'}" in error


def test_with_no_record_the_weights_that_lie_in_a_core_are_taken(core_with, tiny, tmp_path):
    core = core_with("none")
    shutil.copy(tiny(seed=2) / "weights.safetensors", core / "model")
    images = [
        utgen.pack(each, core, tmp_path / "image").image.read_bytes() for each in (core, core / "model")
    ]
    assert images[0] == images[1] != (core / "chip.bin").read_bytes()


@pytest.mark.parametrize("arguments", [["verify"], ["lint"], ["synth"], ["decode", "ab", "--on", "icarus"]])
def test_a_missing_rtl_file_is_a_failed_check_for_every_command(command, core, arguments):
    (core / "rtl" / "utgen_core.v").unlink()
    assert "utgen_core.v is missing" in str(command(arguments[0], core, *arguments[1:], status=1))


def test_digests_do_not_depend_on_how_much_is_read_at_once(core, monkeypatch):
    for file in core.glob("rtl/*"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setattr(integrity, "_BLOCK_BYTES", 3)
    opened = read_core(core)
    assert (integrity.changes(core, opened.manifest.files), opened.changed_images()) == ({}, [])


def test_a_stored_core_is_not_compiled_again(core, tiny, tmp_path, monkeypatch):
    monkeypatch.delattr(subject, "compile_model")
    [reply] = utgen.decode(core, "abc", on="icarus")
    assert utgen.info(core, "abc").predictions[0].cycles == reply.cycles
    assert (
        utgen.pack(tiny(seed=2), core, tmp_path / "image").bytes == (core / "utgen_core.bin").stat().st_size
    )
