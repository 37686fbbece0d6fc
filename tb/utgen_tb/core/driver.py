"""What the tests of a whole core share: their job, and a `Bench` on the core's ports."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from cocotb.triggers import RisingEdge, SimTimeoutError, Timer, select, with_timeout
from cocotbext.axi import AxiBus, AxiRam, AxiStreamBus, AxiStreamSink, AxiStreamSource

from utgen_golden.formats import integer_file
from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import cut, length_of, random_source
from utgen_hdl.config import IMAGES_THRESHOLD
from utgen_hdl.isa.codes import Region
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.ports import Refusal
from utgen_tb.core import bins
from utgen_tb.core.bus_driver import WRITES_FILE
from utgen_tb.core.checking import MODEL_FILE
from utgen_tb.core.log import Log
from utgen_tb.core.scoreboard import Expectation, Mismatch, beats_of, reply_of
from utgen_tb.dram.model import CONTROLS, IMAGE_FILE
from utgen_tb.host import Host
from utgen_tb.host.unit import PERIOD_NS, reset, start, wait
from utgen_tb.tools.dut import Dut
from utgen_tb.tools.job import read_job, write_answer

JOB = read_job()
MODEL = integer_file.from_bytes(Path(MODEL_FILE).read_bytes())
_VECTOR = registers.vector_window(Region.C, MODEL.width)
ANSWER: dict[str, Any] = {"replies": [], "cycles": [], "tokens_checked": 0, "tensors_checked": 0, "bins": []}


@dataclass(frozen=True)
class Request:
    beats: list[int]
    ids: Sequence[int] = ()
    expectation: Expectation | None = None  # None: it must be refused
    settings: Settings = field(default_factory=Settings)


async def in_time(awaited: Any, otherwise: str) -> None:
    try:
        await with_timeout(awaited, JOB["patience"] * PERIOD_NS, "ns")
    except SimTimeoutError:
        raise Mismatch(f"the core hangs: {otherwise} in {JOB['patience']} cycles") from None


class Bench:
    """Drives the core's three ports, and checks whatever comes out."""

    # Weights outlast a test, so the next puts the model's own back only if they are missing.
    missing_words: Iterable[int] | None = JOB["load"]
    missing_image: bytes | None = None

    def __init__(self, dut: Dut) -> None:
        self.dut = dut
        self.model = MODEL
        self.tensors, self.ring, self.turns = JOB["tensors"], JOB["ring"], JOB["turns"]
        self.settings = Settings()
        self.random = random.Random(JOB["seed"])
        self.host = Host(dut)
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst, byte_lanes=1)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst, byte_lanes=1)
        for stream in (self.source, self.sink):
            stream.log.setLevel("ERROR")
        self.log = Log()

    @classmethod
    async def begin(cls, dut: Dut, settings: Settings) -> Self:
        bench = cls(dut)
        dut.flush.value = dut.coast_limit.value = 0
        if hasattr(dut, "bus_driver_send"):
            dut.bus_driver_send.value = 0
        if JOB["window_bytes"]:
            bench.attach_memory()
        await start(dut)
        await bench.point_at_image()
        if Bench.missing_words is not None:
            await bench.load(MODEL, Bench.missing_words)
        if Bench.missing_image is not None:
            await bench.fill_memory(Bench.missing_image)
        Bench.missing_words = Bench.missing_image = None
        await bench.apply(settings)
        return bench

    def attach_memory(self) -> None:
        if JOB["memory"] is not None:
            for name in CONTROLS:
                getattr(self.dut, f"memory_{name}").value = JOB["memory"].get(name, 0)
            return
        memory = bytearray(self.random.randbytes(JOB["window_bytes"]))
        image = Path(IMAGE_FILE).read_bytes()
        memory[: len(image)] = image
        for name in JOB["memory_ports"]:
            ram = AxiRam(AxiBus.from_prefix(self.dut, name), self.dut.clk, self.dut.rst, mem=memory)
            for side in (ram.read_if, ram.write_if):
                side.log.setLevel("ERROR")

    def coast(self) -> None:
        if JOB["memory"] or not JOB["window_bytes"]:  # A memory in Python needs every edge.
            self.dut.coast_limit.value = JOB["patience"]

    async def point_at_image(self) -> None:
        if JOB["window_bytes"] and JOB["memory"] and (base := JOB["memory"]["base"]):
            await self.host.write(registers.BASE_LOW, base % (1 << 32))
            await self.host.write(registers.BASE_HIGH, base >> 32)

    async def load(self, model: IntegerModel, words: Iterable[int]) -> None:
        await self.send_image(words)
        assert await self.host.status(registers.LOADED), "The core did not take the image as whole"
        self.model = model

    async def send_image(self, words: Iterable[int]) -> None:
        dut, (fingerprint, *data) = self.dut, words
        writes = [(registers.LOAD_START, fingerprint), *((registers.LOAD_DATA, word) for word in data)]
        Path(WRITES_FILE).write_text("".join(f"{register.offset:x} {word:x}\n" for register, word in writes))
        await wait(dut, 2)
        dut.bus_driver_send.value = 1
        await RisingEdge(dut.bus_driver_done)
        await wait(dut)
        assert not dut.bus_driver_unanswered.value, "The core hangs: AXI4-Lite gave no answer during a load"
        assert not dut.bus_driver_refused.value, "A write of a load gave SLVERR"
        dut.bus_driver_send.value = 0

    async def fill_memory(self, image: bytes) -> None:
        Bench.missing_image = Bench.missing_image or Path(IMAGE_FILE).read_bytes()
        Path(IMAGE_FILE).write_bytes(image)
        self.dut.memory_reload.value = 1
        await wait(self.dut, 2)
        self.dut.memory_reload.value = 0

    async def apply(self, settings: Settings) -> None:
        if settings != self.settings:
            is_left_to_image = JOB["is_general"] and settings.threshold is None
            written = replace(settings, threshold=IMAGES_THRESHOLD) if is_left_to_image else settings
            await self.host.apply(written, MODEL.options, has_conversations=JOB["has_conversations"])
        self.settings = settings

    async def reset(self) -> None:
        settings = self.settings
        self.settings = Settings()
        self.source.clear()
        await reset(self.dut)
        self.sink.clear()
        await wait(self.dut)
        self.log.skip_to_reset()
        await self.point_at_image()
        await self.apply(settings)

    def beats(self, ids: Sequence[int]) -> list[int]:
        core = {name: JOB[name] for name in ("host_encoder", "is_general")}
        return beats_of(self.model, ids, self.settings, **core)

    def blank_beats(self, positions: int) -> list[int]:
        language = self.beats([0]) if self.model.options.speech else []
        return language + [0] * positions * JOB["position_beats"]

    async def expect_refusal(self, cause: Refusal, beats: list[int] | None = None, **changes: Any) -> None:
        """Of `beats`, or of a request that only the `changes` to the settings spoil."""
        await self.apply(replace(self.settings, **changes))
        await self.exchange(Request(self.blank_beats(1) if beats is None else beats))
        found = Refusal(await self.host.status(registers.REFUSAL))
        assert found == cause, f"The status says {found.name} of a request that is {cause.name}"
        self.hit(bins.refusal(found))

    def draw_input(self, length: int) -> list[int]:
        if self.model.options.speech is None:
            return [self.random.randrange(MODEL.source_vocabulary) for _ in range(length)]
        generator = np.random.default_rng(self.random.getrandbits(32))
        return random_source(self.model.options, MODEL.source_vocabulary, length, generator)

    def request(self, ids: Sequence[int], reply: Reply | None = None) -> Request:
        """`ids` are a whole input. The positions that the settings keep are not sent."""
        return Request(
            self.beats(ids)[self.settings.keep :],
            ids,
            Expectation(
                self.model, ids, self.settings, self.tensors, JOB["rows"], reply, self.ring, self.turns
            ),
            self.settings,
        )

    def every_request(self) -> Iterator[Request]:
        # Without a trace to follow, the integer model is many times quicker on all the inputs at once.
        inputs = JOB["inputs"]
        replies = [None] * len(inputs) if JOB["tensors"] else MODEL.decode(inputs, self.settings)
        return (self.request(ids, reply) for ids, reply in zip(inputs, replies, strict=True))

    def long_request(self) -> Request:
        """One position more than the core takes."""
        return Request(self.blank_beats((MODEL.options.encoder or MODEL.options.decoder).max_length + 1))

    def short_request(self) -> Request:
        return self.request(
            cut(self.model.options, self.random.choice(JOB["inputs"]), self.random.randint(1, 2))
        )

    async def exchange(self, *requests: Request) -> None:
        """Send the requests back to back, and check each reply."""
        for request in requests:
            self.source.send_nowait(request.beats)
        for request in requests:
            await self.expect(request, is_alone=len(requests) == 1)

    async def expect(self, request: Request, *, is_alone: bool = False) -> None:
        """A vector can be read only if no other request follows."""
        try:
            await self.check(request)
            if is_alone and request.expectation and self.model.answer:
                words = [await self.host.read(_VECTOR, index) for index in range(self.model.answer_size)]
                self.reply.vector.extend(self.model.as_vector(words).tolist())
                request.expectation.check_vector(self.reply.vector)
        except Mismatch as mismatch:
            raise Mismatch(f"input {list(request.ids)!s:.2000}, {mismatch} (seed {JOB['seed']})") from None
        finally:
            write_answer(ANSWER)

    async def taken(self) -> None:
        """Wait until the core has all that was sent."""
        await in_time(self.source.wait(), "it took no request")

    async def check(self, request: Request) -> None:
        reply = await self.receive()
        expectation = request.expectation
        results, self.cycles = await self.read_log()
        if expectation is not None:  # The tensors first, since they differ before a token does.
            ANSWER["tensors_checked"] += expectation.check_trace(results)
        if reply is None:
            raise Mismatch(f"the core hangs: no whole reply came in {JOB['patience']} cycles")
        if expectation is not None:
            expectation.check_reply(reply)
            expectation.check_trace_was_whole(drops_tails=JOB["slots"] > 1)
            ANSWER["tokens_checked"] += len(reply.tokens)
            self.hit(
                *bins.of_reply(
                    self.model.options, length_of(self.model.options, request.ids), self.settings, reply
                )
            )
            if expectation.saw_tie:
                self.hit(bins.TIE)
        elif reply != reply_of([0], [0]):
            raise Mismatch(f"a bad request of {len(request.beats)} beats got {reply} and not the error beat")
        elif any(not self._is_image_test(line) for line in results):
            raise Mismatch(f"the core worked on a bad request of {len(request.beats)} beats")
        self.reply = reply
        seen = int(self.dut.seen.value)
        self.hit(*(event for bit, event in enumerate(JOB["events"]) if seen >> bit & 1))

    async def note_split(self) -> None:
        """Of a core that has the counters, once it is at rest."""
        if JOB["window_bytes"] and JOB["has_conversations"]:
            ANSWER.setdefault("splits", []).append(asdict(await self.host.split()))

    def _is_image_test(self, result: str) -> bool:
        """It makes no tensor. Where requests overlap it goes under number 0, which a refused one may have."""
        return JOB["requests"] > 1 and not self.tensors[int(result.split()[0])]

    def hit(self, *names: str) -> None:
        ANSWER["bins"] = sorted({*ANSWER["bins"], *names})

    async def receive(self) -> Reply | None:
        # Coasting takes no simulated time, so the timer alone would wait through the whole patience again.
        hang: tuple[Any, ...] = RisingEdge(self.dut.overdue), Timer(JOB["patience"] * PERIOD_NS, "ns")
        hung, frame = await select(self.sink.recv(compact=False), *hang)
        if hung:
            self.dut.flush.value = 1
            return None
        return reply_of(list(frame.tdata), list(frame.tuser), len(self.dut.s_axis_tdata))

    async def read_log(self) -> tuple[list[str], int]:
        """The results and the cycles of the next request that the harness saw."""
        await wait(self.dut, 2)
        return self.log.next_results(), self.log.ended + 1 - self.log.began

    async def pause_at_random(self, stream: AxiStreamSource | AxiStreamSink, longest: int) -> None:
        while True:
            stream.pause = not stream.pause
            await Timer(self.random.choice([1, 2, 5, longest]) * PERIOD_NS, "ns")
