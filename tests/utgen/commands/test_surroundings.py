"""Commands in the surroundings that they really meet: odd folders, signals, limits and closed pipes."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import psutil
import pytest

import utgen
from utgen.cli import main
from utgen.store.integrity import digests
from utgen_golden.support.output import replace_folder
from utgen_tb.tools import toolchain

UTGEN = [sys.executable, "-m", "utgen"]


@pytest.mark.parametrize("name", ["my files", "it's", "a$b;c"])
def test_tools_work_in_a_folder_that_needs_no_quotes(name, tmp_path, monkeypatch):
    (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to(tmp_path / name)
    for folder in (tmp_path / name, tmp_path / "link"):
        monkeypatch.setenv("TMPDIR", str(folder))
        monkeypatch.setattr(tempfile, "tempdir", None)
        source = b"module a(input [3:0] x, output y); assign y = ^x; endmodule\n"
        with toolchain.scratch({"a.v": source}) as scratch:
            toolchain.check([toolchain.find("iverilog").path, "a.v"], scratch)
            toolchain.check([toolchain.find("yosys").path, "-p", "techmap; abc -lut 4", "a.v"], scratch)
            assert name not in str(scratch.resolve())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_tools_and_removes_their_folder(number, pristine, tmp_path):
    """The stand-in for Icarus starts a process of its own, as make does."""
    (tools := tmp_path / "bin").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    for name in ("iverilog", "vvp"):
        script = '[ "$1" = -V ] && exec echo version 13.0\nsleep 600 &\ntouch "$TMPDIR/begun"\nwait\n'
        (tools / name).write_text(f"#!/bin/sh\n{script}")
        (tools / name).chmod(0o755)
    environment = os.environ | {"TMPDIR": str(scratch), "PATH": f"{tools}:{os.environ['PATH']}"}
    with subprocess.Popen(
        [*UTGEN, "verify", pristine, "--simulator", "icarus"],
        env=environment,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while not list(scratch.glob("*/begun")):
            assert process.poll() is None
            time.sleep(0.05)
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
    assert (process.returncode, len(started), list(scratch.iterdir())) == (128 + number, 2, [])
    _, left = psutil.wait_procs(started, timeout=5)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
@pytest.mark.parametrize(
    ("limit", "most", "cure"),
    [(resource.RLIMIT_AS, 4_096_000_000, "ulimit -v"), (resource.RLIMIT_FSIZE, 20 << 10, "ulimit -f")],
)
def test_a_limit_of_the_shell_is_named(decoder_only, tmp_path, limit, most, cure):
    process = subprocess.run(
        [*UTGEN, "generate", decoder_only, "-o", tmp_path / "core", "--lanes", "1"],
        preexec_fn=lambda: resource.setrlimit(limit, (most, most)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, cure in process.stderr) == (2, True)
    assert "Traceback" not in process.stderr
    assert not any(tmp_path.iterdir())


def test_a_tool_that_a_limit_on_files_stops_has_not_failed_a_check(tmp_path, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (512, 512))
    with pytest.raises(utgen.InputError, match="ulimit -f"):
        toolchain.run(["sh", "-c", "ulimit -f 1; exec head -c 9000 /dev/zero > file"], tmp_path)


@pytest.mark.parametrize("state", ["ready", "moving"])
@pytest.mark.parametrize("arguments", ["decode CORE ab", "decode CORE/model ab", "pack MODEL CORE -o IMAGE"])
def test_the_next_command_finishes_a_move_that_was_killed(command, model, core, tmp_path, state, arguments):
    """A copy taken as the folder `state` appears stands for what `kill -KILL` leaves."""
    killed, rename = tmp_path / "killed", Path.rename

    def copying(path, target):
        rename(path, target)
        if target.name == state:
            shutil.copytree(core, killed)

    with pytest.MonkeyPatch.context() as patch, replace_folder(core, "core") as staging:
        shutil.copytree(core, staging, ignore=shutil.ignore_patterns(".utgen"), dirs_exist_ok=True)
        (staging / "DATASHEET.md").touch()
        patch.setattr(Path, "rename", copying)
    places = {"CORE": killed, "CORE/model": killed / "model", "MODEL": model, "IMAGE": tmp_path / "image"}
    command(*(places.get(word, word) for word in arguments.split()))
    assert digests(killed) == digests(core)


def test_the_work_goes_on_when_nobody_reads(model, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    plot = tmp_path / "plot.svg"
    status = subprocess.call([*UTGEN, "sweep", model, "1", "-o", plot], stdout=writing, stderr=writing)
    os.close(writing)
    assert (status, plot.exists()) == (0, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has such a device")
def test_a_result_that_cannot_be_written_is_no_success(model, monkeypatch, capsys):
    with Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        assert main(["decode", str(model), "ab"]) == 2
    assert "cannot write the result" in capsys.readouterr().err


@pytest.mark.parametrize("on", ["float", "integer"])
def test_values_past_floating_point_are_refused(model, on):
    loaded = utgen.load(model)
    huge = {name: 1e200 * tensor.astype(float) for name, tensor in loaded.tensors.items()}
    with pytest.raises(utgen.InputError, match="range of floating point"):
        utgen.decode(utgen.Model(loaded.options, huge, loaded.calibration), "ab", on=on)


@pytest.mark.parametrize("on", ["float", "integer"])
def test_a_huge_embedding_scale_is_named(command, model, tmp_path, on):
    options = shutil.copytree(model, tmp_path / "model") / "model.toml"
    options.write_text(options.read_text().replace("embedding_scale = 1.0", "embedding_scale = 1e200"))
    assert "embedding_scale" in command("decode", options.parent, "ab", "--on", on, status=2)["error"]


def test_the_memory_for_one_word_does_not_follow_the_context(tiny):
    """A single matrix of scores at this context would take 268 MB."""
    model = tiny(max_length=4096, end=tuple(range(6)))
    tracemalloc.start()
    try:
        [result] = utgen.decode(model, "abc")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert len(result.tokens) == 1
