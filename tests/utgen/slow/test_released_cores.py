"""Cores of format 1, against what the release that wrote them said."""

import dataclasses
import hashlib
import json

import pytest

import utgen
from utgen.integration.image import image_bytes
from utgen.store import migration, program_file
from utgen.store.folder import read_core
from utgen_golden.formats import integer_file
from utgen_golden.model.settings import Settings
from utgen_golden.reference.model import Model
from utgen_hdl.isa.geometry import Geometry


def includes(result, released):
    return {key: value for key, value in dataclasses.asdict(result).items() if key in released} == released


def test_info_and_decode_say_what_they_said(released_core):
    said, inputs = json.loads(released_core.with_suffix(".json").read_text()), ["1 2", "5", "3 3 4"]
    with pytest.warns(UserWarning, match="its cycles are an estimate"):
        info = dataclasses.asdict(utgen.info(released_core, inputs))
    assert said["info"].pop("options").items() <= info["options"].items()
    info["fits"] = [part for part in info["fits"] if "UltraScale+" not in part]  # which it did not know
    for key in said["info"].keys() - {"predictions", "cycles_per_token", "multiplier_use", "halting"}:
        assert info[key] == said["info"][key]
    assert not info["has_program"]
    assert info["cycles_per_token"] == pytest.approx(said["info"]["cycles_per_token"], rel=0.1)
    for kind, settings in {"greedy": {}, "sampled": {"temperature": 2, "seed": 5}}.items():
        for result, released in zip(utgen.decode(released_core, inputs, **settings), said[kind], strict=True):
            assert includes(result, released)


def test_packing_its_own_model_gives_its_own_image(released_core, tmp_path):
    packed = utgen.pack(released_core, released_core, tmp_path / "image")
    assert packed.image.read_bytes() == (released_core / f"{released_core.name}.bin").read_bytes()


def test_other_weights_pass_its_own_testbench(released_core, run_testbench, tmp_path):
    own = utgen.load(released_core)
    tensors = {name: tensor[::-1] for name, tensor in own.tensors.items()}
    image, vectors = tmp_path / "other.bin", tmp_path / "other.txt"
    utgen.pack(Model(own.options, tensors, own.calibration), released_core, image, vectors=vectors)
    assert "PASS: " in run_testbench(released_core, IMAGE=image, VECTORS=vectors).stdout
    assert "FAIL: a reply differs" in run_testbench(released_core, VECTORS=vectors).stdout


def test_it_has_no_room_for_dynamic_numbers(released, tmp_path):
    with pytest.raises(utgen.InputError, match="numbers is dynamic in the model and static in the core"):
        utgen.pack(released / "model", released / "prompted", tmp_path / "image", numbers="dynamic")


def test_generating_from_it_gives_a_core_of_today_with_its_integers(released_core, run_testbench, tmp_path):
    core = utgen.generate(released_core, tmp_path / "core")
    assert json.loads((core / "core.json").read_text())["format"] == 3
    assert utgen.decode(core, "3 3 4") == utgen.decode(released_core, "3 3 4")
    assert "PASS: " in run_testbench(core).stdout
    packed = utgen.pack(released_core, core, tmp_path / "image")
    assert packed.image.read_bytes() == (core / "utgen_core.bin").read_bytes()


@pytest.mark.parametrize("seed", range(12))
def test_the_layout_of_a_random_shape_is_found_again(released, seed):
    made = json.loads((released / "designs" / f"{seed}.json").read_text())
    data, geometry = (released / "designs" / f"{seed}.safetensors").read_bytes(), Geometry(**made["geometry"])
    choices = {"lanes": geometry.lanes, "rows": geometry.rows}
    choices["encoder"] = "host" if made["host_encoder"] else "chip"
    manifest = read_core(released / "chip").manifest.model_copy(update=choices)
    model = integer_file.from_schema(*migration.load_integers(manifest, data))
    design = program_file.from_schema(migration.load_program(manifest, lambda path: data), model)
    assert [memory.depth for memory in design.memories] == made["depths"]
    assert hashlib.sha256(image_bytes(design)).hexdigest() == made["image"]
    replies = model.decode(made["inputs"], Settings.sampling(3.0, seed))
    assert [reply.tokens for reply in replies] == [tokens for tokens, _ in made["sampled"]]
