"""The model folder: `model.toml`, `weights.safetensors` and perhaps calibration inputs and a tokenizer."""

import os
import tomllib
from pathlib import Path

import tomli_w

from utgen_golden.formats.hub import is_hub_name
from utgen_golden.formats.published import (
    CONFIG_FILE,
    read_hub_model,
    read_published,
    read_tokenizer,
    refuse_adapter,
)
from utgen_golden.formats.rows import read_text
from utgen_golden.formats.samples import read_own_calibration, write_calibration
from utgen_golden.formats.tensor_file import map_tensors, write_tensors
from utgen_golden.model.options import Options
from utgen_golden.model.shape import Shape, placeholder, placeholders
from utgen_golden.model.tensors import unwrapped
from utgen_golden.model.weights import Stored
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError, prefixed
from utgen_golden.support.output import PathLike, finish_interrupted_write, replace_folder

EXAMPLES = Path(__file__).parents[1] / "examples"
OPTIONS_FILE, WEIGHTS_FILE = "model.toml", "weights.safetensors"
MAX_OPTIONS_BYTES = 16 << 20


def example_names() -> list[str]:
    return sorted(file.parent.name for file in EXAMPLES.glob(f"*/{OPTIONS_FILE}"))


def find_model(name: PathLike) -> Path:
    """The folder that `name` stands for. A model folder of that name goes before a bundled example."""
    finish_interrupted_write(name)
    path = Path(name)
    try:
        if (path / OPTIONS_FILE).is_file() or (path / CONFIG_FILE).is_file():
            return path
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if str(name) in example_names():
        return EXAMPLES / name
    cure = "utgen.from_state_dict makes one from a PyTorch checkpoint"
    if path.is_dir():
        refuse_adapter(path, name)
        raise InputError(
            f"{name} is not a model folder: it has no {OPTIONS_FILE} and no {CONFIG_FILE}. {cure}"
        )
    if path.exists():
        raise InputError(
            f"{name} is a file; give the folder that holds {OPTIONS_FILE} and {WEIGHTS_FILE}. {cure}"
        )
    raise InputError(
        f"{name} is neither a folder nor a bundled example ({', '.join(example_names())}) nor a name on "
        "Hugging Face's hub, which has the form OWNER/MODEL"
    )


def on_hub(name: PathLike) -> bool:
    """An existing path goes before a name on the hub."""
    return is_hub_name(str(name)) and not os.path.lexists(name)


def read_model(name: PathLike, context: int | None = None, *, weights: bool = True) -> Model:
    """Read and check a model folder, a bundled example, a folder that transformers saved, or a hub name.

    `context` sets the positions on each side. Without `weights`, only the shape is read or downloaded.
    """
    if on_hub(name):
        return read_hub_model(str(name), context, weights=weights)
    folder = find_model(name)
    if not (folder / OPTIONS_FILE).is_file():
        return read_published(folder, context, weights=weights)
    options, shape = _read_options(folder / OPTIONS_FILE)
    tensors = _read_tensors(folder, options, shape)
    if not weights:
        tensors = {name: placeholder(*tensor.shape) for name, tensor in tensors.items()}
    tokenizer = read_tokenizer(folder) if options.may_have_tokenizer else None
    with prefixed(folder):
        model = Model(options, tensors, tokenizer=tokenizer)
    model.calibration = tuple(read_own_calibration(folder, model))
    return model if context is None else model.with_context(context)


def write_model(model: Model, path: PathLike) -> None:
    """Write a model folder. `path` must be new, empty, or a model folder that utgen wrote."""
    with replace_folder(path, "model") as staging:
        write_model_files(model, staging)


def write_model_files(model: Model, folder: Path) -> None:
    """Put a model's files into a folder that is being staged."""
    model.require_weights()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / OPTIONS_FILE).write_bytes(tomli_w.dumps(model.options.stated()).encode())
    write_tensors(folder / WEIGHTS_FILE, model.tensors)
    for name, text in model.tokenizer.files.items() if model.tokenizer else ():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    if model.calibration:
        write_calibration(model.calibration, folder)


def _read_options(path: Path) -> tuple[Options, Shape | None]:
    text = read_text(path, MAX_OPTIONS_BYTES)
    try:
        keys = tomllib.loads(text)
        if "format" not in keys:
            raise InputError("format is missing; begin the file with `format = 1`")
        with prefixed("[shape]"):
            shape = Shape.parse(keys.pop("shape")) if "shape" in keys else None
        return Options.parse(keys), shape
    except (ValueError, RecursionError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _read_tensors(folder: Path, options: Options, shape: Shape | None) -> dict[str, Stored]:
    path = folder / WEIGHTS_FILE
    if shape is None and not path.exists():
        raise InputError(
            f"cannot read {path}: No such file. For `info` and `sweep`, a [shape] table in {OPTIONS_FILE} "
            "can stand in for it"
        )
    if shape is None:
        return unwrapped(map_tensors(path))
    if path.exists():
        raise InputError(f"{folder} has weights, which tell the shape; remove [shape] from {OPTIONS_FILE}")
    with prefixed(folder / OPTIONS_FILE):
        return placeholders(options, shape)
