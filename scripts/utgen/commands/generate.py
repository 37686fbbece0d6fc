"""`utgen.generate`: from a model to a core's folder."""

import hashlib
import re
from pathlib import Path

from pygments.lexers.hdl import SystemVerilogLexer
from pygments.token import Name

from utgen.commands import lint as linting
from utgen.commands.info import describe
from utgen.cores.folder import IDENTIFIER, MANIFEST, Encoder, Image, Manifest, Weights
from utgen.cores.subject import ModelLike, Subject
from utgen.integration.files import integration_files
from utgen.integration.vectors import SAMPLES
from utgen_golden.formats import integer_file
from utgen_golden.formats.model_folder import write_model_files
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_support.errors import InputError
from utgen_support.output import PathLike, replace_folder, require_replaceable_folder

LONGEST_NAME = 48  # Verilator scrambles a module's name past 127 characters, and each starts with this.
_TAKEN_NAMES = {"TOP", "bool", "wreal", "wone", "stdbool", "stddef", "stdint", "stdio", "stdlib", "string"}


def generate(
    model: ModelLike,
    output: PathLike,
    *,
    lanes: int | None = None,
    name: str = DEFAULT_NAME,
    encoder: Encoder = "chip",
    weights: Weights = "builtin",
    calibration: PathLike | None = None,
) -> Path:
    """Quantize a model and write its core, whole or not at all, into a new folder or over an earlier core.

    `name` is the top module's, and begins every other module's and file's. `calibration` is a file of sample
    inputs, in place of the model's own.
    """
    _check_name(name)
    if weights not in ("builtin", "loadable"):
        raise InputError(f"weights is {weights!r}; give 'builtin' or 'loadable'")
    require_replaceable_folder(output, "core")
    subject = Subject(model, calibration)
    files = core_files(subject, subject.design(lanes, encoder), name, weights)
    with replace_folder(output, "core") as staging:
        write_model_files(subject.model, staging / "model")
        for path, contents in files.items():
            (staging / path).parent.mkdir(parents=True, exist_ok=True)
            (staging / path).write_bytes(contents)
    return Path(output)


def core_files(subject: Subject, design: Design, name: str, weights: Weights) -> dict[str, bytes]:
    """All of a core's folder but the float model, by path."""
    rtl = {f"rtl/{file}": text for file, text in rtl_files(design, name, weights).items()}
    integers = integer_file.to_bytes(design.model)
    manifest = Manifest(
        top=name,
        lanes=design.geometry.lanes,
        rows=design.geometry.rows,
        encoder="host" if design.host_encoder else "chip",
        encoder_scale=design.model.memory_unit if design.host_encoder else None,
        weights=weights,
        cycles_per_token=describe(subject, design, []).cycles_per_token,
        sources=[path for path in rtl if path.endswith(".v")],
        images={path: Image.of(text) for path, text in rtl.items() if path.endswith(".hex")},
        waivers=f"{name}.vlt",
        model="model",
        integer_model="model/integer.safetensors",
        integer_model_sha256=hashlib.sha256(integers).hexdigest(),
        tensors=list(design.tensors),
    )
    rtl[manifest.waivers] = linting.waivers(name).encode()
    return {
        **rtl,
        **integration_files(design, name, weights == "builtin", rtl, subject.samples(SAMPLES)),
        MANIFEST: f"{manifest.model_dump_json(indent=2)}\n".encode(),
        manifest.integer_model: integers,
    }


def _check_name(name: str) -> None:
    if not re.fullmatch(IDENTIFIER, name) or "__" in f"{name}_" or len(name) > LONGEST_NAME:
        raise InputError(
            f"{name[:80]!r} cannot name a core. Give up to {LONGEST_NAME} letters and digits, starting with "
            "a letter, with single underscores between them."
        )
    if next(SystemVerilogLexer().get_tokens(name))[0] is not Name:
        raise InputError(f"{name!r} cannot name a core, since it is a keyword of Verilog or SystemVerilog.")
    if name in _TAKEN_NAMES:
        raise InputError(f"{name!r} cannot name a core, since a simulator or the C library has that name.")
    if re.fullmatch(r"clk|rst|[sm]_axi[sl]_.*", name):
        raise InputError(f"{name!r} cannot name a core, since the core's ports have such names.")
