"""Sign-off's tests of sampling, in which chance alone would seldom show a small error."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.integer.machine import Record
from utgen_golden.integer.model import Sampler
from utgen_golden.ir.fused import Decision
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import cut
from utgen_golden.numbers import SHARE_FRACTION, Integers
from utgen_tb.core.driver import JOB, MODEL, Bench
from utgen_tb.tools.dut import Dut

_SEEDS_SEARCHED, _EDGES, _RANKS = 1 << 18, 12, 5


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
        one_draw = _one_draw(temperature)
        for seed in _seeds_at_edges(ids, one_draw):
            await bench.apply(replace(one_draw, seed=seed))
            await bench.exchange(bench.request(ids))


@cocotb.test()
async def cuts(dut: Dut) -> None:
    """Each cut just either side of where it leaves one more id, among logits that are far apart and close."""
    bench = await Bench.begin(dut, Settings())
    bench.coast()
    draw = bench.random
    ids = cut(MODEL.options, JOB["inputs"][0], 1)
    changes: list[dict[str, Any]] = [{"top_k": (1 << bit) + one} for bit in range(16) for one in (0, 1)]
    for temperature in (64, 2, 0.25):  # At the first, a draw is seldom the likeliest id.
        one_draw = _one_draw(temperature)
        ranks = draw.sample(range(1, MODEL.vocabulary + 1), min(_RANKS, MODEL.vocabulary))
        changes += _cuts_at_edges(_tempered_logits(ids, one_draw), ranks)
        while changes:
            await bench.apply(replace(one_draw, seed=draw.getrandbits(32), **changes.pop()))
            await bench.exchange(bench.request(ids))


def _one_draw(temperature: float) -> Settings:
    return replace(Settings.sampling(temperature, 0), token_limit=1, step_limit=1)


def _tempered_logits(ids: Sequence[int], one_draw: Settings) -> Integers:
    sources = [operation.source for operation in MODEL.program.sampled if operation.decision is Decision.DRAW]
    records: list[Record] = []
    MODEL.decode([ids], one_draw, records.append)
    *_, logits = (record.values[-1] for record in records if record.operation.result in sources)
    return np.asarray(logits)


def _cuts_at_edges(logits: Integers, ranks: Sequence[int]) -> Iterator[dict[str, int]]:
    def edge(shares: range, cutoff: Callable[[int], Any], rank: int) -> range:
        """The last share that leaves fewer than `rank` ids, and the next."""
        first = bisect_left(shares, rank, key=lambda share: np.sum(logits.max() - logits <= cutoff(share)))
        return shares[max(first - 1, 0) : first + 1]

    shares = range(1, 1 << SHARE_FRACTION)
    for rank in ranks:
        yield {"top_k": rank}
        yield from ({"top_p": share} for share in edge(shares, partial(numbers.top_p_cutoff, logits), rank))
        yield from ({"min_p": share} for share in edge(shares[::-1], numbers.min_p_cutoff, rank))


def _seeds_at_edges(ids: Sequence[int], one_draw: Settings) -> Iterator[int]:
    if MODEL.sampler is not Sampler.POWERS:
        return
    seeds: Any = np.arange(_SEEDS_SEARCHED)
    bits = numbers.draw_bits(MODEL.vocabulary)
    fractions = np.asarray(numbers.next_random(seeds)) >> numbers.RANDOM_BITS - bits
    *edges, total = numbers.draw_bounds(_tempered_logits(ids, one_draw))
    for edge in edges[:: max(1, len(edges) // _EDGES)]:
        past = fractions * (total / (1 << bits)) - edge
        yield from (int(np.where(side, abs(past), np.inf).argmin()) for side in (past < 0, past >= 0))
