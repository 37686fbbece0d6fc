"""Requests through a core under Verilator, with no Python in the loop: as fast as the RTL can be run.

It only compares replies. The benches of `utgen_tb.core` do all else.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from utgen_golden.model.options import MAX_LENGTH, MAX_STEPS
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import length_of
from utgen_golden.support.errors import CheckFailed
from utgen_golden.support.progress import stage
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.flat_image import flat_image
from utgen_hdl.compiler.load_image import load_words
from utgen_hdl.isa.codes import Region
from utgen_hdl.perf.estimate import Workload
from utgen_hdl.perf.memory_timing import LATENCY
from utgen_hdl.rtl.host import registers
from utgen_tb.core.effort import is_long_run, rough_cycles
from utgen_tb.core.harness import LOG_FILE, harness
from utgen_tb.core.scoreboard import Expectation, Mismatch, reply_of, request_beats
from utgen_tb.dram import model as memory_model
from utgen_tb.tools import toolchain, verilator

_VECTOR_OFFSET = registers.REGION_OFFSETS[Region.C]
_PLAYER = Path(__file__).with_name("player.cpp")


class Played(NamedTuple):
    reply: Reply
    cycles: int
    draft_counts: list[int]  # the `DRAFT_REGISTERS`, of a core that has guessed


def play(
    files: Mapping[str, bytes | Path],
    top: str,
    design: Design,
    inputs: Sequence[Sequence[int]],
    settings: Settings,
    *,
    builtin: bool,
) -> list[Played]:
    """Raises `CheckFailed` unless the RTL's replies are the integer model's."""
    files = {
        **with_image(files, design),
        "script.txt": "\n".join(_script(design, inputs, settings, builtin)).encode(),
    }
    program = built_player(files, top, design, len(inputs))
    command = [str(program), str(_patience(design, inputs, settings)), "script.txt"]
    with toolchain.scratch(files) as folder, stage("Simulating under Verilator", len(inputs)) as progress:

        def follow(line: str) -> None:
            progress.done += line.startswith("beat") and line.split()[-1] == "1"

        lines = (
            toolchain.check(command, folder, follow=follow) + (folder / LOG_FILE).read_text()
        ).splitlines()

    def said(word: str) -> list[str]:
        return [line.removeprefix(word).strip() for line in lines if line.startswith(word)]

    frames: list[list[int]] = [[]]
    for data, steps, last in (map(int, line.split()) for line in said("beat")):
        frames[-1] += [data, steps]
        if last:
            frames.append([])
    found = [reply_of(frame[::2], frame[1::2], design.id_bits) for frame in frames[:-1]]
    elements, size = design.model.as_vector([*map(int, said("="))]).tolist(), design.model.answer_size
    found = [replace(reply, vector=elements[place * size :][:size]) for place, reply in enumerate(found)]
    wanted = design.model.decode(inputs, settings)
    _compare(design, inputs, settings, wanted, found[: len(said("end"))], said("fault"))
    spans = zip(said("begin"), said("end"), strict=True)
    counts = map(int, said("="))
    return [
        Played(
            replace(reply, saturations=golden.saturations),
            int(end.split()[0]) + 1 - int(begin),
            [next(counts) for _ in _counters(design)],
        )
        for reply, golden, (begin, end) in zip(found, wanted, spans, strict=True)
    ]


def with_image(files: Mapping[str, bytes | Path], design: Design) -> Mapping[str, bytes | Path]:
    if design.window is None or memory_model.IMAGE_FILE in files:
        return files
    return {**files, memory_model.IMAGE_FILE: flat_image(design).tobytes()}


def _script(
    design: Design, inputs: Sequence[Sequence[int]], settings: Settings, builtin: bool
) -> Iterator[str]:
    if not builtin and design.window is None:
        fingerprint, *words = load_words(design)
        yield f"w {registers.LOAD_START.offset} {fingerprint}"
        yield from (f"w {registers.LOAD_DATA.offset} {word}" for word in words)
    writes = registers.setting_writes(
        settings, design.model.options, has_conversations=design.config.has_conversations
    )
    yield from (f"w {offset} {word}" for offset, word in writes)
    for ids in inputs:
        beats = request_beats(design, ids, settings)
        yield from (f"b {beat} {count == len(beats):d}" for count, beat in enumerate(beats, 1))
        yield "e 0 0"
        yield from (f"r {_VECTOR_OFFSET + 4 * index} 0" for index in range(design.model.answer_size))
        yield from (f"r {register.offset} 0" for register in _counters(design))


def _counters(design: Design) -> Sequence[registers.Register]:
    return registers.DRAFT_REGISTERS if design.config.guesses else ()


def built_player(files: Mapping[str, bytes | Path], top: str, design: Design, requests: int) -> Path:
    sources = {name: text for name, text in files.items() if name.endswith(".v") and isinstance(text, bytes)}
    verilog = sources[f"{top}.v"].decode(errors="replace")
    main = _PLAYER.read_text()
    sources[f"{top}_harness.v"] = harness(top, verilog, design, trace=False, loads=False).encode()
    if design.window:
        sources[memory_model.MODEL_FILE] = memory_model.model_text().encode()
        main = f"#define MEMORY_LATENCY {LATENCY}\n{main}"
    build = verilator.Build(f"{top}_harness", 2 if is_long_run(design, requests) else 0, main=main)
    try:
        return verilator.executable(sources, build)
    except toolchain.ToolFailure as failure:
        raise CheckFailed(f"The Verilog does not compile: {failure}") from None


def _patience(design: Design, inputs: Sequence[Sequence[int]], settings: Settings) -> int:
    """Several times the longest reply, which leaves room for tails."""
    length = max((length_of(design.model.options, ids) for ids in inputs), default=1)
    tokens = (settings.token_limit or MAX_LENGTH) + (0 if design.model.encoder else length)
    longest = Workload.uniform(design.model, length=length, tokens=tokens, steps=MAX_STEPS)
    return 4 * rough_cycles(design, longest, settings) + 20_000


def _compare(
    design: Design,
    inputs: Sequence[Sequence[int]],
    settings: Settings,
    expected: list[Reply],
    found: list[Reply],
    faults: list[str],
) -> None:
    for ids, wanted, reply in zip(inputs, expected, found, strict=False):
        try:
            expectation = Expectation(design.model, ids, settings, None, design.geometry.rows, wanted)
            expectation.check_reply(reply)
            expectation.check_vector(reply.vector)
        except Mismatch as mismatch:
            raise CheckFailed(f"input {list(ids)!s:.2000}, {mismatch}") from None
    if faults or len(found) != len(inputs):
        raise CheckFailed(f"after {len(found)} right replies, {(faults or ['the simulation ended'])[0]}")
