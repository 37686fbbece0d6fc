"""The model folder: `model.toml`, `weights.safetensors` and, optionally, `calibration.txt`."""

import tomllib
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
import tomli_w
from numpy.typing import NDArray

from utgen_golden.formats.samples import read_calibration
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_support.errors import InputError
from utgen_support.output import PathLike, replace_folder
from utgen_support.rows import read_text

EXAMPLES = Path(__file__).parents[1] / "examples"
OPTIONS_FILE, WEIGHTS_FILE, CALIBRATION_FILE = "model.toml", "weights.safetensors", "calibration.txt"
MAX_OPTIONS_BYTES = 16 << 20
MAX_WEIGHTS_BYTES = 512 << 20


def example_names() -> list[str]:
    return sorted(file.parent.name for file in EXAMPLES.glob(f"*/{OPTIONS_FILE}"))


def find_model(name: PathLike) -> Path:
    """The folder that `name` stands for. A model folder of that name goes before a bundled example."""
    path = Path(name)
    try:
        if (path / OPTIONS_FILE).is_file():
            return path
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if str(name) in example_names():
        return EXAMPLES / name
    if path.is_dir():
        raise InputError(f"{name} is not a model folder: it has no {OPTIONS_FILE}")
    if path.exists():
        raise InputError(f"{name} is a file; give the folder that holds {OPTIONS_FILE} and {WEIGHTS_FILE}")
    raise InputError(f"{name} is neither a folder nor a bundled example ({', '.join(example_names())})")


def read_model(name: PathLike) -> Model:
    """Read and check a model folder, or a bundled example given by its name."""
    folder = find_model(name)
    options, tensors = _read_options(folder / OPTIONS_FILE), _read_tensors(folder / WEIGHTS_FILE)
    try:
        model = Model(options, tensors)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    if (folder / CALIBRATION_FILE).exists():
        model.calibration = tuple(read_calibration(folder / CALIBRATION_FILE, model))
    return model


def write_model(model: Model, path: PathLike) -> None:
    """Write a model folder. `path` must be new, empty, or a model folder that utgen wrote."""
    with replace_folder(path, "model") as staging:
        write_model_files(model, staging)


def write_model_files(model: Model, folder: Path) -> None:
    """Put a model's files into a folder that is being staged."""
    folder.mkdir(parents=True, exist_ok=True)
    keys = model.options.model_dump(exclude_none=True)
    (folder / OPTIONS_FILE).write_bytes(tomli_w.dumps(keys).encode())
    tensors = {name: _narrowest(tensor) for name, tensor in model.tensors.items()}
    (folder / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(tensors))
    if model.calibration:
        (folder / CALIBRATION_FILE).write_bytes("".join(f"{text}\n" for text in model.calibration).encode())


def _read_options(path: Path) -> Options:
    text = read_text(path, MAX_OPTIONS_BYTES)
    try:
        keys = tomllib.loads(text)
        if "format" not in keys:
            raise InputError("format is missing; begin the file with `format = 1`")
        return Options.parse(keys)
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _read_tensors(path: Path) -> dict[str, NDArray[np.floating]]:
    try:
        if path.stat().st_size > MAX_WEIGHTS_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_WEIGHTS_BYTES >> 20} MiB")
        entries = safetensors.deserialize(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is cut short or is not a safetensors file ({error})") from None
    tensors = {}
    for name, entry in sorted(entries):
        if entry["dtype"] == "BF16":  # NumPy lacks this type, which is the upper half of a float32.
            values = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif dtype := {"F16": "<f2", "F32": "<f4", "F64": "<f8"}.get(entry["dtype"]):
            values = np.frombuffer(entry["data"], dtype)
        else:
            raise InputError(f"{path}: tensor {name} is {entry['dtype']}; save it as F16, BF16, F32 or F64")
        tensors[name] = values.reshape(entry["shape"])
    return tensors


def _narrowest(tensor: NDArray[np.float64]) -> NDArray[np.floating]:
    """As float32, where that loses nothing."""
    single = tensor.astype(np.float32)
    return np.ascontiguousarray(single if np.array_equal(single, tensor) else tensor)
