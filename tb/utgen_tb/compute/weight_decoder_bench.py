"""For each width, every scale with every code, at every place in a byte; and every byte that is not coded."""

import random
from collections.abc import Iterator
from typing import Any

import cocotb
import numpy as np

from utgen_golden.numbers.codes import BLOCK, CODEBOOKS, Codebook
from utgen_tb.units.registry import EXPANDED_COLUMNS, start

Case = tuple[dict[str, Any], list[int]]

_LATENCY = 5
_BEATS = 8  # after which the codes of any width have filled whole bytes


def _group(codebook: Codebook, scales: list[int]) -> Iterator[Case]:
    """A beat for each scale. Its first block has as many different codes as it can."""
    bits, (all_scales, all_codes) = codebook.bits, codebook.expanded.shape
    codes = [(random.sample(range(all_codes), all_codes) * 3)[:EXPANDED_COLUMNS] for _ in scales]
    lanes = [sum(code << bits * beat for beat, code in enumerate(lane)) for lane in zip(*codes, strict=True)]
    for beat, first_scale in enumerate(scales):
        byte, top = divmod((beat + 1) * bits - 1, 8)
        both = [first_scale, random.randrange(all_scales)]
        inputs = {"packed": [lane >> 8 * byte & 255 for lane in lanes], "scales": both}
        weights = [codebook.expanded[both[column // BLOCK], code] for column, code in enumerate(codes[beat])]
        code = {"used": 1, "bits_above": 7 - top}
        if random.random() < 0.3:  # Another slot takes the same tile first.
            yield inputs | {"code": code | {"ends_byte": 0}}, weights
        yield inputs | {"code": code | {"ends_byte": top + bits > 7}}, weights
        if random.random() < 0.3:
            yield _plain(random.randrange(256))


def _plain(first: int) -> Case:
    weights = [(first + column) % 256 - 128 for column in range(EXPANDED_COLUMNS)]
    return {"packed": weights, "code": {"used": 0, "bits_above": 0, "ends_byte": 0}}, weights


@cocotb.test()
async def weight_decoder_is_the_tables_of_codes_and_passes_bytes(dut: Any) -> None:
    unit, _ = await start(dut, "weight_decoder")
    for bits, codebook in CODEBOOKS.items():
        scales = np.reshape(
            random.sample(range(len(codebook.expanded)), len(codebook.expanded)), (-1, _BEATS)
        )
        cases = [case for group in scales.tolist() for case in _group(codebook, group)]
        cases += [_plain(first) for first in range(0, 256, EXPANDED_COLUMNS)]
        trace = await unit.play([inputs | {"code_bits": bits} for inputs, _ in cases], _LATENCY)
        assert [outputs.weights for outputs in trace[_LATENCY:]] == [weights for _, weights in cases]
