"""What the Verilog testbench and the driver's probe send, and what the integer model says comes back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from utgen_golden.integer.model import PORT_CERTAIN
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import cut
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Region
from utgen_hdl.perf.estimate import estimate
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.ports import Refusal
from utgen_tb.core.scoreboard import request_beats

VECTORS_TAG = "utgen-vectors"

# The testbench should take seconds under Icarus, so it gets the shortest few of the candidates.
SAMPLES, CANDIDATES = 3, 16
LONGEST = 8  # symbols, in a request and in a reply
_ENOUGH_CYCLES = 20_000
# So hot that even a model that is sure of its tokens gives other replies than the greedy ones.
_SAMPLED = replace(Settings.sampling(8.0, seed=1), token_limit=LONGEST)

Line = tuple[str, int, int, int]


@dataclass(frozen=True)
class Sample:
    """`input` is what a host sends after any start symbol: the ids, or the encoder's output for them."""

    ids: Sequence[int]
    input: list[int]
    settings: Settings
    reply: Reply
    cycles: int

    @classmethod
    def of(cls, design: Design, ids: Sequence[int], settings: Settings) -> "Sample":
        [reply] = design.model.decode([ids], settings)
        sent = design.model.encode(ids, settings).ravel().tolist() if design.host_encoder else list(ids)
        return cls(ids, sent, settings, reply, estimate(design, reply, settings).cycles)

    @property
    def beats(self) -> list[tuple[int, int, int]]:
        """Each token's id, probability and steps, as they leave the core."""
        probabilities = [round(probability * PORT_CERTAIN) for probability in self.reply.probabilities]
        return list(zip(self.reply.tokens, probabilities, self.reply.steps, strict=True))


def vectors_path(name: str) -> str:
    return f"testbench/{name}_vectors.txt"


def samples(design: Design, inputs: Sequence[Sequence[int]]) -> list[Sample]:
    """The briefest of requests, the shortest few inputs decoded greedily, and a short one sampled."""
    shortest = sorted(dict.fromkeys(map(tuple, inputs)), key=len)[:SAMPLES]
    greedy = Settings(token_limit=LONGEST)
    runs = [
        (cut(design.model.options, shortest[0], 1), Settings(token_limit=1)),
        (shortest[0], greedy),
        (next(filter(None, shortest), ()), _SAMPLED),  # After a start symbol, the shortest may be empty.
    ]
    taken = [Sample.of(design, ids, settings) for ids, settings in runs]
    for ids in shortest[1:]:
        if sum(sample.cycles for sample in taken) < _ENOUGH_CYCLES:
            taken.insert(-1, Sample.of(design, ids, greedy))
    return taken


def probe(design: Design, inputs: Sequence[Sequence[int]]) -> Sample:
    """The request by which the driver knows that built-in weights are this model's."""
    return Sample.of(design, max(inputs, key=len), _SAMPLED)


def vectors_text(design: Design, runs: Sequence[Sample]) -> str:
    """Each line is a command and three hexadecimal numbers. The tag's second line ends a quick run."""
    brief, *others = runs
    lines = [
        (VECTORS_TAG, 1, 0, 0),
        ("read", registers.FINGERPRINT.offset, design.config.machine.fingerprint, 0),
        *_request(design, brief),
        (VECTORS_TAG, 1, 1, 0),
        *(line for sample in others for line in _request(design, sample)),
        *(_overlapping_requests(design, others[-1], brief) if design.open_requests > 1 else ()),
        *_overlong_request(design),
        ("end", 0, 0, 0),
    ]
    return "".join("{} {:x} {:x} {:x}\n".format(*line) for line in lines)


def _request(design: Design, sample: Sample) -> Iterator[Line]:
    yield from _ask(design, sample)
    yield from _expect(design, sample)
    yield "read", registers.TOKENS.offset, len(sample.beats), 0
    for index, element in enumerate(sample.reply.vector):
        word = round(element / design.model.answer_scale) % (1 << 32)
        yield "read", registers.REGION_OFFSETS[Region.C] + 4 * index, word, 0
    if design.window is None and design.executable.is_exact:  # Otherwise they are only an estimate.
        yield "read", registers.CYCLES.offset, sample.cycles, 0


def _overlapping_requests(design: Design, longer: Sample, brief: Sample) -> Iterator[Line]:
    """The brief one has other settings, and its reply must wait its turn."""
    for lines in (_ask, _expect):
        for sample in (longer, brief):
            yield from lines(design, sample)
    yield "read", registers.TOKENS.offset, len(brief.beats), 0


def _ask(design: Design, sample: Sample) -> Iterator[Line]:
    options = design.model.options
    for offset, word in registers.setting_writes(
        sample.settings, options, has_conversations=design.config.has_conversations
    ):
        yield "write", offset, word, 0
    yield from _send(request_beats(design, sample.ids, sample.settings))


def _expect(design: Design, sample: Sample) -> Iterator[Line]:
    for count, (token, probability, steps) in enumerate(sample.beats, 1):
        yield "expect", probability << design.id_bits | token, steps, count == len(sample.beats)


def _overlong_request(design: Design) -> Iterator[Line]:
    opening = request_beats(design, [0], Settings()) if design.model.options.speech else []
    yield from _send(opening + [0] * (design.request_length + 1) * design.position_beats)
    yield "expect", 0, 0, 1
    status = Refusal.TOO_LONG.value << registers.REFUSAL.low | registers.LOADED.mask
    yield "read", registers.STATUS.offset, status, 0


def _send(beats: Sequence[int]) -> Iterator[Line]:
    for count, beat in enumerate(beats, 1):
        yield "send", beat, 0, count == len(beats)
