"""Whatever a file holds, a command gives a result or a message: no traceback, and nothing lost."""

import json
import shutil

import numpy as np
import pytest

import utgen
from utgen.store.folder import read_core
from utgen_golden.formats.sound import read_sound
from utgen_golden.support.output import RECORD, replace_folder


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["model.toml", "weights.safetensors", "calibration.txt"])
def test_a_model_folder(fuzz, model, tmp_path, name):
    folder = shutil.copytree(model, tmp_path / "model")
    fuzz(folder / name, lambda: utgen.decode(folder, [[1, 2]]))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_published_model(fuzz, checkpoint, family, tmp_path, name):
    folder = shutil.copytree(checkpoint(family), tmp_path / "model")
    fuzz(folder / name, lambda: utgen.decode(folder, [[1, 2]], on="float", max_tokens=1))


@pytest.fixture(scope="module")
def chatting(transformers_model, add_tokenizer, tmp_path_factory):
    """In shards, with every file that is read beside them."""
    folder = tmp_path_factory.mktemp("chatting")
    transformers_model("llama", vocab_size=270).save_pretrained(folder, max_shard_size="30KB")
    (add_tokenizer(folder) / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>"}')
    return folder


@pytest.mark.parametrize(
    "name",
    [
        "tokenizer.json",
        "tokenizer_config.json",
        "chat_template.jinja",
        "generation_config.json",
        "model.safetensors.index.json",
    ],
)
def test_the_files_beside_a_published_model(fuzz, chatting, tmp_path, name):
    folder = shutil.copytree(chatting, tmp_path / "model")
    fuzz(folder / name, lambda: utgen.decode(folder, "the café", chat=True, on="float", max_tokens=1))


def test_exact_calibration_inputs(fuzz, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "calibration.json").write_text('[\n"abc",\n"fe"\n]')
    fuzz(folder / "calibration.json", lambda: utgen.load(folder))


def test_running_text(fuzz, model, tmp_path):
    (text := tmp_path / "text.txt").write_text("abc\t12\nfe\nd\t331\n")
    fuzz(text, lambda: utgen.evaluate(model, text=text, on="float"))


def test_running_text_in_utf_16_is_refused(chatting, tmp_path):
    (text := tmp_path / "text.txt").write_text("the cat sat", "utf-16-le")
    with pytest.raises(utgen.InputError, match="not UTF-8"):
        utgen.evaluate(chatting, text=text, on="float")


@pytest.mark.parametrize("name", ["core.json", "model/model.toml", "model/integer.safetensors"])
def test_a_core_folder(fuzz, core, name):
    fuzz(core / name, lambda: utgen.info(core, [[1]]))


def test_a_core_of_the_first_release(fuzz, released, tmp_path):
    core = shutil.copytree(released / "chip", tmp_path / "core")
    fuzz(core / "core.json", lambda: utgen.decode(core, [[1]], max_tokens=1))


def test_an_image_for_a_host(fuzz, core, model, tmp_path):
    fuzz(core / "utgen_core.bin", lambda: utgen.pack(model, core, tmp_path / "image"))


def test_a_memory_image(fuzz, core):
    fuzz(core / "rtl" / "utgen_core_weights.hex", lambda: read_core(core).rtl())


@pytest.mark.parametrize("heading", ["", "input,output\n", "word,id,pronunciation\n"])
def test_rows(fuzz, model, tmp_path, heading):
    rows = ["abc,12", '"fe",5', "d,331"]
    (pairs := tmp_path / "pairs.csv").write_text(
        heading + "\n".join(row.replace(",", ",7,") if "id" in heading else row for row in rows)
    )
    assert utgen.evaluate(model, pairs, on="float").inputs == 3
    fuzz(pairs, lambda: utgen.evaluate(model, pairs, on="float"))


def test_the_record_of_a_folder(fuzz, tmp_path):
    folder = tmp_path / "folder"

    def write():
        with replace_folder(folder, "core") as staging:
            (staging / "rtl").mkdir()
            (staging / "rtl" / "a.v").write_text("ours")

    write()
    for file in (folder / "notes", tmp_path / "x"):
        file.write_text("mine")
    fuzz(folder / RECORD, write)
    for files in (
        [[1, 2]],
        {"": "0"},
        {".": "0"},
        {"rtl/..": "0"},
        {str(tmp_path / "x"): "0"},
        {"x" * 999: "0"},
    ):
        (folder / RECORD).write_text(json.dumps({"kind": "core", "files": files}))
        with pytest.raises(utgen.InputError):
            write()
    assert (folder / "notes").read_text() == (tmp_path / "x").read_text() == "mine"


@pytest.mark.parametrize(
    "name", ["modules.json", "1_Pooling/config.json", "tokenizer_config.json", "vocab.txt"]
)
def test_the_files_beside_an_encoder(fuzz, embedder, tmp_path, name):
    folder = shutil.copytree(embedder, tmp_path / "model")
    fuzz(folder / name, lambda: utgen.embed(folder, "the café", on="float"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["config.json", "generation_config.json"])
def test_a_speech_model(fuzz, checkpoint, clip, name):
    folder, sound = checkpoint("whisper"), clip(0.05)
    fuzz(folder / name, lambda: utgen.decode(folder, sound, on="float", max_tokens=1))


def with_a_wrong_field(data, generator):
    """Most of what a sound file's reader decides on lies in its first bytes."""
    at = generator.randrange(len(data) if generator.random() < 0.3 else 64)
    field = generator.choice([b"\0\0\0\0", b"\xff\xff\xff\x7f", b"\xff" * 4, b"\x7f", generator.randbytes(2)])
    return data[:at] if generator.random() < 0.2 else data[:at] + field + data[at + len(field) :]


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        ("a.wav", None),
        ("a.wav", "FLOAT"),
        ("a.flac", None),
        ("a.mp3", None),
        ("a.ogg", None),
        ("a.aiff", None),
    ],
)
def test_sound(fuzz, clip, name, subtype):
    file = clip(0.1, name, 44100, 2, subtype)

    def read():
        assert np.isfinite(read_sound(file, 16000)).all()

    fuzz(file, read, with_a_wrong_field)
