"""The cocotb tests of what a chat needs of a core: shaped logits, and K and V that outlast a request."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

from utgen_golden.model.settings import Settings
from utgen_golden.numbers import NO_PENALTY
from utgen_hdl.rtl.dma.prober import PROBE_SHIFT
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.ports import Refusal
from utgen_tb.core import bins
from utgen_tb.core.directed_bench import Steered
from utgen_tb.core.driver import JOB, MODEL, Request, in_time
from utgen_tb.dram.model import IMAGE_FILE
from utgen_tb.host.unit import wait
from utgen_tb.tools.dut import Dut

_TOKENS = 3
_TURNS = 4
_TOKEN_EVENT = registers.INTERRUPT.fields[1].mask


@cocotb.test()
async def shaping(dut: Dut) -> None:
    """Each cut and the penalty, alone and together. Requests that overlap each keep their own settings."""
    bench = await Steered.begin(dut, Settings())
    draw = bench.random
    cuts: list[dict[str, Any]] = [
        {"top_k": draw.randint(1, 5)},
        {"top_p": draw.uniform(0.2, 0.9)},
        {"min_p": draw.uniform(0.05, 0.9)},
    ]
    penalties: list[dict[str, Any]] = [{"repetition_penalty": each} for each in (draw.uniform(1.05, 3), 0.6)]
    if not bench.config.penalty:
        await bench.apply(Settings.sampling(0, 0, **penalties[0]))
        await bench.expect_refusal(Refusal.NO_PENALTY)
        penalties.clear()
    together = {name: value for change in (*cuts, *penalties[:1]) for name, value in change.items()}
    warm = [(draw.choice([0.5, 1, 3]), change) for change in (*cuts, *penalties[1:], together | {"top_k": 8})]
    requests = []
    for temperature, change in (*((0, each) for each in penalties[:1]), *warm, (0, {})):
        chosen = Settings.sampling(temperature, draw.getrandbits(32), **change)
        await bench.apply(replace(chosen, token_limit=_TOKENS))
        requests.append(bench.short_request())
        bench.source.send_nowait(requests[-1].beats)
        await bench.taken()
        if len(requests) == JOB["requests"]:
            await _expect_shaped(bench, requests.pop(0))
    for request in requests:
        await _expect_shaped(bench, request)


async def _expect_shaped(bench: Steered, request: Request) -> None:
    """A sampler has had its say only if the reply would be another without it."""
    await _expect(bench, request)
    for name in request.settings.shaping(MODEL.options):
        without: dict[str, Any] = {name: NO_PENALTY if name == "repetition_penalty" else 0}
        [other] = MODEL.decode([request.ids], replace(request.settings, **without))
        if (other.tokens, other.probabilities) != (bench.reply.tokens, bench.reply.probabilities):
            bench.hit(bins.sampler(name))


@cocotb.test()
async def conversations(dut: Dut) -> None:
    """A reply that keeps positions is the one that the whole conversation would get."""
    bench = await Steered.begin(dut, Settings(token_limit=_TOKENS))
    await bench.expect_refusal(Refusal.NO_CONVERSATION, conversation=JOB["requests"] + 1)
    await bench.expect_refusal(Refusal.NOT_HELD, keep=1, conversation=0)
    if not bench.config.traits.keeps:
        await bench.apply(Settings(token_limit=1, conversation=JOB["requests"]))
        await bench.exchange(bench.short_request())
        assert await _held(bench, 0) == 0, "This core can keep nothing"
        return

    rooms: dict[int, list[int]] = {room: [] for room in range(1, min(JOB["requests"], 3) + 1)}
    for turn in range(_TURNS):
        requests = {room: await _continue(bench, room, said, turn) for room, said in rooms.items()}
        for room, request in requests.items():
            await _expect(bench, request)
            rooms[room] = [*MODEL.decoder_input(request.ids), *bench.reply.tokens]
        for room, said in rooms.items():
            await _check_held(bench, room, len(said) - 1)

    *_, (latest, said) = rooms.items()
    held = await _held(bench, latest)
    assert await _held(bench, 0) == held, "Conversation 0 is not the latest"
    await bench.expect_refusal(Refusal.NOT_HELD, keep=held + 1, conversation=0)
    assert await _held(bench, latest) == held, "A refusal changed what is held"
    await _continue(bench, 0, said, 0)
    await wait(dut, bench.random.randrange(1, 100))
    await _abort(bench)
    await _expect(bench, await _continue(bench, latest, said[:held], 0))
    if MODEL.decoder.max_steps > 1:
        await bench.apply(replace(bench.settings, step_limit=1))
        assert await _held(bench, latest) == 0, "A conversation outlasted its step limit"
        await _expect(bench, await _continue(bench, latest, said, 0))
    await bench.reset()
    assert await _held(bench, latest) == 0, "A conversation outlasted a reset"


@cocotb.test()
async def second_turn(dut: Dut) -> None:
    """Two of the shortest requests, with every sampler on. The second keeps what the first left."""
    bench = await Steered.begin(dut, Settings())
    penalty = 1.3 if bench.config.traits.penalty else None
    cuts: dict[str, Any] = {"top_k": min(50, max(2, MODEL.vocabulary // 2)), "top_p": 0.9, "min_p": 0.05}
    sampled = Settings.sampling(2, bench.random.getrandbits(32), repetition_penalty=penalty, **cuts)
    opening, longest = len(MODEL.decoder_input([])), MODEL.decoder.max_length
    ids = bench.draw_input(1 - opening)
    tokens = 1 + (JOB["slots"] if MODEL.options.halting else 0)  # so that the first position's tail is done
    await bench.apply(replace(sampled, token_limit=min(tokens, max(longest - 1, 1)), conversation=1))
    bench.source.send_nowait((request := bench.request(ids)).beats)
    await _expect(bench, request)

    said = [*ids, *bench.reply.tokens]
    if bench.config.traits.keeps:
        await _check_held(bench, 1, opening + len(said) - 1)
    if opening + len(said) <= longest:
        await bench.apply(replace(sampled, token_limit=1, conversation=1, keep=await _held(bench, 1)))
        bench.source.send_nowait((request := bench.request(said)).beats)
        await _expect(bench, request)


@cocotb.test()
async def tokens(dut: Dut) -> None:
    """Through the registers, each token raises `irq`, and can be read before the reply is over."""
    bench = await Steered.begin(dut, Settings(token_limit=_TOKENS))
    host, request = bench.host, bench.short_request()
    assert request.expectation is not None
    await host.write(registers.INTERRUPT_ENABLE, _TOKEN_EVENT)
    assert await host.try_write_request(request.beats), "The request was not taken"
    (reply, _), taken = registers.reply_windows(bench.config), 0
    for token in request.expectation.reply.tokens:
        if await host.read(registers.TOKENS) == taken and not dut.irq.value:
            await in_time(RisingEdge(dut.irq), "no token raised `irq`")
        await host.write(registers.INTERRUPT, _TOKEN_EVENT)
        word = await host.read(reply, taken * (1 + bench.config.machine.is_wide))
        assert word % (1 << bench.design.id_bits) == token, f"Token {taken + 1} differs"
        await host.write(registers.TAKEN, taken := taken + 1)
        assert await host.read(registers.TAKEN) == taken
    await host.write(registers.INTERRUPT, _TOKEN_EVENT)
    await wait(dut, 2)
    assert not dut.irq.value, "The reply's end raised `irq`, though only tokens were enabled"


@cocotb.test()
async def probes(dut: Dut) -> None:
    """The host reads the image through the core's port, and clears one byte of the core's own room."""
    bench = await Steered.begin(dut, Settings(token_limit=1))
    if (window := bench.design.window) is None:
        return

    async def probe(place: int, flags: int = 0) -> int:
        await bench.host.write(registers.PROBE, place >> PROBE_SHIFT | flags)
        for _ in range(JOB["patience"]):
            if not registers.PROBING.of(await bench.host.read(registers.ACTIVITY)):
                break
        return await bench.host.read(registers.PROBED)

    image, size = Path(IMAGE_FILE).read_bytes(), window.port.bus_bytes
    for place in bench.random.sample(range(0, window.image_bytes, size), 8):
        assert await probe(place) == int.from_bytes(image[place : place + 4], "little"), f"At {place:#x}"
    before = await probe(last := window.bytes - size)
    await probe(last, registers.CLEARS.mask)
    assert await probe(last) == before & ~0xFF
    await bench.exchange(bench.short_request())


async def _continue(bench: Steered, room: int, said: list[int], turn: int) -> Request:
    """Sends a turn. Every other one takes some of the conversation back, and has a penalty."""
    longest, opening = MODEL.decoder.max_length, len(MODEL.decoder_input([]))
    keep = min(await _held(bench, room), len(said), longest - 1)
    if bench.config.traits.rewinds:
        keep = bench.random.randint(min(keep, 1), max(keep - 1, min(keep, 1))) if turn % 2 else keep
    elif keep != await _held(bench, room):
        keep = 0
    if keep:
        bench.hit(bins.KEPT_ALL if keep == await _held(bench, room) else bins.KEPT_SOME)
    positions = [*(said or MODEL.decoder_input([]))[: max(keep + 1, opening)], *bench.draw_input(1)][:longest]
    penalty = 2.0 if turn % 2 and bench.config.penalty else None
    sampling = Settings.sampling(1, bench.random.getrandbits(32), repetition_penalty=penalty)
    await bench.apply(replace(sampling, token_limit=2, keep=keep, conversation=room))
    request = bench.request(positions[opening:])
    bench.source.send_nowait(request.beats)
    await bench.taken()
    return request


async def _expect(bench: Steered, request: Request) -> None:
    """The registers cannot be used while the simulator coasts."""
    bench.coast()
    await bench.expect(request)
    bench.dut.coast_limit.value = 0


async def _held(bench: Steered, room: int) -> int:
    await bench.apply(replace(bench.settings, conversation=room))
    return await bench.host.read(registers.HELD)


async def _check_held(bench: Steered, room: int, positions: int) -> None:
    """With halting, the last positions may have tails that the reply did not wait for."""
    held = await _held(bench, room)
    unfinished = JOB["slots"] if MODEL.options.halting else 0
    assert positions - unfinished <= held <= positions, f"{held} positions are held, of {positions}"


async def _abort(bench: Steered) -> None:
    await bench.host.write(registers.ABORT, registers.NOW.mask)
    for _ in range(JOB["patience"]):
        if not registers.ABORTING.of(await bench.host.read(registers.ACTIVITY)):
            break
    await in_time(bench.sink.recv(), "no reply ended after an abort")
    await bench.read_log()
