"""Frames of several FIFOs, in any order, of which some have a wrong word."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_hdl.isa import checksum
from utgen_hdl.rtl.dma.checker import Checker
from utgen_tb.units.registry import CHECKED_BITS, CHECKED_FIFOS, CHECKER_SEED, start


def _frame(fifo: int, digest: int) -> list[tuple[dict[str, int], int | None]]:
    """Each word. With the last comes `digest`, or a number of its own if the frame is damaged."""
    size = random.choice([1, checksum.BYTES, 16, CHECKED_BITS // 8])
    contents = [random.randbytes(size) for _ in range(random.choice([1, 2, 9]))]
    folded = checksum.fold_words(np.frombuffer(b"".join(contents), np.uint8).reshape(-1, size))
    data = [int.from_bytes(word, "little") for word in contents]
    data.append(int(checksum.checksums(folded[None], CHECKER_SEED)[0]) ^ digest)
    if random.random() < 0.3:
        data[random.randrange(len(data) - 1)] ^= random.randrange(1, 1 << 8 * size)
        digest = -random.getrandbits(64)
    *inside, last = ({"data": word, "fifo": fifo, "is_checksum": 0} for word in data)
    return [*((word, None) for word in inside), (last | {"is_checksum": 1}, digest)]


@cocotb.test()
async def checker_finds_each_frame_that_differs_from_the_one_before(dut: Any) -> None:
    unit, _ = await start(dut, "checker")
    for _ in range(4):
        await unit.cycle(idle=1)
        digests, newest = random.choices([random.getrandbits(32), random.getrandbits(32)], [5, 1], k=8), None
        fifos = [
            [word for digest in digests for word in _frame(fifo, digest)] for fifo in range(CHECKED_FIFOS)
        ]
        due = [False] * Checker.latency
        while any(fifos) or due:
            waiting = random.choice(fifos) if random.random() < 0.8 else []
            word, digest = waiting.pop(0) if waiting else (None, None)
            outputs = await unit.cycle(idle=0, **{"words_valid": 1, "words_payload": word} if word else {})
            assert outputs.damaged == due.pop(0)
            if word or any(fifos):
                due.append(None not in (newest, digest) and digest != newest)
            newest = newest if digest is None else digest
