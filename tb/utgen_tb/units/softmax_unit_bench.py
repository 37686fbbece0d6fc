"""The greedy token and the drawn one, with their probabilities."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.numbers import CERTAIN, PROBABILITY_FRACTION, RANDOM_BITS
from utgen_golden.operations import Role
from utgen_hdl.compiler.design import Design
from utgen_tb.units.ports import Ports, any_size
from utgen_tb.units.rack import start
from utgen_tb.units.stimulus import groups


def _distribution(vocabulary: int) -> Any:
    """Some ids have no share, and some distributions fall short of 1."""
    weights = np.array([random.choice([0, random.random(), random.random()]) for _ in range(vocabulary)])
    return (weights / (weights.sum() or 1) * random.choice([CERTAIN - 1, 30000])).astype(np.int64)


async def _select(unit: Ports, design: Design, logits: list[int], shares: Any, draw: int | None) -> int:
    timing, rows, best = design.timing, design.geometry.rows, np.argmax(logits)
    unit.held |= {"sampling": draw is not None, "random": draw}
    cycles = list(groups(logits, rows, Role.LOGITS))
    known = len(cycles) - 1 + timing.argmax_latency
    cycles += groups([32767] * len(logits), rows, random.choice([Role.TEMPERED, Role.EXPONENTIAL]))
    cycles += groups(shares.tolist(), rows, Role.DISTRIBUTION)
    trace = await unit.play(cycles, timing.selection_latency)

    state = (draw or 0) << RANDOM_BITS - PROBABILITY_FRACTION
    token = best if draw is None else numbers.draw(shares, state, np.array(best))
    assert all(each.token == best for each in trace[known : None if draw is None else known + 1]), logits
    assert [each.selected_valid for each in trace] == [0] * (len(trace) - 1) + [1]
    assert (trace[-1].token, trace[-1].selected_payload) == (token, numbers.port_probability(shares[token]))
    return int(trace[-1].token)


@cocotb.test()
async def softmax_unit_takes_the_lowest_of_the_greatest(dut: Any) -> None:
    unit, design = await start(dut, "softmax_unit")
    size = design.model.vocabulary
    assert await _select(unit, design, [-32768] * size, _distribution(size), None) == 0
    for winner in range(size):
        tied, negative = [-9] * winner + [-5] * (size - winner), [-32768] * size
        negative[winner] += 1
        assert await _select(unit, design, tied, _distribution(size), None) == winner
        assert await _select(unit, design, negative, _distribution(size), None) == winner
        await _select(unit, design, [any_size(16) for _ in range(size)], _distribution(size), None)


@cocotb.test()
async def softmax_unit_draws_from_the_distribution(dut: Any) -> None:
    unit, design = await start(dut, "softmax_unit")
    size = design.model.vocabulary
    shares = _distribution(size)
    edges = np.clip([*shares.cumsum(), *shares.cumsum() - 1, 0, CERTAIN], 0, CERTAIN - 1)
    cases = [(shares, int(edge)) for edge in edges]
    cases += [
        (_distribution(size), random.choice([CERTAIN - 1, random.randrange(CERTAIN)])) for _ in range(12)
    ]
    for distribution, draw in cases:
        await _select(unit, design, [any_size(16) for _ in range(size)], distribution, draw)
