"""What a core fixes of its model, and the number by which it knows an image that was made for it."""

import hashlib

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Fused, Scalar
from utgen_hdl.compiler.executable import Executable
from utgen_hdl.config import Slots
from utgen_hdl.isa.encoding import assemble
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.header import VERSION, Capacity, Edition

# Options and tables of them that change only the images, or nothing in the core at all.
DATA_OPTIONS = {
    *("embedding_scale", "output_scale", "score_scale", "norm_epsilon", "rotary", "relative"),
    *("symbols", "separator", "published", "shape", "checkpoint"),
    *("sliding_rotary", "gainless_norms", "gate_half"),
}
# These show in the operations, wherever they matter. A core that was built before them keeps its fingerprint.
_SHOWN_OPTIONS = {"sliding_layers", "rotary_layers", "attention_gate"}


def outline(model: IntegerModel) -> dict[str, object]:
    """All that a core fixes of its model, by name: the options, then the sizes, then each operation."""
    facts: dict[str, object] = {}
    for key, value in model.options.model_dump(
        exclude_none=True, exclude=DATA_OPTIONS | _SHOWN_OPTIONS
    ).items():
        table = {f"{key}.{name}": value[name] for name in value} if isinstance(value, dict) else {key: value}
        facts |= {name: table[name] for name in table if name.rpartition(".")[2] not in DATA_OPTIONS}
    facts |= {
        "the kind of numbers": model.formats.name,
        **({"the weights' bits": model.formats.weight_bits} if model.formats.has_codes else {}),
        "the width": model.width,
        "the source vocabulary": model.source_vocabulary,
        "the vocabulary": model.vocabulary,
    }
    if (checkpoint := model.options.checkpoint) and checkpoint.repetition_penalty != 1:
        facts["the repetition penalty"] = checkpoint.repetition_penalty
    if model.options.has_bans:
        facts["a table of forced and suppressed tokens"] = "present"
    if not model.options.has_room_for_biases:
        facts["the number of biases"] = sum(operation.bias is not None for operation in model.program)
    return facts | {operation.label: _form(operation) for operation in model.program}


def _form(operation: Fused) -> str:
    form = "present" if operation.weight is None else "{} x {}".format(*operation.weight.shape)
    return f"{form} after a norm" if operation.scalar == Scalar.ROOT else form


def fingerprint(model: IntegerModel, geometry: Geometry, executable: Executable) -> int:
    """32 bits that cover the model's outline, every instruction and every address."""
    program = assemble(executable.instructions)
    facts = outline(model), geometry, program, executable.tables, executable.constants, executable.depths
    return int.from_bytes(hashlib.sha256(repr((facts, executable.has_checksums)).encode()).digest()[:4])


def edition(geometry: Geometry, slots: Slots, capacity: Capacity) -> Edition:
    """Of a new general core."""
    digest = hashlib.sha256(repr((VERSION, geometry, slots, capacity)).encode()).digest()
    return Edition(VERSION, int.from_bytes(digest[:4]))
