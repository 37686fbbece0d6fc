"""The few facts about a design that its registers depend on."""

import hashlib
from dataclasses import dataclass

from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import ACTIVATION_BITS
from utgen_golden.operations import Operation, Scalar
from utgen_hdl.compiler.design import Design
from utgen_hdl.ports import NARROW_IDS, Region, id_bits

# Options that change only the images, or nothing in the core at all.
DATA_OPTIONS = ("embedding_scale", "norm_epsilon", "symbols", "separator")


@dataclass(frozen=True)
class Profile:
    fingerprint: int
    threshold: int
    rows: int  # elements that the engine publishes at once
    width: int
    vocabulary: int
    max_tokens: int
    max_steps: int
    has_encoder: bool
    images: tuple[tuple[int, int], ...]  # the width and depth of each RAM that a load fills
    id_bits: int = NARROW_IDS
    activation_bits: int = ACTIVATION_BITS

    @classmethod
    def of(cls, design: Design) -> "Profile":
        options = design.model.options
        return cls(
            fingerprint=fingerprint(design),
            threshold=Settings().halting_threshold(options),
            rows=design.geometry.rows,
            width=design.model.width,
            vocabulary=design.model.vocabulary,
            max_tokens=options.decoder.max_length,
            max_steps=options.decoder.max_steps,
            has_encoder=options.encoder is not None,
            images=tuple((image.width, image.depth) for image in design.images),
            id_bits=id_bits(design.model.source_vocabulary, design.model.vocabulary),
        )

    @property
    def is_wide(self) -> bool:
        return self.id_bits > NARROW_IDS

    @property
    def regions(self) -> dict[Region, int]:
        """The length of each vector that has a window."""
        absent = {Region.B: not self.has_encoder, Region.DISTRIBUTION: self.is_wide}
        return {
            region: self.vocabulary if region is Region.DISTRIBUTION else self.width
            for region in Region
            if not absent.get(region)
        }


def outline(model: IntegerModel) -> dict[str, object]:
    """All that a core fixes of its model, by name: the options, then the sizes, then each operation."""
    facts: dict[str, object] = {}
    for key, value in model.options.model_dump(exclude_none=True).items():
        table = {f"{key}.{name}": value[name] for name in value} if isinstance(value, dict) else {key: value}
        facts |= {name: table[name] for name in table if name.rpartition(".")[2] not in DATA_OPTIONS}
    facts |= {
        "the width": model.width,
        "the source vocabulary": model.source_vocabulary,
        "the vocabulary": model.vocabulary,
    }
    for stack in model.stacks:
        facts |= {
            operation.name: _form(operation) for operation in (*stack.embed, *stack.step, *stack.output)
        }
    return facts


def _form(operation: Operation) -> str:
    form = "present" if operation.weight is None else "{} x {}".format(*operation.weight.shape)
    return f"{form} after a norm" if operation.scalar == Scalar.ROOT else form


def fingerprint(design: Design) -> int:
    """32 bits that two designs share when either can run the other's images."""
    facts = (
        outline(design.model),
        (design.geometry.rows, design.geometry.columns, design.host_encoder),
        [(image.width, image.depth) for image in design.images],
    )
    return int.from_bytes(hashlib.sha256(repr(facts).encode()).digest()[:4])
