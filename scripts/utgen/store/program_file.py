"""`program.json`: all that the compiler decided about a core, so that no later release decides it again."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from utgen_golden.integer.model import IntegerModel
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.executable import Executable
from utgen_hdl.isa.geometry import Geometry

PROGRAM_FILE = "program.json"


@dataclass(frozen=True)
class _Stored:
    geometry: Geometry
    host_encoder: bool
    executable: Executable


_ADAPTER = TypeAdapter(_Stored)


def to_bytes(design: Design) -> bytes:
    return _ADAPTER.dump_json(_Stored(design.geometry, design.host_encoder, design.executable)) + b"\n"


def from_bytes(data: bytes, model: IntegerModel) -> Design:
    stored = _ADAPTER.validate_json(data)
    return Design(model, stored.geometry, stored.host_encoder, stored.executable)
