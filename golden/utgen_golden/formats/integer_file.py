"""The integer model as one safetensors file, so that a core keeps the very numbers that it was built from.

The arrays are tensors, and everything else is JSON in the file's metadata. A field that is added to
`Operation` needs a default, or older cores will no longer open.
"""

import dataclasses
import json
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.options import Options
from utgen_golden.operations import Index, IntegerStack, Keys, Operation, Role, Scalar

_RECORDS = {kind.__name__: kind for kind in (IntegerModel, IntegerStack, Operation)}
_CHOICES = {kind.__name__: kind for kind in (Role, Scalar, Index, Keys)}


def to_bytes(model: IntegerModel) -> bytes:
    arrays: dict[str, NDArray[Any]] = {}

    def describe(value: Any) -> Any:
        kind = type(value).__name__
        if isinstance(value, np.ndarray):
            arrays[name := f"{len(arrays):05}"] = _narrowest(value)
            return {"array": name}
        if isinstance(value, Options):
            return {"options": value.model_dump(exclude_none=True)}
        if kind in _RECORDS:
            fields = {field.name: describe(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return {"record": kind, "fields": fields}
        if kind in _CHOICES:
            return {"choice": kind, "name": value.name}
        if isinstance(value, tuple):
            return [describe(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    description = json.dumps(describe(model))
    return safetensors.numpy.save(arrays, metadata={"model": description})


def from_bytes(data: bytes) -> IntegerModel:
    """`data` has to be what `to_bytes` gave: a core checks its digest first."""
    arrays = safetensors.numpy.load(data)

    def build(description: Any) -> Any:
        match description:
            case {"array": name}:
                return arrays[name].astype(np.float64 if arrays[name].dtype.kind == "f" else np.int64)
            case {"options": keys}:
                return Options.parse(keys)
            case {"record": kind, "fields": fields}:
                return _RECORDS[kind](**{name: build(field) for name, field in fields.items()})
            case {"choice": kind, "name": name}:
                return _CHOICES[kind][name]
            case list():
                return tuple(map(build, description))
        return description

    # The library gives metadata only from a path. The header is its length in 8 bytes, and then JSON.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    model: IntegerModel = build(json.loads(header["__metadata__"]["model"]))
    return model


def _narrowest(array: NDArray[Any]) -> NDArray[Any]:
    kinds = (np.int8, np.int16, np.int32, np.int64) if array.dtype.kind == "i" else (np.float64,)
    return next(narrow for kind in kinds if np.array_equal(narrow := array.astype(kind, order="C"), array))
