"""Sign-off's test of sampling, in which chance alone would seldom show a small error."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.integer.machine import Record
from utgen_golden.integer.model import Sampler
from utgen_golden.ir.fused import Decision
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import cut
from utgen_tb.core.driver import JOB, MODEL, Bench
from utgen_tb.tools.dut import Dut

_SEEDS_SEARCHED, _EDGES = 1 << 18, 12


@cocotb.test()
async def draws(dut: Dut) -> None:
    """Temperatures of every size, and then draws that fall just either side of the edge between two ids."""
    bench = await Bench.begin(dut, Settings())
    bench.coast()
    draw = bench.random
    ids = cut(MODEL.options, JOB["inputs"][0], 1)
    for bit in range(16):
        for inverse_temperature in (1 << bit, 1 << bit | draw.getrandbits(bit)):
            limits = draw.randint(1, 2), draw.randint(0, MODEL.options.decoder.max_steps)
            await bench.apply(
                Settings(*limits, draw.getrandbits(15), inverse_temperature, draw.getrandbits(32))
            )
            await bench.exchange(bench.request(ids))
    for temperature in (1, 4, 64):  # The flatter the powers, the greater their sum.
        one_draw = replace(Settings.sampling(temperature, 0), token_limit=1, step_limit=1)
        for seed in _seeds_at_edges(ids, one_draw):
            await bench.apply(replace(one_draw, seed=seed))
            await bench.exchange(bench.request(ids))


def _seeds_at_edges(ids: Sequence[int], one_draw: Settings) -> Iterator[int]:
    if MODEL.sampler is not Sampler.POWERS:
        return
    sources = [operation.source for operation in MODEL.program.sampled if operation.decision is Decision.DRAW]
    records: list[Record] = []
    MODEL.decode([ids], one_draw, records.append)
    *_, logits = (record.values[-1] for record in records if record.operation.result in sources)
    seeds: Any = np.arange(_SEEDS_SEARCHED)
    bits = numbers.draw_bits(MODEL.vocabulary)
    fractions = np.asarray(numbers.next_random(seeds)) >> numbers.RANDOM_BITS - bits
    *edges, total = numbers.draw_bounds(logits)
    for edge in edges[:: max(1, len(edges) // _EDGES)]:
        past = fractions * (total / (1 << bits)) - edge
        yield from (int(np.where(side, abs(past), np.inf).argmin()) for side in (past < 0, past >= 0))
