import json
import shutil

import pytest

import utgen
from utgen.cli import main
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model


def test_the_cores_own_model_gives_the_image_that_came_with_it(loadable, speller, tmp_path, capsys):
    utgen.save(speller(2), tmp_path / "model")
    assert (
        main(["pack", str(tmp_path / "model"), str(loadable), "-o", str(tmp_path / "own.bin"), "--json"]) == 0
    )
    image, said = (tmp_path / "own.bin").read_bytes(), json.loads(capsys.readouterr().out)
    assert image == (loadable / "alpha.bin").read_bytes()
    assert said["bytes"] == len(image)
    assert image[4:8] == image[-4:] == said["fingerprint"].to_bytes(4, "little")
    assert set(said["vector_scales"]) == {"a", "b", "c"}


def test_scales_symbols_and_absent_biases_are_data(loadable, speller, tmp_path):
    other = speller(5, letters="uvwxyz", embedding_scale=4.0, biases=False)
    options = Options.parse(other.options.model_dump(exclude_none=True) | {"norm_epsilon": 1e-3})
    other = Model(options, other.tensors, other.calibration)
    packed = utgen.pack(other, loadable, tmp_path / "other.bin")
    core = utgen.generate(other, tmp_path / "core", lanes=4, name="alpha", weights="loadable")
    assert (
        packed.image.read_bytes()
        == (core / "alpha.bin").read_bytes()
        != (loadable / "alpha.bin").read_bytes()
    )
    sources = {path.name: path.read_bytes() for path in (core / "rtl").iterdir()}
    assert sources == {path.name: path.read_bytes() for path in (loadable / "rtl").iterdir()}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"heads": 1}, "heads is 1 in the model and 2 in the core"),
        ({"width": 6}, "the width is 6 in the model and 4 in the core"),
        ({"transition": 5}, "transition.hidden is 5 x 4 in the model and 6 x 4 in the core"),
        ({"encoder_steps": 3}, "encoder.max_steps is 3 in the model and 2 in the core"),
        ({"end": None}, "decoder.end is absent in the model and 1 in the core"),
        ({"threshold": 0.5}, "halting.threshold is 0.5 in the model and 0.99 in the core"),
        ({"layers": 2}, "layers.1.self_attention.query is 4 x 4 in the model and absent in the core"),
        ({"final_norm": True}, "logits is 6 x 4 after a norm in the model and 6 x 4 in the core"),
        ({"kernels": (3, 3)}, "depthwise1.tap0 is present in the model and absent in the core"),
    ],
)
def test_a_misfit_is_named(loadable, speller, tmp_path, change, named):
    with pytest.raises(utgen.InputError, match=named):
        utgen.pack(speller(1, **change), loadable, tmp_path / "image.bin")
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_image_is_replaced(loadable, speller, tmp_path):
    image, notes = tmp_path / "image.bin", tmp_path / "notes.txt"
    notes.write_text("mine")
    first = utgen.pack(speller(1), loadable, image).image.read_bytes()
    for paths in (
        {"output": notes},
        {"output": image, "vectors": notes},
        {"output": image, "vectors": image},
    ):
        with pytest.raises(utgen.InputError, match=r"did not write it|its own file"):
            utgen.pack(speller(3), loadable, **paths)
    with pytest.raises(utgen.InputError, match="the core's own model"):
        utgen.pack(speller(3), loadable, loadable / "alpha.bin")
    assert (notes.read_text(), image.read_bytes()) == ("mine", first)
    assert utgen.pack(speller(3), loadable, image).image.read_bytes() != first


def test_a_core_with_another_layout_is_refused(loadable, speller, tmp_path):
    core = shutil.copytree(loadable, tmp_path / "core")
    image = bytearray((core / "alpha.bin").read_bytes())
    image[8] ^= 1
    (core / "alpha.bin").write_bytes(image)
    with pytest.raises(utgen.InputError, match="not the image of the core's own model"):
        utgen.pack(speller(1), core, tmp_path / "image.bin")
