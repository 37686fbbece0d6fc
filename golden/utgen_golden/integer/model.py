"""The quantized model, which the RTL equals bit for bit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden import numbers
from utgen_golden.integer.machine import Job, Observer
from utgen_golden.integer.matrices import Matrices
from utgen_golden.integer.run import Run
from utgen_golden.ir.fused import Decision, Fused
from utgen_golden.ir.interpreter import Depths
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Constant, Numeric, Value
from utgen_golden.model.options import Options
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import length_of
from utgen_golden.numbers import Formats, Integers
from utgen_golden.support.errors import InputError, flag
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
    vector: Numeric | None = None  # with pooling, as a reply has it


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

    @property
    def answer(self) -> Value | None:
        """With pooling, what a host reads after the token: the embedding, or the labels' distribution."""
        if self.options.pooling is None:
            return None
        *_, distribution = self.program.greedy
        return self.program.shown[-1] if self.options.embeds else distribution.result

    @cached_property
    def answer_scale(self) -> float:
        return self.scale(self.answer) if self.answer and self.options.embeds else 1 / numbers.CERTAIN

    @property
    def answer_size(self) -> int:
        return self.answer.size if self.answer else 0

    def as_vector(self, answer: ArrayLike) -> Numeric:
        """In the float model's terms. A host reads each element as 32 bits."""
        return np.asarray(answer, np.int64).astype(np.int32) * self.answer_scale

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
        job = self.job([0], _DEFAULTS, observe)
        depths = depths or {}
        encoder = None
        if self.encoder is not None:
            encoder = Run.begun_on(job, self.encoder, np.array([source]))
            encoder.parallel_steps(depths.get("encoder"))
            encoder.apply_all(self.encoder.output)
        run = Run(job, self.decoder, len(decoder_input), encoder)
        logits = np.empty((len(decoder_input), self.vocabulary))
        steps = np.empty(len(decoder_input), np.int64)
        for part in _in_parallel(run, np.array([decoder_input]), depths.get("decoder")):
            run.apply_all(self.decoder.output)
            logits[part] = run.tensors[self.decoder.result][0, :, 0] * self.scale(self.decoder.result)
            steps[part] = run.steps[0]
        if self.answer is not None:
            run.apply_all(self.program.greedy)
        vector = None if self.answer is None else self.as_vector(run.tensors[self.answer][0, 0, 0])
        return IntegerForward(logits, encoder.steps[0] if encoder else np.arange(0), steps, vector)

    def early_tokens(self, source: Sequence[int], ids: Sequence[int], settings: Settings) -> Integers:
        """[positions, steps]: the id with the greatest logit, if the state after that step is the last."""
        run, _, _ = self.begin([source], self.job([0], settings, None), {})
        tokens = np.empty((len(ids), run.step_limit), np.int64)

        def rank() -> None:
            run.apply_all((*self.decoder.after, *self.decoder.output))
            tokens[run.positions, run.step - 1] = run.tensors[self.decoder.result][0, :, 0].argmax(axis=-1)

        for first in range(0, len(ids), _POSITIONS_AT_ONCE):
            run.begin(np.array([ids[first : first + _POSITIONS_AT_ONCE]]), first)
            run.parallel_steps(after_each=rank)
        return tokens

    @property
    def followers(self) -> Constant | None:
        """[vocabulary, 1]. Only the model of a core that drafts has them."""
        return next((lookup.bias.rows for lookup in self.program.follower if lookup.bias), None)

    def encode(self, source: Sequence[int], settings: Settings = _DEFAULTS) -> np.typing.NDArray[np.int16]:
        """The encoder's output, as a core with `--encoder host` takes it: a row for each position.

        With dynamic numbers a row begins with an exponent, and its elements are in units of 2 to that power.
        """
        run = self._encode(np.array([source]), self.job([0], settings, None), {})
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
        assert not settings.keep, "Only a conversation has anything to keep"
        by_length = defaultdict(list)
        for sequence, ids in enumerate(inputs):
            by_length[length_of(self.options, ids)].append(sequence)
        replies: dict[int, Reply] = {}
        with stage("Decoding in integers", total=len(inputs)) as progress:
            for length, sequences in by_length.items():
                size = self._batch_size(length)
                for batch in (sequences[first : first + size] for first in range(0, len(sequences), size)):
                    rows = [inputs[sequence] for sequence in batch]
                    job = self.job(batch, settings, observe)
                    replies.update(
                        zip(batch, self._decode_batch(rows, job, depths or {}, on_token), strict=True)
                    )
                    progress.done += len(batch)
        return [replies[sequence] for sequence in range(len(inputs))]

    @property
    def has_cuts(self) -> bool:
        """An earlier release's integers have neither these nor a level."""
        return any(operation.is_probe for operation in self.program.sampled)

    @property
    def has_level(self) -> bool:
        return any(operation.weight for operation in self.program.sampled)

    def selection(self, settings: Settings) -> list[Fused]:
        """The way from the logits to a token."""
        wanted = settings.shaping(self.options)
        for name in wanted:
            if not (self.has_level if name == "repetition_penalty" else self.has_cuts):
                raise InputError(
                    f"the core's integers are an earlier release's, and have no {flag(name)}; leave that "
                    "out, or generate a new core from the folder `model` inside it"
                )
        if not (wanted or settings.inverse_temperature or self.options.has_bans):
            return [*self.program.greedy]
        return [
            operation
            for operation in self.program.sampled
            if settings.inverse_temperature or operation.decision is not Decision.DRAW
            if "repetition_penalty" in wanted or operation.weight is None
        ]

    @cached_property
    def _matrices(self) -> Matrices:
        return Matrices()

    def job(self, batch: list[int], settings: Settings, observe: Observer | None) -> Job:
        self.selection(settings)  # refuses before any long work
        return Job(self.program, self.formats, self._matrices, settings, np.array(batch), observe)

    def _batch_size(self, length: int) -> int:
        kept = self.decoder.max_length * self.decoder.max_steps * self.width
        elements = max(length * length * self.options.heads, kept, self.vocabulary)
        return min(512, max(1, _BATCH_ELEMENTS // elements))

    def _encode(self, ids: Integers, job: Job, depths: Depths) -> Run:
        assert self.encoder is not None
        run = Run.begun_on(job, self.encoder, ids)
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
        run, given, replies = self.begin(inputs, job, depths)
        for rows in self.generate(run, given, replies, depths):
            if on_token is not None:
                for row in rows:
                    on_token(int(job.sequences[row]), replies[row].tokens[-1])
        return [
            replace(reply, saturations=job.saturations[sequence])
            for reply, sequence in zip(replies, job.sequences.tolist(), strict=True)
        ]

    def begin(
        self, inputs: Sequence[Sequence[int]], job: Job, depths: Depths
    ) -> tuple[Run, Integers, list[Reply]]:
        """After any encoder: the decoder's run, the ids that it is given, and the replies to be filled."""
        encoder = self._encode(np.array(inputs), job, depths) if self.encoder else None
        given = np.array([self.decoder_input(ids) for ids in inputs])
        replies = [
            Reply([], [], [], encoder.steps[row].tolist(), source=list(ids))
            if encoder
            else Reply([], [], [], [])
            for row, ids in enumerate(inputs)
        ]
        return Run(job, self.decoder, self.decoder.max_length, encoder), given, replies

    def generate(
        self, run: Run, given: Integers, replies: list[Reply], depths: Depths
    ) -> Iterator[list[int]]:
        """Gives the places of the replies that have just got a token, or none within a long prompt.

        `run` has the K and V of the positions that are kept.
        """
        settings, limit = run.job.settings, self.decoder.max_length

        def note_prompt() -> None:
            for reply, steps in zip(replies, run.steps.tolist(), strict=True):
                reply.prompt_steps.extend(steps)

        for reply, ids in zip(replies, given.tolist(), strict=True):
            reply.given.extend(ids)
        # Unless somebody watches, a prompt goes the quicker way, which gives the same.
        quick = settings.keep if run.job.observe or depths else given.shape[1] - 1
        for _ in _in_parallel(run, given[:, :quick], start=settings.keep):
            note_prompt()
            yield []
        live = np.ones(len(given), bool)
        seen = np.pad(given, [(0, 0), (0, limit + 1 - given.shape[1])])
        random = settings.seed
        for position in range(quick, limit):
            run.begin(seen[:, position, None], position, live)
            run.cached_steps(depths["decoder"][position] if "decoder" in depths else None)
            if (count := position + 2 - given.shape[1]) < 1:
                note_prompt()
            else:
                last = count == settings.token_limit or position + 1 == limit
                is_first = count == 1 + self.options.preamble_length
                run.shaper.seen = seen[:, : position + 1]
                run.shaper.occasion = numbers.occasion(first=is_first, last=last, position=position)
                random = numbers.next_random(random)
                tokens, probabilities = self._select(run, random)
                seen[:, position + 1] = tokens
                for row in (rows := np.flatnonzero(live).tolist()):
                    replies[row].tokens.append(int(tokens[row]))
                    replies[row].steps.append(int(run.steps[row, 0]))
                    replies[row].probabilities.append(int(probabilities[row]) / PORT_CERTAIN)
                    if self.answer is not None:
                        answer = self.answer if self.options.embeds else self.selection(settings)[-1].result
                        replies[row].vector.extend(self.as_vector(run.tensors[answer][row, 0, 0]).tolist())
                yield rows
                live = live & ~np.isin(tokens, self.options.decoder.ends)
                if last or not live.any():
                    break
            run.finish_tail(live)

    def _select(self, run: Run, random: int) -> tuple[Integers, Integers]:
        """Each sequence's next token, the lowest id on a tie, and its probability as the reply carries it."""
        sampling = run.job.settings.inverse_temperature > 0
        *_, reply = selection = [*self.decoder.output, *self.selection(run.job.settings)]
        run.apply_all(selection)
        *_, logits = (operation.result for operation in selection if operation.decision is Decision.BEST)
        tokens = run.tensors[logits][:, 0, 0].argmax(axis=-1)
        shares = run.tensors[reply.result][:, 0, 0]
        if sampling and self.sampler is Sampler.POWERS:
            [tempered] = (operation.source for operation in selection if operation.decision is Decision.DRAW)
            assert tempered is not None
            live = run.live[:, 0]
            tokens[live] = numbers.draw(run.tensors[tempered][live], random, run.shaper.cutoff)[:, 0, 0]
        elif sampling:  # The distribution's rounded sum can be under the draw, and the best id is then taken.
            passed = shares.cumsum(axis=-1) > random >> numbers.RANDOM_BITS - numbers.PROBABILITY_FRACTION
            tokens = np.where(passed.any(axis=-1), passed.argmax(axis=-1), tokens)
        if self.options.speech and run.cross and run.positions[0] == 0:  # A language that is given stands.
            tokens = np.where(run.cross.ids[:, 0], run.cross.ids[:, 0], tokens)
        return tokens, numbers.port_probability(shares[np.arange(len(tokens)), tokens])


def _in_parallel(
    run: Run, ids: Integers, depths: Sequence[int] | None = None, start: int = 0
) -> Iterator[slice]:
    """Takes the decoder through `ids`, and gives each run of positions as it is done."""
    for first in range(start, ids.shape[1], _POSITIONS_AT_ONCE):
        part = slice(first, first + _POSITIONS_AT_ONCE)
        run.begin(ids[:, part], first)
        run.parallel_steps(None if depths is None else depths[part])
        yield part
