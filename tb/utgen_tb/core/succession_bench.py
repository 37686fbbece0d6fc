"""The cocotb tests of a general core that is given one image after another."""

from itertools import pairwise
from pathlib import Path

import cocotb
import numpy as np

from utgen_golden.formats import integer_file
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.image_header import header_values, loaded_bytes
from utgen_hdl.isa import checksum
from utgen_hdl.isa.header import CHECKSUM_SEED, HEADER_WORDS, TABLE_WORDS, Capacity
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.ports import Fault, Refusal
from utgen_tb.core import bins
from utgen_tb.core.directed_bench import Steered
from utgen_tb.core.driver import ANSWER, JOB, Bench
from utgen_tb.core.memory_bench import expect_failure, expect_recovery
from utgen_tb.core.scoreboard import Mismatch
from utgen_tb.dram.model import IMAGE_FILE
from utgen_tb.tools.dut import Dut
from utgen_tb.tools.job import report_progress, write_answer


@cocotb.test()
async def misfits(dut: Dut) -> None:
    """A whole header that asks one too many of anything is refused, and so is a damaged header or program."""
    bench = await Steered.begin(dut, Settings(token_limit=1, step_limit=1))
    bench.coast()
    design, image = bench.design, Path(IMAGE_FILE).read_bytes()
    assert design.capacity is not None
    own = header_values(design)
    limits = {f"most_{name}": getattr(design.capacity, name) for name in Capacity._fields}
    wrong = dict.fromkeys(("rows", "columns", "slots", *limits), Fault.MISFIT) | {"version": Fault.IMAGE}
    images = [
        (_with_word(image, list(own).index(name), (own | limits)[name] + 1), wrong[name])
        for name in wrong
        if name in own  # A stored core's header may have fewer words.
    ]
    parts = (0, HEADER_WORDS, HEADER_WORDS + TABLE_WORDS, loaded_bytes(design) // checksum.BYTES)
    for start, end in pairwise(parts):
        words = np.frombuffer(image, "<u4").copy()
        words[bench.random.randrange(start, end)] ^= 1 << bench.random.randrange(32)
        images.append((words.tobytes(), Fault.IMAGE))

    await expect_recovery(bench)
    for refused, fault in images:  # Each refusal makes the core forget its program.
        await bench.fill_memory(refused)
        bench.source.send_nowait(bench.short_request().beats)
        await expect_failure(bench, fault)
    await bench.fill_memory(image)
    await expect_recovery(bench)


@cocotb.test()
async def succession(dut: Dut) -> None:
    """Each guest in turn, with no reset between them. Unless it sets a threshold, that is the image's."""
    bench = await Bench.begin(dut, Settings())
    bench.coast()
    for number, guest in enumerate(JOB["guests"]):
        await bench.fill_memory(Path(guest["image"]).read_bytes())
        bench.model = integer_file.from_bytes(Path(guest["model"]).read_bytes())
        bench.tensors, bench.ring, bench.turns = guest["tensors"], guest["ring"], guest["turns"]
        await bench.apply(Settings(**guest["settings"]))
        requests = [bench.request(ids) for ids in guest["inputs"]]
        try:
            await bench.exchange(*requests)
        except Mismatch as mismatch:
            raise Mismatch(f"{guest['name']}, {mismatch}") from None
        if number:
            bench.hit(bins.ANOTHER_MODEL)
        ANSWER["cycles"].append(bench.cycles)
        report_progress(number + 1, len(JOB["guests"]))
    write_answer(ANSWER)


@cocotb.test()
async def forgetting(dut: Dut) -> None:
    """A request cannot keep the K and V that another model left."""
    bench = await Bench.begin(dut, Settings(token_limit=1, conversation=1))
    image = Path(IMAGE_FILE).read_bytes()
    await bench.fill_memory(image)
    await bench.exchange(bench.short_request())
    held = await bench.host.read(registers.HELD)
    assert held
    await bench.fill_memory(Path(JOB["guests"][0]["image"]).read_bytes())
    await bench.expect_refusal(Refusal.NOT_HELD, keep=held)
    assert not await bench.host.read(registers.HELD)
    await bench.fill_memory(image)


def _with_word(image: bytes, place: int, value: int) -> bytes:
    """Its header's checksum is made right again."""
    words = np.frombuffer(image, "<u4").copy()
    words[place] = value
    words[HEADER_WORDS - 1 : HEADER_WORDS] = checksum.checksums(
        words[None, : HEADER_WORDS - 1], CHECKSUM_SEED
    )
    return words.tobytes()
