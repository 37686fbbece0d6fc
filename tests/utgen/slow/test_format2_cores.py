"""Cores of format 2, against what the release that wrote them said."""

import dataclasses
import json

import pytest

import utgen
from utgen.cores.decoding import run_core
from utgen.cores.subject import Subject
from utgen_golden.reference.model import Model
from utgen_tb.core.checking import DAMAGE

INPUTS = ["1 2", "5", "3 3 4"]


@pytest.fixture(params=["static", "tied", "slots"])
def stored(released, request):
    return released / request.param


def said(core):
    return json.loads(core.with_suffix(".json").read_text())


def part(result, released):
    return {key: value for key, value in dataclasses.asdict(result).items() if key in released}


def test_info_and_decode_say_what_they_said(stored):
    info, released = utgen.info(stored, INPUTS), said(stored)
    for key in ("lanes", "multipliers", "cycles_per_token"):
        assert getattr(info, key) == released["info"][key]
    for kind, settings in {"greedy": {}, "sampled": {"temperature": 2, "seed": 5}}.items():
        for result, expected in zip(utgen.decode(stored, INPUTS, **settings), released[kind], strict=True):
            assert part(result, expected) == expected


def test_it_verifies_and_decodes_on_its_own_verilog(stored):
    result = utgen.verify(stored, count=2)
    assert (result.passed, result.failures) == (True, [])
    simulated = utgen.decode(stored, INPUTS, on="verilator")
    assert [reply.tokens for reply in simulated] == [reply["tokens"] for reply in said(stored)["greedy"]]


def test_packing_its_own_model_gives_its_own_image(stored, tmp_path):
    packed = utgen.pack(stored, stored, tmp_path / "image")
    assert packed.image.read_bytes() == (stored / f"{stored.name}_core.bin").read_bytes()


@pytest.mark.parametrize("stored", ["static", "tied"], indirect=True)
def test_other_weights_pass_its_own_testbench(stored, run_testbench, tmp_path):
    own = utgen.load(stored)
    tensors = {name: tensor[::-1] for name, tensor in own.tensors.items()}
    image, vectors = tmp_path / "other.bin", tmp_path / "other.txt"
    other = Model(own.options, tensors, own.calibration)
    if stored.name == "tied":  # Its embedding and its K have since gained operations.
        with pytest.raises(utgen.InputError, match="Generate the core again"):
            utgen.pack(other, stored, image)
        return
    utgen.pack(other, stored, image, vectors=vectors)
    assert "PASS: " in run_testbench(stored, IMAGE=image, VECTORS=vectors).stdout


@pytest.mark.parametrize(
    ("stored", "failure"),
    [("static", "was taken as whole"), ("tied", "not the error beat")],
    indirect=["stored"],
)
def test_the_bench_of_damaged_images_fails_on_a_core_without_checksums(stored, failure):
    subject = Subject(stored)
    checked = run_core(subject, subject.design(), [[1]], "icarus", scenarios=DAMAGE, trace=True, seed=0)
    assert failure in checked.simulation.failures[0]
