"""The quantized model, which the RTL equals bit for bit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from utgen_golden import numbers
from utgen_golden.integer.machine import Job, Observer
from utgen_golden.integer.matrices import Matrices
from utgen_golden.integer.run import Run
from utgen_golden.ir.fused import Decision, Fused
from utgen_golden.ir.interpreter import Depths
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Numeric, Value
from utgen_golden.model.options import Options
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import Formats, Integers
from utgen_golden.support.progress import stage

PORT_CERTAIN = (1 << 16) - 1
_DEFAULTS = Settings()
_BATCH_ELEMENTS = 1 << 22
_POSITIONS_AT_ONCE = 64  # in the parallel form, whose results do not depend on it


class Sampler(Enum):
    """What a core draws a token from."""

    POWERS = auto()  # finer than those that are kept, and never divided. `generate` builds this one.
    DISTRIBUTION = auto()  # the reply's own, as it is rounded


@dataclass(frozen=True, eq=False)
class IntegerForward:
    logits: Numeric  # in the float model's terms
    encoder_steps: Integers
    decoder_steps: Integers


@dataclass(frozen=True, eq=False)
class IntegerModel:
    program: Program[Fused]
    formats: Formats
    sampler: Sampler = Sampler.POWERS

    @property
    def options(self) -> Options:
        return self.program.options

    @property
    def width(self) -> int:
        return self.program.width

    @property
    def source_vocabulary(self) -> int:
        return self.program.source_vocabulary

    @property
    def vocabulary(self) -> int:
        return self.decoder.result.size

    @property
    def encoder(self) -> Side[Fused] | None:
        return self.program.encoder

    @property
    def decoder(self) -> Side[Fused]:
        return self.program.decoder

    @property
    def group_size(self) -> int:
        """How many heads read each K and V."""
        return self.options.heads // (self.options.key_value_heads or self.options.heads)

    def scale(self, value: Value) -> float:
        """What a 1 stands for in a value, or 0 if its elements do not all have one fixed scale."""
        *_, maker = (operation for operation in self.program if value in (operation.result, operation.target))
        scale = maker.rounding.scale
        return 0.0 if scale is None or scale.min() != scale.max() else float(scale[0])

    @property
    def encoder_scale(self) -> float:
        return self.scale(self.encoder.result) if self.encoder else 0.0

    def decoder_input(self, ids: Sequence[int]) -> list[int]:
        """What the decoder is given for an input: any start symbol, and without an encoder the prompt."""
        start = self.options.decoder.start
        return [*([] if start is None else [start]), *([] if self.encoder else ids)]

    def forward(
        self,
        source: Sequence[int],
        decoder_input: Sequence[int],
        *,
        observe: Observer | None = None,
        depths: Depths | None = None,
    ) -> IntegerForward:
        """The parallel form, which defines the result: logits for every position of `decoder_input`."""
        job = self._job([0], _DEFAULTS, observe)
        depths = depths or {}
        encoder = None
        if self.encoder is not None:
            encoder = Run(job, self.encoder, len(source))
            encoder.begin(np.array([source]))
            encoder.parallel_steps(depths.get("encoder"))
            encoder.apply_all(self.encoder.output)
        run = Run(job, self.decoder, len(decoder_input), encoder)
        logits = np.empty((len(decoder_input), self.vocabulary))
        steps = np.empty(len(decoder_input), np.int64)
        for part in _in_parallel(run, np.array([decoder_input]), depths.get("decoder")):
            run.apply_all(self.decoder.output)
            logits[part] = run.tensors[self.decoder.result][0, :, 0] * self.scale(self.decoder.result)
            steps[part] = run.steps[0]
        return IntegerForward(logits, encoder.steps[0] if encoder else np.arange(0), steps)

    def encode(self, source: Sequence[int], settings: Settings = _DEFAULTS) -> np.typing.NDArray[np.int16]:
        """The encoder's output, as a core with `--encoder host` takes it: a row for each position.

        With dynamic numbers a row begins with an exponent, and its elements are in units of 2 to that power.
        """
        run = self._encode(np.array([source]), self._job([0], settings, None), {})
        output = run.tensors[run.side.result][0]
        if not self.formats.dynamic:
            return output[:, 0].astype(np.int16)
        dropped = numbers.exponent(output)
        narrowed, _ = numbers.saturate(numbers.round_shift(output, dropped), numbers.OPERAND_BITS)
        return np.concatenate([dropped, narrowed], axis=-1)[:, 0].astype(np.int16)

    def decode(
        self,
        inputs: Sequence[Sequence[int]],
        settings: Settings = _DEFAULTS,
        observe: Observer | None = None,
        depths: Depths | None = None,
        on_token: Callable[[int, int], object] | None = None,
    ) -> list[Reply]:
        """The cached form. Each input is a source, or a prompt without its start symbol.

        `on_token` is given an input's place and each of its tokens, as soon as that is chosen.
        """
        by_length = defaultdict(list)
        for sequence, ids in enumerate(inputs):
            by_length[len(ids)].append(sequence)
        replies: dict[int, Reply] = {}
        with stage("Decoding in integers", total=len(inputs)) as progress:
            for length, sequences in by_length.items():
                size = self._batch_size(length)
                for batch in (sequences[first : first + size] for first in range(0, len(sequences), size)):
                    rows = [inputs[sequence] for sequence in batch]
                    job = self._job(batch, settings, observe)
                    replies.update(
                        zip(batch, self._decode_batch(rows, job, depths or {}, on_token), strict=True)
                    )
                    progress.done += len(batch)
        return [replies[sequence] for sequence in range(len(inputs))]

    def draw(self, run: Run, random: int) -> Integers:
        """Each sequence's sampled token."""
        if self.sampler is Sampler.POWERS:
            [logits] = (step.source for step in self.program.sampled if step.decision is Decision.DRAW)
            assert logits is not None
            return numbers.draw(run.tensors[logits][:, 0, 0], random)
        # The distribution's rounded sum can be under the draw, and the best id is then taken.
        *_, reply = self.program.sampled
        bounds = run.tensors[reply.result][:, 0, 0].cumsum(axis=-1)
        passed = bounds > random >> numbers.RANDOM_BITS - numbers.PROBABILITY_FRACTION
        best = run.tensors[self.decoder.result][:, 0, 0].argmax(axis=-1)
        return np.where(passed.any(axis=-1), passed.argmax(axis=-1), best)

    @cached_property
    def _matrices(self) -> Matrices:
        return Matrices()

    def _job(self, batch: list[int], settings: Settings, observe: Observer | None) -> Job:
        return Job(self.program, self.formats, self._matrices, settings, np.array(batch), observe)

    def _batch_size(self, length: int) -> int:
        kept = self.decoder.max_length * self.decoder.max_steps * self.width
        elements = max(length * length * self.options.heads, kept, self.vocabulary)
        return min(512, max(1, _BATCH_ELEMENTS // elements))

    def _encode(self, ids: Integers, job: Job, depths: Depths) -> Run:
        assert self.encoder is not None
        run = Run(job, self.encoder, ids.shape[1])
        run.begin(ids)
        run.cached_steps(depths.get("encoder"))
        run.apply_all(self.encoder.output)
        return run

    def _decode_batch(
        self,
        inputs: list[Sequence[int]],
        job: Job,
        depths: Depths,
        on_token: Callable[[int, int], object] | None,
    ) -> list[Reply]:
        encoder = self._encode(np.array(inputs), job, depths) if self.encoder else None
        given = np.array([self.decoder_input(ids) for ids in inputs])
        replies = [
            Reply([], [], [], encoder.steps[row].tolist() if encoder else []) for row in range(len(given))
        ]
        run = Run(job, self.decoder, self.decoder.max_length, encoder)
        limit = self.decoder.max_length

        def note_prompt() -> None:
            for reply, steps in zip(replies, run.steps.tolist(), strict=True):
                reply.prompt_steps.extend(steps)

        # Unless somebody watches, a prompt goes the quicker way, which gives the same.
        quick = 0 if job.observe or depths else given.shape[1] - 1
        for _ in _in_parallel(run, given[:, :quick]):
            note_prompt()
        live = np.ones(len(given), bool)
        tokens = given[:, 0]
        random = job.settings.seed
        for position in range(quick, limit):
            tokens = given[:, position] if position < given.shape[1] else tokens
            run.begin(tokens[:, None], position, live)
            run.cached_steps(depths["decoder"][position] if "decoder" in depths else None)
            if (count := position + 2 - given.shape[1]) < 1:
                note_prompt()
            else:
                random = numbers.next_random(random)
                tokens, probabilities = self._select(run, random)
                for row in np.flatnonzero(live):
                    replies[row].tokens.append(int(tokens[row]))
                    replies[row].steps.append(int(run.steps[row, 0]))
                    replies[row].probabilities.append(int(probabilities[row]) / PORT_CERTAIN)
                    if on_token is not None:
                        on_token(int(job.sequences[row]), int(tokens[row]))
                live = live & ~np.isin(tokens, self.options.decoder.ends)
                if not live.any() or count == job.settings.token_limit or position + 1 == limit:
                    break
            run.finish_tail(live)
        return [
            replace(reply, saturations=job.saturations[sequence])
            for reply, sequence in zip(replies, job.sequences.tolist(), strict=True)
        ]

    def _select(self, run: Run, random: int) -> tuple[Integers, Integers]:
        """Each sequence's next token, the lowest id on a tie, and its probability as the reply carries it."""
        sampling = run.job.settings.inverse_temperature > 0
        *_, reply = selection = [
            *self.decoder.output,
            *(self.program.sampled if sampling else self.program.greedy),
        ]
        run.apply_all(selection)
        tokens = (
            self.draw(run, random) if sampling else run.tensors[self.decoder.result][:, 0, 0].argmax(axis=-1)
        )
        return tokens, numbers.port_probability(
            run.tensors[reply.result][np.arange(len(tokens)), 0, 0, tokens]
        )


def _in_parallel(run: Run, ids: Integers, depths: Sequence[int] | None = None) -> Iterator[slice]:
    """Takes the decoder through `ids`, and gives each run of positions as it is done."""
    for first in range(0, ids.shape[1], _POSITIONS_AT_ONCE):
        part = slice(first, first + _POSITIONS_AT_ONCE)
        run.begin(ids[:, part], first)
        run.parallel_steps(None if depths is None else depths[part])
        yield part
