"""The cocotb tests of a core that drafts. Tables of followers force patterns of right and wrong guesses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import cocotb
import numpy as np

from utgen_golden.ir.values import Constant
from utgen_golden.model.settings import Settings
from utgen_golden.passes.followers import with_followers
from utgen_hdl.rtl.host import registers
from utgen_tb.core.directed_bench import LENGTHS, Steered
from utgen_tb.core.driver import JOB, MODEL
from utgen_tb.host.unit import wait
from utgen_tb.tools.dut import Dut

_TOKENS = 12
_HOT = 8.0  # So few ids come twice, and the table makes most of the guesses.


async def _force(
    bench: Steered, ids: Sequence[int], settings: Settings, is_right: Callable[[int], bool]
) -> None:
    """The table is right or wrong for each token of that reply. A match in the context still overrules it."""
    [reply] = MODEL.decode([ids], settings)
    followers = np.zeros((MODEL.vocabulary, 1), np.int32)
    for number, (symbol, token) in enumerate(pairwise([reply.given[-1], *reply.tokens])):
        followers[symbol] = token if is_right(number) else (token + 1) % MODEL.vocabulary
    await bench.use(with_followers(MODEL, Constant.of(followers)))


def _hot(bench: Steered) -> Settings:
    return replace(Settings.sampling(_HOT, bench.random.getrandbits(32)), token_limit=_TOKENS)


@cocotb.test()
async def guesses(dut: Dut) -> None:
    """Every tensor, window and counter is as it should be, whichever guesses are right."""
    bench = await Steered.begin(dut, Settings())
    draw = bench.random
    penalised = Settings.sampling(0, 0, repetition_penalty=3 if bench.config.penalty else None)
    patterns: list[tuple[Settings, Callable[[int], bool]]] = [
        (_hot(bench), lambda _: True),
        (_hot(bench), lambda _: False),
        (_hot(bench), lambda number: number % 2 == 1),
        (Settings(_TOKENS), lambda _: draw.random() < 0.7),
        (replace(penalised, token_limit=draw.randint(2, _TOKENS)), lambda _: draw.random() < 0.7),
    ]
    for settings, is_right in patterns:
        ids = bench.draw_input(draw.choice(LENGTHS[:2]))
        await _force(bench, ids, settings, is_right)
        await bench.run(ids, settings)


@cocotb.test()
async def disturbed_guesses(dut: Dut) -> None:
    """Stalls, another request and an abort each come while guesses are in the slots."""
    bench = await Steered.begin(dut, Settings())
    draw, ids = bench.random, bench.draw_input(LENGTHS[0])
    await _force(bench, ids, settings := _hot(bench), lambda _: draw.random() < 0.7)
    await bench.run(ids, settings)
    whole = bench.cycles
    stalling = cocotb.start_soon(bench.pause_at_random(bench.sink, whole // 4))
    requests = [bench.request(ids), bench.short_request()]
    bench.source.send_nowait(requests[0].beats)
    await wait(dut, draw.randrange(1, whole))
    bench.source.send_nowait(requests[1].beats)
    for request in requests:
        await bench.expect(request)
    stalling.cancel()

    bench.sink.pause = True  # So the reply cannot be over before the abort.
    bench.source.send_nowait(requests[0].beats)
    await wait(dut, draw.randrange(whole // 4, whole))
    await bench.host.write(registers.ABORT, registers.NOW.mask)
    bench.sink.pause = False
    assert await bench.receive(), f"No reply came in {JOB['patience']} cycles after an abort"
    await bench.read_log()
    await bench.run(ids, settings)
