"""Brings what any release stored to the newest format. Nothing outside this package knows of older ones.

Each step takes plain data of one format, and gives plain data of a later one. Whatever an old core's Verilog
does differently comes out as a declared property, such as `sampler` or `has_checksums`.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from utgen.store import program_schema
from utgen.store.manifest import FORMAT, Manifest
from utgen.store.migration import format1, format1_layout, format2, general
from utgen.store.migration.plain import Plain
from utgen.store.program_file import PROGRAM_FILE
from utgen_golden.formats import integer_file, integer_schema
from utgen_golden.formats.tensor_file import read_metadata, view_tensors
from utgen_golden.ir.values import Numeric
from utgen_golden.support.large import Contents

# By the format that each reads. Format 2 cannot describe a core without its code, so both lead to format 3.
_INTEGER_STEPS: dict[int, Callable[[Plain], Plain]] = {1: format1.integers, 2: format2.integers}
_PROGRAM_STEPS: dict[int, Callable[[Plain], Plain]] = {1: format1_layout.program, 2: format2.program}
_METADATA_KEYS = {1: "model", 2: "records"}


def load_manifest(folder: Path, text: bytes) -> Manifest:
    """Its `format` stays that of the folder. Later formats have only added keys, which have defaults."""
    manifest = Manifest.model_validate_json(text)
    if manifest.format == 1:
        return manifest.model_copy(update={"files": format1.digests(folder, manifest)})
    return manifest


def load_integers(
    manifest: Manifest, data: Contents
) -> tuple[integer_schema.IntegerModel, dict[str, Numeric]]:
    """`data` is the core's `integer.safetensors`. Gives its description, and its tensors."""
    stored = _stored_integers(manifest, data)
    migrated = _migrated(stored, manifest.format, _INTEGER_STEPS)
    return integer_schema.IntegerModel.model_validate(migrated), view_tensors(data)


def load_program(manifest: Manifest, read: Callable[[str], Contents]) -> program_schema.Program:
    """`read` gives a file of the core, once it has checked it."""
    if manifest.format == 1:  # It has no such file.
        stored = _stored_integers(manifest, read(manifest.integer_model)) | {"core": manifest.model_dump()}
    else:
        stored = json.loads(bytes(read(PROGRAM_FILE)))
    migrated = general.program(_migrated(stored, manifest.format, _PROGRAM_STEPS))
    return program_schema.Program.model_validate(migrated)


def _stored_integers(manifest: Manifest, data: Contents) -> Plain:
    key = _METADATA_KEYS.get(manifest.format, integer_file.METADATA_KEY)
    described = json.loads(read_metadata(data)[key])
    if manifest.format == 1:  # It left the shapes to the tensors.
        shapes = {name: list(tensor.shape) for name, tensor in view_tensors(data).items()}
        return {"model": described, "shapes": shapes}
    return {"records": described} if manifest.format == 2 else described


def _migrated(stored: Plain, version: int, steps: Mapping[int, Callable[[Plain], Plain]]) -> Plain:
    while version < FORMAT:
        stored = steps[version](stored)
        version = stored["format"]
    return stored
