"""Safetensors files of any size. The library copies every tensor into memory, so it only checks them."""

import json
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from utgen_golden.model.tensors import is_position_buffer
from utgen_golden.model.weights import Stored, row_blocks
from utgen_golden.support.errors import InputError
from utgen_golden.support.large import Bytes, Contents, map_file

_METADATA = "__metadata__"
_FLOATS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_MASKS = {"BOOL": "bool", "U8": "uint8"}
_TYPES = _FLOATS | _MASKS | {"I64": "int64", "I32": "int32", "I16": "int16", "I8": "int8"}


def map_tensors(path: Path, *, buffers: bool = False) -> dict[str, Stored]:
    """Read-only views of the file, which is read only as they are used.

    With `buffers`, it may also hold masks, and the numbers of positions, which are left out.
    """
    try:
        with path.open("rb") as file, safetensors.safe_open(path, "numpy"):
            header, data = _split(map_file(file))
    except (OSError, MemoryError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is cut short or is not a safetensors file ({error})") from None
    header.pop(_METADATA, None)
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
        tensors[name] = _view(data, entry)
    return tensors


def view_tensors(contents: Contents) -> dict[str, Stored]:
    """Those of a file that is known to be whole, where they lie."""
    header, data = _split(contents)
    return {name: _view(data, entry) for name, entry in header.items() if name != _METADATA}


def read_metadata(contents: Contents) -> dict[str, str]:
    header, _ = _split(contents)
    return dict(header[_METADATA])


def _split(contents: Contents) -> tuple[dict[str, Any], Bytes]:
    """The header is its length in 8 bytes, and then JSON. The data follow."""
    whole = np.frombuffer(contents, np.uint8)
    start = 8 + int.from_bytes(whole[:8].tobytes(), "little")
    return json.loads(whole[8:start].tobytes()), whole[start:]


def _view(data: Bytes, entry: Mapping[str, Any]) -> Stored:
    if entry["dtype"] == "BF16":  # This gives NumPy the type, and takes longer to import than NumPy does.
        import_module("ml_dtypes")
    return data[slice(*entry["data_offsets"])].view(_TYPES[entry["dtype"]]).reshape(entry["shape"])


def write_tensors(path: Path, tensors: Mapping[str, Stored]) -> None:
    """Float64 is written as float32 where that loses nothing."""
    with path.open("wb") as file:
        file.writelines(file_pieces(tensors, type_of=_narrowest))


def file_pieces(
    tensors: Mapping[str, Stored],
    metadata: Mapping[str, str] | None = None,
    type_of: Callable[[Stored], np.dtype] = np.result_type,
) -> Iterator[bytes]:
    """A file's bytes, a few rows at a time."""
    types = {name: type_of(tensor) for name, tensor in tensors.items()}
    codes = {kind: code for code, kind in _TYPES.items()}
    header: dict[str, object] = {}
    end = 0
    for name in sorted(tensors, key=lambda name: (-types[name].itemsize, name)):  # Each is then aligned.
        start = end
        end = end + tensors[name].size * types[name].itemsize
        header[name] = {
            "dtype": codes[types[name].name],
            "shape": tensors[name].shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(({_METADATA: metadata} if metadata else {}) | header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    for name in header:
        for rows in row_blocks(tensors[name]):
            yield tensors[name][rows].astype(types[name]).tobytes()


def _narrowest(tensor: Stored) -> np.dtype:
    if tensor.dtype != np.float64:
        return tensor.dtype
    exact = all(np.array_equal(tensor[rows].astype(np.float32), tensor[rows]) for rows in row_blocks(tensor))
    return np.dtype(np.float32 if exact else np.float64)
