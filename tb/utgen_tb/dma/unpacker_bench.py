"""Bursts for FIFOs whose words are narrower than the bus, as wide, and wider."""

import random
from typing import Any, NamedTuple

import cocotb

from utgen_tb.units.registry import BUS_BITS, LONGEST_RUN, TAG_BITS, WORD_BITS, start


class _Burst(NamedTuple):
    order: dict[str, int]
    beats: list[int]
    words: list[dict[str, int]]


def _burst(FIFO: int) -> _Burst:
    bits, count = WORD_BITS[FIFO], random.choice([1, 2, 3, LONGEST_RUN])
    skip = random.randrange(max(1, BUS_BITS // bits))
    beats = [random.getrandbits(BUS_BITS) for _ in range(0, (skip + count) * bits, BUS_BITS)]
    whole = sum(beat << index * BUS_BITS for index, beat in enumerate(beats))
    tag = random.getrandbits(TAG_BITS)
    words = [
        {"data": (whole >> (skip + index) * bits) % (1 << bits), "tag": tag, "last": index == count - 1}
        for index in range(count)
    ]
    return _Burst(
        {"size": FIFO, "skip": skip * bits // min(WORD_BITS), "more": count - 1, "tag": tag}, beats, words
    )


@cocotb.test()
async def unpacker_gives_each_ring_its_words_and_never_rests(dut: Any) -> None:
    unit, _ = await start(dut, "unpacker")
    for eagerness in (1, 0.6):
        bursts = [_burst(FIFO) for FIFO in random.choices(range(len(WORD_BITS)), k=30)]
        orders = [burst.order for burst in bursts]
        beats = [beat for burst in bursts for beat in burst.beats]
        words = [word for burst in bursts for word in burst.words]
        busy = sum(max(len(burst.beats), len(burst.words)) for burst in bursts)
        offers: dict[str, Any] = {}
        for _ in range(busy + 2 if eagerness == 1 else 4 * busy):
            for name, waiting in (("orders", orders), ("beats", beats)):
                if waiting and name not in offers and random.random() < eagerness:
                    offers[name] = waiting.pop(0)
            outputs = await unit.cycle(
                **{f"{name}_valid": 1 for name in offers},
                **{f"{name}_payload": payload for name, payload in offers.items()},
            )
            offers = {name: offer for name, offer in offers.items() if not getattr(outputs, f"{name}_ready")}
            if outputs.words_valid:
                assert outputs.words_payload == words.pop(0)
        assert not (words or offers)
