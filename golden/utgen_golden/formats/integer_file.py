"""The integer model as one safetensors file, so that a core keeps the very numbers that it was built from.

The arrays are tensors. Everything else is a list of records, as JSON in the file's metadata, in which a
record refers to earlier ones by number; so what is shared stays shared. The records' and the choices' names
are part of the format: a field that is added needs a default, and none is ever renamed.
"""

import dataclasses
import json
from enum import Enum
from typing import Any

import numpy as np
import safetensors.numpy

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Decision, Feed, Fused, Rounding, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.program import Block, Program, Region, Side
from utgen_golden.ir.values import Constant, Index, Keys, Kind, Numeric, Table, Value
from utgen_golden.model.options import Options
from utgen_golden.numbers import Formats

_RECORDS = {
    kind.__name__: kind
    for kind in (IntegerModel, Formats, Program, Side, Region, Block, Fused, Rounding, Table, Value)
}
_CHOICES = {kind.__name__: kind for kind in (Decision, Feed, Scalar, Function, Index, Keys, Kind)}


def to_bytes(model: IntegerModel) -> bytes:
    arrays: dict[str, Numeric] = {}
    records: list[dict[str, object]] = []
    places: dict[int, int] = {}

    def record(value: Any) -> dict[str, object]:
        if isinstance(value, Constant):
            return {"constant": describe(value())}
        changed = (
            field for field in dataclasses.fields(value) if getattr(value, field.name) is not field.default
        )
        fields = {field.name: describe(getattr(value, field.name)) for field in changed}
        return {"record": type(value).__name__, "fields": fields}

    def describe(value: object) -> object:
        match value:
            case np.ndarray():
                arrays[name := f"{len(arrays):05}"] = _smallest(value)
                return {"array": name, "shape": value.shape}
            case Options():
                return {"options": value.model_dump(exclude_none=True)}
            case Enum():
                return {"choice": type(value).__name__, "name": value.name}
            case tuple():
                return [describe(item) for item in value]
            case np.generic():
                return value.item()
        if dataclasses.is_dataclass(value) and id(value) not in places:
            records.append(record(value))
            places[id(value)] = len(records) - 1
        return {"number": places[id(value)]} if dataclasses.is_dataclass(value) else value

    describe(model)
    return safetensors.numpy.save(arrays, metadata={"records": json.dumps(records)})


def from_bytes(data: bytes) -> IntegerModel:
    """`data` has to be what `to_bytes` gave: a core checks its digest first."""
    arrays, metadata = read_safetensors(data)
    built: list[Any] = []

    def build(description: object) -> Any:
        match description:
            case {"array": name, "shape": shape}:
                return np.broadcast_to(arrays[name], shape)
            case {"constant": array}:
                return Constant.of(build(array))
            case {"options": keys}:
                return Options.parse(keys)
            case {"record": kind, "fields": fields}:
                return _RECORDS[kind](**{name: build(field) for name, field in fields.items()})
            case {"choice": kind, "name": name}:
                return _CHOICES[kind][name]
            case {"number": number}:
                return built[number]
            case list():
                return tuple(map(build, description))
        return description

    for description in json.loads(metadata["records"]):
        built.append(build(description))
    model: IntegerModel = built[-1]
    return model


def read_safetensors(data: bytes) -> tuple[dict[str, Numeric], dict[str, str]]:
    # The library gives metadata only from a path. The header is its length in 8 bytes, and then JSON.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return safetensors.numpy.load(data), header["__metadata__"]


def _smallest(array: Numeric) -> Numeric:
    """An array whose elements are all alike, as units and absent biases are, is kept as one of them."""
    return np.ascontiguousarray(array.ravel()[:1] if array.min() == array.max() else array)
