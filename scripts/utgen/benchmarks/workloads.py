"""The benchmark's workloads, and the published figures of the designs whose shapes they take."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from utgen.analysis.scoring import first
from utgen.choices import CoreChoices
from utgen.cores.subject import Subject
from utgen_golden.formats.model_folder import EXAMPLES, read_model
from utgen_golden.formats.samples import read_answers
from utgen_golden.formats.sound import bundled_source
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.perf.estimate import Estimate, Workload, estimate, replay_queue

TEST_WORDS, PROMPT_IDS = 100, 16
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Baseline:
    """Another open design. Where it states several figures, these are its best."""

    name: str
    operands: str  # the bits of a weight, and of an activation
    lanes: int
    dsps: int | None
    cycles_per_token: int
    multiplier_use: float
    source: str


@dataclass(frozen=True)
class Benchmark:
    """A model on `lanes` lanes. It decodes `words` test words, or else `tokens` from the start symbol.

    A `text` is the source or the prompt, of which the first `PROMPT_IDS` are taken, or else it is repeated
    to each of `lengths`. A speech model hears a bundled recording. If it is `queued`, its inputs are sent
    that many times over, back to back.
    """

    model: Callable[[], Model]
    lanes: int
    tokens: int = 0
    words: int = 0
    baseline: Baseline | None = None
    text: str = ""
    queued: int = 0
    lengths: tuple[int, ...] = ()
    choices: CoreChoices = field(default_factory=CoreChoices)

    @cached_property
    def subject(self) -> Subject:
        return Subject.to_measure(self.model(), **self.choices)

    @cached_property
    def design(self) -> Design:
        with warnings.catch_warnings(action="ignore"):  # Random weights have no inputs to calibrate on.
            return self.subject.design(self.lanes)

    @property
    def settings(self) -> Settings:
        return Settings(token_limit=self.tokens)

    @cached_property
    def inputs(self) -> list[list[int]]:
        return self._own_inputs() * max(self.queued, 1)

    def _own_inputs(self) -> list[list[int]]:
        model = self.subject.model
        if model.options.speech:
            return [bundled_source(model.options, "check")]
        if self.text:
            ids = model.parse(self.text)
            return [np.resize(ids, length).tolist() for length in self.lengths] or [ids[:PROMPT_IDS]]
        if not self.words:
            return [[]]
        answers = read_answers(EXAMPLES / "g2p" / "test.tsv", self.subject.model, ids=False)
        return [list(word) for word in first(self.words, answers)]

    @cached_property
    def replies(self) -> list[Reply]:
        return self.design.model.decode(self.inputs, self.settings)

    @cached_property
    def estimate(self) -> Estimate:
        """The cycles of all the inputs together, without simulating. On chip they are exact."""
        return self._replay(self.design)

    @property
    def cycles_on_one_slot(self) -> int:
        return self._replay(compile_model(self.design.model, self.lanes, port=self.subject.port)).cycles

    def _replay(self, design: Design) -> Estimate:
        if self.queued:
            return replay_queue(design, [Workload.of(reply) for reply in self.replies])
        return Estimate.total(estimate(design, reply) for reply in self.replies)

    def with_slots(self, slots: int) -> "Benchmark":
        return replace(self, choices={**self.choices, "slots": slots, "draft": "off"})


_gpt = partial(
    random_model,
    encoder=False,
    halting=False,
    heads=4,
    norm_place="pre",
    coordinates="embedding",
    learned_tables=True,
)
_name_gpt = partial(_gpt, vocabulary=27, max_length=16, max_steps=1, norm="rms")
_small = partial(_name_gpt, width=24, transition=96, final_norm=True)

BENCHMARKS = {
    "tiny": Benchmark(
        partial(_name_gpt, width=16, transition=64, embedding_norm=True),
        lanes=16,
        tokens=16,
        baseline=Baseline("Luthiraa/TALOS-V2 at 86d346e", "16 x 16", 16, 38, 902, 0.262, "simulated"),
    ),
    "small": Benchmark(
        _small,
        lanes=48,
        tokens=16,
        baseline=Baseline("fguzman82/gateGPT at 4a1cd6c", "16 x 16", 48, 62, 1547, 0.107, "simulated"),
    ),
    "wide": Benchmark(
        partial(
            _gpt, width=256, transition=1024, vocabulary=193, max_length=128, max_steps=4, final_norm=True
        ),
        lanes=512,
        tokens=64,
        baseline=Baseline("MichaelAyles/kev-gpt at 9664e31", "4 x 8", 512, None, 9292, 0.67, "its notes"),
    ),
    "g2p-64": Benchmark(partial(read_model, "g2p"), lanes=64, words=TEST_WORDS),
    "g2p-128": Benchmark(partial(read_model, "g2p"), lanes=128, words=TEST_WORDS),
}

_ouro = partial(
    random_model,
    width=256,
    heads=4,
    transition=704,
    layers=4,
    max_steps=4,
    vocabulary=512,
    max_length=32,
    encoder=False,
    norm="rms",
    norm_place="sandwich",
    step_norm=True,
    biases=False,
    activation="silu",
    gated=True,
    positions="rotary",
    coordinates="embedding",
    halting_rule="survival",
    halted="evolve",
    mix="last",
    threshold=0.5,
)


_llama = partial(
    random_model,
    encoder=False,
    halting=False,
    max_steps=1,
    norm="rms",
    norm_place="pre",
    final_norm=True,
    biases=False,
    activation="silu",
    gated=True,
    positions="rotary",
    coordinates="embedding",
)


def _looped() -> Model:
    """A drawn gate is so sure that no token goes deep. This one spreads the depths over 1 to 4, about 2."""
    drawn = _ouro()
    weight = 0.3 * drawn.tensors["decoder.halting.weight"]
    gate = {"decoder.halting.weight": weight, "decoder.halting.bias": np.array([-1.0])}
    return Model(drawn.options, drawn.tensors | gate)


_chat = Benchmark(
    partial(read_model, CHAT_MODEL),
    lanes=64,
    tokens=8,
    text="An FPGA is a chip whose logic can be changed after it is made, so that it can do many jobs.",
    choices={"slots": 1},
)
_WIDE: CoreChoices = {"slots": 16, "bus_bits": 256}

# With external memory. They run only when they are named, since they take minutes and most need a download.
STREAMING_BENCHMARKS = {
    "translate": Benchmark(
        partial(read_model, "google-t5/t5-small"),
        lanes=64,
        text="translate English to German: The house stands at the end of the road.",
        choices={"slots": 1},
    ),
    "chat": _chat,
    "chat-6": replace(_chat, choices={"weight_bits": 6, "slots": 1}),
    "chat-5": replace(_chat, choices={"weight_bits": 5, "slots": 1}),
    "chat-4": replace(_chat, choices={"weight_bits": 4, "slots": 1}),
    "chat-ports": replace(_chat, lanes=128, choices={"ports": 4, "slots": 1}),
    "speech": Benchmark(partial(read_model, "openai/whisper-tiny"), lanes=256, tokens=1, choices=_WIDE),
    "embed": Benchmark(
        partial(read_model, "sentence-transformers/all-MiniLM-L6-v2"),
        lanes=256,
        text=_chat.text,
        lengths=tuple(48 + 80 * number // 31 for number in range(32)),
        choices=_WIDE,
    ),
    "wide-ports": Benchmark(
        partial(_llama, width=4096, heads=32, transition=11008, layers=1, vocabulary=512, max_length=64),
        lanes=1024,
        tokens=2,
        choices={"numbers": "dynamic", "memory": "external", "ports": 16, "bus_bits": 256, "slots": 1},
    ),
    "7b-layers": Benchmark(
        partial(_llama, width=4096, heads=32, transition=11008, layers=2, vocabulary=512, max_length=1024),
        lanes=128,
        tokens=1,
        choices={"numbers": "dynamic", "memory": "external", "ports": 4, "weight_bits": 4, "slots": 1},
    ),
    "looped": Benchmark(
        _looped,
        lanes=64,
        tokens=32,
        choices={"numbers": "dynamic", "memory": "external", "bus_bits": 64, "slots": 1},
    ),
}

STREAMING_BENCHMARKS |= {
    f"{name}-general": replace(own, choices={**own.choices, "general": True})
    for name, own in STREAMING_BENCHMARKS.items()
    if name in ("translate", "chat", "looped")
}

# Each runs with four slots and no drafts, and is compared with the same on one.
# A "first" ends with its first token.
SLOT_BENCHMARKS = {
    name: benchmark.with_slots(4)
    for name, benchmark in {
        "tiny-queued": replace(BENCHMARKS["tiny"], queued=16, baseline=None),
        "small-queued": replace(BENCHMARKS["small"], queued=16, baseline=None),
        "g2p-queued": replace(BENCHMARKS["g2p-128"], queued=1),
        "looped-slots": STREAMING_BENCHMARKS["looped"],
        "chat-first": replace(_chat, tokens=1),
        "translate-first": replace(STREAMING_BENCHMARKS["translate"], tokens=1),
        "chat-queued": replace(_chat, queued=4),
    }.items()
}


def filled_context(length: int) -> Benchmark:
    """The workload "small", with a reply as long as a context of `length`."""
    return Benchmark(partial(_small, max_length=length), BENCHMARKS["small"].lanes, tokens=length)


def tenfold_g2p() -> Model:
    """g2p's options and samples, with a little over ten times as many weights, drawn at random."""
    g2p = read_model("g2p")
    drawn = random_model(
        width=312,
        heads=g2p.options.heads,
        transition=832,
        vocabulary=len(g2p.target_symbols),
        source_vocabulary=len(g2p.source_symbols),
    )
    return Model(g2p.options, drawn.tensors, g2p.calibration)
