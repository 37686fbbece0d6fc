"""The few facts about a design that its registers depend on."""

from dataclasses import dataclass

from utgen_golden.model.settings import Settings
from utgen_golden.numbers import OPERAND_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.executable import Window
from utgen_hdl.rtl.ports import NARROW_IDS, Region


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
    activation_bits: int = OPERAND_BITS
    window: Window | None = None  # of external memory, which takes the place of loads
    requests: int = 1  # that can be open at once

    @classmethod
    def of(cls, design: Design) -> "Profile":
        options = design.model.options
        return cls(
            fingerprint=design.executable.fingerprint,
            threshold=Settings().halting_threshold(options),
            rows=design.geometry.rows,
            width=design.model.width,
            vocabulary=design.model.vocabulary,
            max_tokens=options.decoder.max_length,
            max_steps=options.decoder.max_steps,
            has_encoder=options.encoder is not None,
            images=() if design.window else tuple(design.image_sizes.values()),
            window=design.window,
            requests=design.slots.requests,
            id_bits=design.id_bits,
            activation_bits=design.model.formats.activation_bits,
        )

    @property
    def is_wide(self) -> bool:
        return self.id_bits > NARROW_IDS

    @property
    def regions(self) -> dict[Region, int]:
        """The length of each vector that has a window."""
        absent = {
            Region.B: not self.has_encoder,
            Region.DISTRIBUTION: self.is_wide or self.window is not None,
        }
        return {
            region: self.vocabulary if region is Region.DISTRIBUTION else self.width
            for region in Region
            if not absent.get(region)
        }
