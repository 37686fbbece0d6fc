"""Safetensors files of any size. The library copies every tensor into memory, so it only checks them."""

import json
from collections.abc import Mapping
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors

from utgen_golden.model.tensors import is_position_buffer
from utgen_golden.model.weights import Stored, row_blocks
from utgen_golden.support.errors import InputError

_FLOATS = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
_MASKS = {"BOOL": np.bool_, "U8": np.uint8}


def map_tensors(path: Path, *, buffers: bool = False) -> dict[str, Stored]:
    """Read-only views of the file, which is read only as they are used.

    With `buffers`, it may also hold masks, and the numbers of positions, which are left out.
    """
    try:
        with path.open("rb") as file, safetensors.safe_open(path, "numpy"):
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        data = np.asarray(np.memmap(path, mode="r"))[start:]
    except (OSError, MemoryError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is cut short or is not a safetensors file ({error})") from None
    header.pop("__metadata__", None)
    types = _FLOATS | _MASKS if buffers else _FLOATS
    tensors: dict[str, Stored] = {}
    for name, entry in sorted(header.items()):
        if buffers and is_position_buffer(name):
            continue
        if entry["dtype"] not in types:
            raise InputError(
                f"{path}: tensor {name} is {entry['dtype']}; utgen reads no quantized weights, so save it as "
                "F16, BF16, F32 or F64"
            )
        tensors[name] = (
            data[slice(*entry["data_offsets"])].view(types[entry["dtype"]]).reshape(entry["shape"])
        )
    return tensors


def write_tensors(path: Path, tensors: Mapping[str, Stored]) -> None:
    """A few rows at a time. Float64 is written as float32 where that loses nothing."""
    types = {name: _narrowest(tensor) for name, tensor in tensors.items()}
    codes = {np.dtype(kind): code for code, kind in _FLOATS.items()}
    header = {}
    end = 0
    for name in sorted(tensors, key=lambda name: (-types[name].itemsize, name)):  # Each is then aligned.
        start = end
        end = end + tensors[name].size * types[name].itemsize
        header[name] = {
            "dtype": codes[types[name]],
            "shape": tensors[name].shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in header:
            for rows in row_blocks(tensors[name]):
                file.write(tensors[name][rows].astype(types[name]).tobytes())


def _narrowest(tensor: Stored) -> np.dtype:
    if tensor.dtype != np.float64:
        return tensor.dtype
    exact = all(np.array_equal(tensor[rows].astype(np.float32), tensor[rows]) for rows in row_blocks(tensor))
    return np.dtype(np.float32 if exact else np.float64)
