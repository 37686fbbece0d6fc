"""The cocotb test of damaged images, which must never give a wrong token."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cocotb

from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.flat_image import flat_image
from utgen_hdl.compiler.load_image import load_words
from utgen_hdl.isa.addresses import Counter, Memory
from utgen_hdl.isa.codes import Watch
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.ports import Fault
from utgen_tb.core import bins
from utgen_tb.core.directed_bench import Steered
from utgen_tb.core.driver import MODEL
from utgen_tb.core.hard_weights import scrambled
from utgen_tb.core.memory_bench import expect_failure, expect_recovery
from utgen_tb.dram.model import IMAGE_FILE
from utgen_tb.tools.dut import Dut


@cocotb.test()
async def damaged_images(dut: Dut) -> None:
    """A flipped bit, two words swapped, and a stale part of another image, each after a good request."""
    bench = await Steered.begin(dut, Settings(token_limit=1, step_limit=1))
    bench.coast()
    await bench.exchange(bench.short_request())
    other = replace(bench.design, model=scrambled(MODEL, 0))
    await (_damage_memory if bench.design.window else _damage_loads)(bench, other)


async def _damage_memory(bench: Steered, other: Design) -> None:
    image = Path(IMAGE_FILE).read_bytes()
    stale = flat_image(other).tobytes()
    for memory, words in _first_reads(bench.design).items():
        for name, damaged in _damaged(bench, image, stale, words):
            cocotb.log.info(f"The {memory} have {name}")
            await bench.fill_memory(damaged)
            bench.source.send_nowait(bench.short_request().beats)
            await expect_failure(bench, Fault.IMAGE)
            bench.hit(bins.damage(name))
    await bench.fill_memory(image)
    await expect_recovery(bench)


async def _damage_loads(bench: Steered, other: Design) -> None:
    words = load_words(bench.design)
    between_seals = [slice(at, at + words.itemsize) for at in range(0, words.nbytes, words.itemsize)[1:-2]]
    for name, damaged in _damaged(bench, words.tobytes(), load_words(other).tobytes(), between_seals):
        await bench.send_image(memoryview(damaged).cast("I"))
        assert await bench.host.read(registers.STATUS) == 0, f"An image with {name} was taken as whole"
        bench.hit(bins.damage(name))
    await bench.load(MODEL, words)
    await bench.exchange(bench.short_request())


def _first_reads(design: Design) -> dict[Memory, list[slice]]:
    """Words that every request reads before its first token: the first of each table that has no index."""
    reads = defaultdict(list)
    for work in design.executable.work:
        for port, memory in design.config.rings.items():
            address = work.addresses.get(port)
            size = design.config.word_bytes[memory]
            if address is None or work.memory(port) is not memory or work.note.stage in ("request", "tail"):
                continue
            if all(term.counter is Counter.LAYER for term in address.terms):
                reads[memory].append(slice(address.base * size, (address.base + 1) * size))
        if Watch.REPLY in work.watch:
            break
    return reads


def _damaged(bench: Steered, image: bytes, stale: bytes, words: list[slice]) -> Iterator[tuple[str, bytes]]:
    """In each, one of the `words` is wrong."""
    word = bench.random.choice(words)
    flipped = bytearray(image)
    flipped[bench.random.randrange(word.start, word.stop)] ^= 1 << bench.random.randrange(8)
    yield bins.FLIPPED_BIT, bytes(flipped)

    if unlike := [other for other in words if image[other] != image[word]]:
        swapped = bytearray(image)
        other = bench.random.choice(unlike)
        swapped[word] = image[other]
        swapped[other] = image[word]
        yield bins.SWAPPED_WORDS, bytes(swapped)

    if changed := [other for other in words if image[other] != stale[other]]:
        start = bench.random.choice(changed).start
        end = max(start + word.stop - word.start, (start + len(image)) // 2)
        yield bins.STALE_PART, image[:start] + stale[start:end] + image[end:]
