"""The greedy token and the drawn one, with their probabilities. Each pass comes as soon as it may."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.numbers import CERTAIN, RANDOM_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Watch
from utgen_hdl.rtl.sampling.softmax_argmax_unit import SoftmaxArgmaxUnit
from utgen_tb.draws import runs_of_draws
from utgen_tb.units.ports import Inputs, Ports, any_size, extremes
from utgen_tb.units.registry import start
from utgen_tb.units.stimulus import groups, other_than

_OURS = Watch.BEST | Watch.SUM | Watch.DRAW | Watch.REPLY


def _powers(logits: Any, rows: int, watch: Watch) -> list[Inputs]:
    """They come on a port of their own, and the group's values mean nothing."""
    powers = numbers.fine_exponential(logits - logits.max(), numbers.draw_bits(len(logits)))
    return [
        group
        and {
            **group,
            "powers": group["group_payload"]["values"],
            "group_payload": {"tag": group["group_payload"]["tag"]},
        }
        for group in groups(powers.tolist(), rows, watch)
    ]


async def _select(unit: Ports, design: Design, logits: Any, draw: int | None = None) -> int:
    timing, rows, logits = design.timing, design.geometry.rows, np.array(logits)
    token = best = int(np.argmax(logits))
    unit.held |= {"fraction": draw, "holding": 0, "forcing": 0}
    cycles = list(groups(logits, rows, Watch.BEST | other_than(_OURS)))
    known = len(cycles) - 1 + timing.best
    cycles += groups([32767] * random.choice([0, len(logits)]), rows, other_than(_OURS))
    cycles += _powers(logits, rows, Watch.SUM)
    drawing, chosen = None, known
    if draw is not None:
        token = int(numbers.draw(logits, draw << RANDOM_BITS - numbers.draw_bits(len(logits))))
        cycles += [{}] * (timing.target - 1)
        drawing = len(cycles)
        cycles += _powers(logits, rows, Watch.DRAW)
        chosen = len(cycles) - 1 + timing.drawn
    shares = [random.choice([0, CERTAIN - 1, *random.sample(range(CERTAIN), 4)]) for _ in logits]
    cycles += [{}] * (chosen - len(cycles))
    cycles += groups(shares, rows, Watch.REPLY)
    trace = await unit.play(cycles, SoftmaxArgmaxUnit.latency)

    assert all(outputs.token == [best] for outputs in trace[known:drawing]), logits
    assert all(outputs.token == [token] for outputs in trace[chosen:]), (logits, draw)
    assert [outputs.selected for outputs in trace] == [0] * (len(trace) - 1) + [1]
    assert trace[-1].probability == numbers.port_probability(np.array(shares[token]))
    return int(trace[-1].token[0])


@cocotb.test()
async def softmax_argmax_unit_takes_the_lowest_of_the_greatest(dut: Any) -> None:
    unit, design = await start(dut, "softmax_argmax_unit")
    size, bits = design.model.vocabulary, design.model.formats.activation_bits
    least, _ = extremes(bits)
    assert await _select(unit, design, [least] * size) == 0
    for winner in range(size):
        tied, negative = [-9] * winner + [-5] * (size - winner), [least] * size
        negative[winner] += 1
        assert await _select(unit, design, tied) == winner
        assert await _select(unit, design, negative) == winner
        await _select(unit, design, [any_size(bits) for _ in range(size)])


@cocotb.test()
async def softmax_argmax_unit_gives_each_id_its_own_run_of_draws(dut: Any) -> None:
    """Both ends of every run, so each id's count of draws is exactly the sampler's distribution."""
    unit, design = await start(dut, "softmax_argmax_unit")
    size = design.model.vocabulary
    logits = np.array([random.randrange(-500, 0) for _ in range(size)])
    logits[random.randrange(size)] = -30_000  # It has no share.
    for token, run in enumerate(runs_of_draws(logits)):
        for draw in (*run[:1], *run[-1:]):
            assert await _select(unit, design, logits, draw) == token
    draws = 1 << numbers.draw_bits(size)
    for _ in range(12):
        draw = random.choice([0, draws - 1, random.randrange(draws)])
        await _select(unit, design, [any_size(12) for _ in range(size)], draw)
