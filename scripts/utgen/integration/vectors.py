"""What the plain-Verilog testbench sends, and what the integer model says must come back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from utgen_golden.integer.model import PORT_CERTAIN
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.estimate import estimate
from utgen_hdl.host import registers
from utgen_hdl.host.profile import fingerprint
from utgen_hdl.ports import Refusal

VECTORS_TAG = "utgen-vectors"

# The testbench should take seconds under Icarus, so it gets the shortest few of the candidates.
SAMPLES, CANDIDATES = 3, 16
LONGEST = 8  # symbols, in a request and in a reply
_ENOUGH_CYCLES = 20_000

Line = tuple[str, int, int, int]


@dataclass(frozen=True)
class Sample:
    ids: Sequence[int]
    settings: Settings
    reply: Reply
    cycles: int


def vectors_path(name: str) -> str:
    return f"testbench/{name}_vectors.txt"


def samples(design: Design, inputs: Sequence[Sequence[int]]) -> list[Sample]:
    """The shortest few inputs decoded greedily, then the very shortest sampled."""
    shortest = sorted(dict.fromkeys(map(tuple, inputs)), key=len)[:SAMPLES]
    taken = [
        _sample(design, list(shortest[0]), each) for each in (Settings(), Settings.sampling(1.0, seed=1))
    ]
    for ids in shortest[1:]:
        if sum(sample.cycles for sample in taken) < _ENOUGH_CYCLES:
            taken.insert(-1, _sample(design, list(ids), Settings()))
    # Settings stay in their registers, so the requests that need none go first.
    return sorted(taken, key=lambda sample: sample.settings != Settings())


def _sample(design: Design, ids: list[int], settings: Settings) -> Sample:
    limited = replace(settings, token_limit=LONGEST)
    [reply] = design.model.decode([ids], limited)
    settings = limited if len(reply.tokens) == LONGEST else settings
    return Sample(ids, settings, reply, estimate(design, reply, settings).cycles)


def vectors_text(design: Design, runs: Sequence[Sample]) -> str:
    """Each line is a command and three hexadecimal numbers."""
    lines = [
        (VECTORS_TAG, 1, 0, 0),
        ("read", registers.FINGERPRINT.offset, fingerprint(design), 0),
        *(line for sample in runs for line in _request(design, sample)),
        *_overlong_request(design),
        ("end", 0, 0, 0),
    ]
    return "".join("{} {:x} {:x} {:x}\n".format(*line) for line in lines)


def _request(design: Design, sample: Sample) -> Iterator[Line]:
    model, reply = design.model, sample.reply
    if sample.settings != Settings():
        for offset, word in registers.setting_writes(sample.settings, model.options):
            yield "write", offset, word, 0
    if design.host_encoder:
        yield from _send(model.encode(sample.ids).view("uint16").ravel().tolist())
    else:
        yield from _send(sample.ids if model.encoder else [model.options.decoder.start, *sample.ids])
    beats = zip(reply.tokens, reply.probabilities, reply.steps, strict=True)
    for count, (token, probability, steps) in enumerate(beats, 1):
        yield "expect", round(probability * PORT_CERTAIN) << 16 | token, steps, count == len(reply.tokens)
    yield "read", registers.TOKENS.offset, len(reply.tokens), 0
    yield "read", registers.CYCLES.offset, sample.cycles, 0


def _overlong_request(design: Design) -> Iterator[Line]:
    yield from _send([0] * (design.request_length + 1) * (design.model.width if design.host_encoder else 1))
    yield "expect", 0, 0, 1
    status = Refusal.TOO_LONG.value << registers.REFUSAL.low | registers.LOADED.mask
    yield "read", registers.STATUS.offset, status, 0


def _send(beats: Sequence[int]) -> Iterator[Line]:
    for count, beat in enumerate(beats, 1):
        yield "send", beat, 0, count == len(beats)
