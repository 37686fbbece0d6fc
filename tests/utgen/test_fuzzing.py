"""Whatever a file holds, a command gives a result or a message: no traceback, and nothing lost."""

import json
import os
import random
import re
import shutil
import warnings

import pytest

import utgen
from utgen.store.folder import read_core
from utgen_golden.support.output import RECORD, replace_folder

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
VALUES = [
    "0",
    "-1",
    "1e200",
    "1e-300",
    "nan",
    "99999999999999999999",
    '""',
    '"../x"',
    '"\\u0000"',
    "[]",
    "{}",
]
VALUES += ["true", "null", "[[1]]", "2.5", "3", "[" * 2000]
VALUE = re.compile(rb'"[^"\n]*"|-?\d[\d.e-]*|true|false|null')


def spoiled(data, generator):
    """Most of the changes keep the syntax, so that they reach what lies behind the parser."""
    at, values = generator.randrange(len(data)), list(VALUE.finditer(data))
    lines = data.splitlines(keepends=True)
    match generator.randrange(8):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + generator.randbytes(1) + data[at + 1 :]
        case 2:
            return b"".join(line for line in lines if generator.random() > 1 / len(lines))
        case 3 | 4 | 5 | 6 if values:
            value = generator.choice(values)
            return data[: value.start()] + generator.choice(VALUES).encode() + data[value.end() :]
    return (
        data[:at] + generator.choice([b"\t", b'"', b"\0", b"\r", b",", b"\xef\xbb\xbf", b"\n#"]) + data[at:]
    )


def fuzz(file, read):
    whole, refusals = file.read_bytes(), 0
    for seed in range(ROUNDS):
        file.write_bytes(data := spoiled(whole, random.Random(seed)))
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                read()
        except utgen.InputError as error:
            refusals += 1
            assert len(str(error)) > 20
        except Exception as error:
            error.add_note(f"seed {seed}: {data[:2000]!r}")
            raise
    assert refusals


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["model.toml", "weights.safetensors", "calibration.txt"])
def test_a_model_folder(model, tmp_path, name):
    folder = shutil.copytree(model, tmp_path / "model")
    fuzz(folder / name, lambda: utgen.decode(folder, [[1, 2]]))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_published_model(checkpoint, family, tmp_path, name):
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
def test_the_files_beside_a_published_model(chatting, tmp_path, name):
    folder = shutil.copytree(chatting, tmp_path / "model")
    fuzz(folder / name, lambda: utgen.decode(folder, "the café", chat=True, on="float", max_tokens=1))


def test_exact_calibration_inputs(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "calibration.json").write_text('[\n"abc",\n"fe"\n]')
    fuzz(folder / "calibration.json", lambda: utgen.load(folder))


def test_running_text(model, tmp_path):
    (text := tmp_path / "text.txt").write_text("abc\t12\nfe\nd\t331\n")
    fuzz(text, lambda: utgen.evaluate(model, text=text, on="float"))


@pytest.mark.parametrize("name", ["core.json", "model/model.toml", "model/integer.safetensors"])
def test_a_core_folder(core, name):
    fuzz(core / name, lambda: utgen.info(core, [[1]]))


def test_a_core_of_the_first_release(released, tmp_path):
    core = shutil.copytree(released / "chip", tmp_path / "core")
    fuzz(core / "core.json", lambda: utgen.decode(core, [[1]], max_tokens=1))


def test_an_image_for_a_host(core, model, tmp_path):
    fuzz(core / "utgen_core.bin", lambda: utgen.pack(model, core, tmp_path / "image"))


def test_a_memory_image(core):
    fuzz(core / "rtl" / "utgen_core_weights.hex", lambda: read_core(core).rtl())


@pytest.mark.parametrize("heading", ["", "input,output\n", "word,id,pronunciation\n"])
def test_rows(model, tmp_path, heading):
    rows = ["abc,12", '"fe",5', "d,331"]
    (pairs := tmp_path / "pairs.csv").write_text(
        heading + "\n".join(row.replace(",", ",7,") if "id" in heading else row for row in rows)
    )
    assert utgen.evaluate(model, pairs, on="float").inputs == 3
    fuzz(pairs, lambda: utgen.evaluate(model, pairs, on="float"))


def test_the_record_of_a_folder(tmp_path):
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
