"""Every scale with every code in either half, and every byte that is not coded."""

import random
from itertools import product
from typing import Any

import cocotb

from utgen_golden.numbers.codes import BLOCK, CODE_BITS, EXPANDED
from utgen_hdl.rtl.compute.weight_decoder import CodeDecoder
from utgen_tb.units.registry import EXPANDED_COLUMNS, start

_SCALES, _CODES = EXPANDED.shape


def _coded(scale: int, half: int) -> tuple[dict[str, Any], list[int]]:
    """The first block has every code."""
    codes = random.sample(range(_CODES), _CODES) + random.choices(range(_CODES), k=EXPANDED_COLUMNS - _CODES)
    scales = [scale, random.randrange(_SCALES)]
    packed = [code << CODE_BITS * half | random.randrange(_CODES) << CODE_BITS * (1 - half) for code in codes]
    weights = [EXPANDED[scales[column // BLOCK], code] for column, code in enumerate(codes)]
    return {"packed": packed, "coded": 1, "half": half, "scales": scales}, weights


def _plain(first: int) -> tuple[dict[str, Any], list[int]]:
    weights = [(first + column) % 256 - 128 for column in range(EXPANDED_COLUMNS)]
    return {"packed": weights, "coded": 0}, weights


@cocotb.test()
async def weight_decoder_is_the_table_of_codes_and_passes_bytes(dut: Any) -> None:
    unit, _ = await start(dut, "weight_decoder")
    cases = [_coded(scale, half) for scale, half in product(range(_SCALES), (0, 1))]
    cases += [_plain(first) for first in range(0, 256, EXPANDED_COLUMNS)]
    random.shuffle(cases)
    trace = await unit.play([inputs for inputs, _ in cases], CodeDecoder.latency)
    assert [outputs.weights for outputs in trace[CodeDecoder.latency :]] == [weights for _, weights in cases]
