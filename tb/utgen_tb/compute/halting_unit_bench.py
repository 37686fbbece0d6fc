"""Positions that step together, against `numbers.halt`, from records that hold rubbish."""

import math
import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.model.options import HaltingOptions
from utgen_golden.numbers import CERTAIN
from utgen_golden.passes.scales import LOGIT_SCALE
from utgen_hdl.compiler.design import Design
from utgen_tb.units.ports import Ports, any_size, extremes
from utgen_tb.units.registry import SLOTS, start

_LOOK_UP = 2  # cycles from a slot or step to its `running`
_THRESHOLD = int(0.99 * CERTAIN)


def _logit(p: float) -> int:
    return 32767 if p == 1 else round(math.log(p / (1 - p)) / LOGIT_SCALE)


def _rule(design: Design) -> HaltingOptions:
    assert design.model.options.halting is not None
    return design.model.options.halting


async def _ponder(unit: Ports, design: Design, logits: list[list[int]], threshold: int) -> list[list[float]]:
    """`logits` has a row for each slot, with one for each step allowed. Gives each slot's weights."""
    weights: list[list[int]] = [[] for _ in logits]
    weight_latency = design.timing.step_weight
    stopped, steps = [False] * len(logits), len(logits[0])
    for step in range(steps):
        unit.held |= {"step": step, "threshold": threshold, "at_cap": step == steps - 1}
        await unit.cycle(next_step=1)
        anyone = False
        for slot, given in enumerate(weights):
            unit.held["slot"] = slot
            before = await unit.wait(_LOOK_UP + 1)
            assert (before.running, before.settled) == (
                not stopped[slot],
                stopped[slot] and len(given) < step,
            )
            if stopped[slot]:
                continue
            must_stop = step == steps - 1 and _rule(design).remainder_at_cap
            p, total = numbers.sigmoid(np.array(logits[slot][step])), np.array(sum(given))
            p = numbers.survivor_share(p, total) if _rule(design).rule == "survival" else p
            stop, weight = numbers.halt(p, total, threshold, must_stop=must_stop)
            trace = await unit.play(
                [{"logit_valid": 1, "logit_payload": logits[slot][step]}], design.timing.halting - 1
            )
            assert trace[weight_latency - 1].anyone == anyone
            stopped[slot], anyone = bool(stop), anyone or not stop
            assert all(
                (outputs.step_weight, outputs.anyone) == (weight, anyone)
                for outputs in trace[weight_latency:]
            )
            given.append(trace[weight_latency].step_weight)
    return [[weight / CERTAIN for weight in given] for given in weights]


@cocotb.test()
async def halting_unit_keeps_each_position_apart(dut: Any) -> None:
    unit, design = await start(dut, "halting_unit", next_step=0)
    bits = design.model.formats.activation_bits
    for _ in range(10):
        steps = random.choice([design.max_steps, random.randint(1, design.max_steps)])
        logits = [[any_size(random.choice([10, bits])) - 100 for _ in range(steps)] for _ in range(SLOTS)]
        threshold = random.choice([0, _THRESHOLD, _THRESHOLD, CERTAIN, random.randrange(CERTAIN)])
        await _ponder(unit, design, np.maximum(logits, extremes(bits)[0]).tolist(), threshold)


@cocotb.test()
async def halting_unit_follows_its_rule(dut: Any) -> None:
    unit, design = await start(dut, "halting_unit", next_step=0)
    await {"act": _act, "survival": _survival}[_rule(design).rule](unit, design)


async def _survival(unit: Ports, design: Design) -> None:
    """Each step takes its share of what is left."""
    halves, certain = await _ponder(unit, design, [[_logit(0.5)] * 4, [_logit(1)] * 4], int(0.8 * CERTAIN))
    assert (halves, certain) == ([0.5, 0.25, 0.25], [1])


async def _act(unit: Ports, design: Design) -> None:
    depths = await _ponder(unit, design, [[_logit(p)] * 4 for p in (1, 0.5, 0.125)], _THRESHOLD)
    assert [len(weights) for weights in depths] == [1, 2, 4]
    assert [sum(weights) == 1 for weights in depths] == [True, True, _rule(design).remainder_at_cap]

    (weights,) = await _ponder(unit, design, [[_logit(p) for p in (0.25, 0.25, 0.75, 0.5)]], _THRESHOLD)
    assert np.allclose(weights, [0.25, 0.25, 0.5], atol=3e-3)

    for threshold, steps in ((CERTAIN // 2 - 1, 1), (CERTAIN // 2, 2), (CERTAIN - 1, 2), (CERTAIN, 3)):
        (weights,) = await _ponder(unit, design, [[_logit(0.5)] * 4], threshold)
        assert len(weights) == steps
