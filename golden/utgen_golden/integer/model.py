"""The quantized model, which the RTL equals bit for bit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from utgen_golden import numbers
from utgen_golden.integer.run import Observer, Run
from utgen_golden.model.options import Options
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import Integers, Mask
from utgen_golden.operations import IntegerStack, Operation, softmax_operations
from utgen_support.progress import stage

PORT_CERTAIN = (1 << 16) - 1
_DEFAULTS = Settings()
_BATCH_ELEMENTS = 1 << 22

Depths = Mapping[str, Sequence[int]]
"""Step counts that overrule the halting unit, for each position of the "encoder" and of the "decoder"."""


@dataclass(frozen=True, eq=False)
class IntegerForward:
    logits: np.typing.NDArray[np.float64]  # in the float model's units
    encoder_steps: Integers
    decoder_steps: Integers


@dataclass(frozen=True, eq=False)
class IntegerModel:
    options: Options
    width: int
    source_vocabulary: int
    vocabulary: int
    encoder: IntegerStack | None
    memory: str | None  # the tensor that is the encoder's output
    memory_unit: float  # what a 1 in it stands for
    bridge: tuple[Operation, ...]  # the cross-attention's K and V, made once for each request
    decoder: IntegerStack

    @property
    def stacks(self) -> list[IntegerStack]:
        return [stack for stack in (self.encoder, self.decoder) if stack is not None]

    def forward(
        self,
        source: Sequence[int],
        decoder_input: Sequence[int],
        *,
        observe: Observer | None = None,
        depths: Depths | None = None,
    ) -> IntegerForward:
        """The parallel form, which defines the result: logits for every position of `decoder_input`."""
        depths = depths or {}
        encoder = None
        if self.encoder is not None:
            encoder = Run(self.encoder, self.options, _DEFAULTS, [0], len(source), observe)
            encoder.begin(np.array([source]))
            encoder.parallel_steps(depths.get("encoder"))
            encoder.apply_all(self.encoder.output + self.bridge, encoder.live)
        run = Run(self.decoder, self.options, _DEFAULTS, [0], len(decoder_input), observe, encoder)
        run.begin(np.array([decoder_input]))
        run.parallel_steps(depths.get("decoder"))
        run.apply_all(self.decoder.output, run.live)
        logits = self.decoder.output[-1].real(run.tensors["logits"][0], step=0)
        return IntegerForward(logits, encoder.steps[0] if encoder else np.arange(0), run.steps[0])

    def encode(self, source: Sequence[int], settings: Settings = _DEFAULTS) -> np.typing.NDArray[np.int16]:
        """The encoder's output, as a core with `--encoder host` takes it: [positions, width]."""
        assert self.memory is not None
        encoder = self._encode(np.array([source]), [0], settings, None, {})
        return encoder.tensors[self.memory][0].astype(np.int16)

    def decode(
        self,
        inputs: Sequence[Sequence[int]],
        settings: Settings = _DEFAULTS,
        observe: Observer | None = None,
        depths: Depths | None = None,
    ) -> list[Reply]:
        """The cached form. Each input is a source, or a prompt without its start symbol."""
        by_length = defaultdict(list)
        for sequence, ids in enumerate(inputs):
            by_length[len(ids)].append(sequence)
        replies: dict[int, Reply] = {}
        with stage("Decoding in integers", total=len(inputs)) as progress:
            for length, sequences in by_length.items():
                size = self._batch_size(length)
                for batch in (sequences[first : first + size] for first in range(0, len(sequences), size)):
                    rows = np.array([inputs[sequence] for sequence in batch], np.int64)
                    decoded = self._decode_batch(rows, batch, settings, observe, depths or {})
                    replies.update(zip(batch, decoded, strict=True))
                    progress.done += len(batch)
        return [replies[sequence] for sequence in range(len(inputs))]

    def _batch_size(self, length: int) -> int:
        limits = self.options.decoder
        elements = max(
            length * length * self.options.heads, limits.max_length * limits.max_steps * self.width
        )
        return min(512, max(1, _BATCH_ELEMENTS // max(elements, self.vocabulary)))

    def _encode(
        self, ids: Integers, batch: list[int], settings: Settings, observe: Observer | None, depths: Depths
    ) -> Run:
        assert self.encoder is not None
        run = Run(self.encoder, self.options, settings, batch, ids.shape[1], observe)
        run.begin(ids)
        run.cached_steps(depths.get("encoder"))
        run.apply_all(self.encoder.output + self.bridge, run.live)
        return run

    def _decode_batch(
        self, ids: Integers, batch: list[int], settings: Settings, observe: Observer | None, depths: Depths
    ) -> list[Reply]:
        limits = self.options.decoder
        encoder = self._encode(ids, batch, settings, observe, depths) if self.encoder else None
        given = np.column_stack([np.full(len(ids), limits.start), ids[:, :0] if encoder else ids])
        replies = [
            Reply([], [], [], encoder.steps[row].tolist() if encoder else []) for row in range(len(ids))
        ]
        run = Run(self.decoder, self.options, settings, batch, limits.max_length, observe, encoder)
        live, tokens, random = np.ones(len(ids), bool), given[:, 0], settings.seed
        for position in range(limits.max_length):
            tokens = given[:, position] if position < given.shape[1] else tokens
            run.begin(tokens[:, None], position, live)
            run.cached_steps(depths["decoder"][position] if "decoder" in depths else None)
            if (count := position + 2 - given.shape[1]) >= 1:
                random = numbers.next_random(random)
                tokens, probabilities = self._select(run, settings, random)
                for row in np.flatnonzero(live):
                    replies[row].tokens.append(int(tokens[row]))
                    replies[row].steps.append(int(run.steps[row, 0]))
                    replies[row].probabilities.append(int(probabilities[row]) / PORT_CERTAIN)
                live = self._goes_on(live, tokens)
                if not live.any() or count == settings.token_limit or position + 1 == limits.max_length:
                    break
            else:
                for reply, steps in zip(replies, run.steps[:, 0].tolist(), strict=True):
                    reply.prompt_steps.append(steps)
            run.finish_tail(live)
        return replies

    def _goes_on(self, live: Mask, tokens: Integers) -> Mask:
        end = self.options.decoder.end
        return live if end is None else live & (tokens != end)

    def _select(self, run: Run, settings: Settings, random: int) -> tuple[Integers, Integers]:
        """Each sequence's next token, the lowest id on a tie, and its probability as the reply carries it."""
        sampling = settings.inverse_temperature > 0
        run.apply_all(self.decoder.output + softmax_operations(self.vocabulary, tempered=sampling), run.live)
        distribution, best = run.tensors["distribution"][:, 0], run.tensors["logits"][:, 0].argmax(axis=-1)
        tokens = numbers.draw(distribution, random, best) if sampling else best
        return tokens, numbers.port_probability(distribution[np.arange(len(tokens)), tokens])
