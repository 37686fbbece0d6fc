"""A checked model: its options, weights and symbols, and the two ways to run it in floating point."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden.model.bans import banned
from utgen_golden.model.options import MAX_STEPS, CheckpointOptions, Options
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.model.shape import are_placeholders
from utgen_golden.model.sources import checked_frames, speech_source
from utgen_golden.model.symbols import Speller, Symbols
from utgen_golden.model.tensors import admit, arrange
from utgen_golden.model.tokenizer import Frames, Pieces, Tokenizer, UnreadPieces
from utgen_golden.model.weights import Array, Stack
from utgen_golden.numbers import NO_PENALTY, next_random
from utgen_golden.reference import choosing
from utgen_golden.reference.equations import Counts, Observer, Run, softmax
from utgen_golden.reference.summary import summary_html
from utgen_golden.support.errors import InputError, flag, prefixed

PIECE = 256  # positions of a published model that `forward` takes at once


@dataclass(frozen=True, eq=False)
class Forward:
    """The result of the parallel form."""

    logits: Array  # [decoder positions, vocabulary]
    encoder_steps: Counts  # empty without an encoder
    decoder_steps: Counts
    memory: Array | None  # the encoder's output, [source positions, width]
    # If asked for: each embedding and each layer's result by its module's name, [calls, positions, width].
    states: dict[str, Array] = field(default_factory=dict)
    vector: Array | None = None  # with pooling: the embedding, or the probability of each label


class Model:
    """`tensors` have the names of `torch.nn.Transformer`; `calibration` holds sample inputs as text.

    A model without `has_weights` has only placeholders of the right shapes, and cannot be run.
    """

    def __init__(
        self,
        options: Options,
        tensors: Mapping[str, ArrayLike],
        calibration: Sequence[str] = (),
        tokenizer: Tokenizer | None = None,
    ) -> None:
        self.tensors = admit(tensors, keep_precision=options.keeps_stored_precision)
        self.has_weights = not are_placeholders(self.tensors.values())
        self.has_biases = any(name.endswith("bias") for name in self.tensors)
        self.parameters: int = sum(tensor.size for tensor in self.tensors.values())
        self.tokenizer = tokenizer
        self._arrange(options, calibration)

    def _arrange(self, options: Options, calibration: Sequence[str]) -> None:
        self.options = options
        self.checkpoint = options.checkpoint or CheckpointOptions()
        self.encoder, self.decoder, self.output = arrange(options, self.tensors)
        self.published = options.published
        self.tied = options.tied
        self.output_scale = options.output_scale
        self.width: int = self.decoder.embedding.shape[1]
        self.target_symbols = self._symbols(self.decoder, framed=False)
        # A decoder-only model's input is a prompt, in the symbols that it also writes.
        self.source_symbols = self._symbols(self.encoder or self.decoder, framed=True)
        for key, id_ in _named_ids(options):
            if id_ is not None and id_ >= (size := len(self.target_symbols)):
                raise InputError(f"{key} = {id_} is not an id; the vocabulary has 0 to {size - 1}")
        samples = []
        for text in calibration:
            with prefixed(f"calibration input {text[:40]!r}"):
                samples += self.windows(text)
        self.calibration = tuple(samples)

    def __repr__(self) -> str:
        return f"<utgen.Model: {self._title}>"

    def _repr_html_(self) -> str:
        return summary_html(self._title, self.options, self._stacks)

    @property
    def _title(self) -> str:
        kind = (
            "an encoder"
            if self.options.pooling
            else "an encoder and a decoder"
            if self.encoder
            else "a decoder"
        )
        weights = "" if self.has_weights else ", without weights"
        return (
            f"{self.checkpoint.name or kind} of width {self.width}, {self.parameters:,} parameters{weights}"
        )

    @property
    def _stacks(self) -> list[Stack]:
        return [stack for stack in (self.encoder, self.decoder) if stack and stack.layers]

    @property
    def longest_input(self) -> int:
        """In symbols, without any start symbol."""
        if self.encoder:
            return self.encoder.max_length
        return self.decoder.max_length - len(self.decoder_input([]))

    def windows(self, text: str) -> list[str]:
        """`text` as checked inputs: itself, or if it is longer than the context, its parts."""
        ids = self.source_symbols.parse(text)
        if len(ids) > self.longest_input:
            return self.source_symbols.spell_in_parts(ids, self.longest_input)
        self.check_input(ids)
        return [text]

    def parse(self, text: str, ids: bool = False, chat: bool = False) -> list[int]:
        """A checked input: the source, or for a decoder-only model the prompt without the start symbol.

        With `chat`, `text` is a user's message, and goes into the model's chat template.
        """
        if self.options.pooling and not chat:
            return self.parse_within(text, ids)[0]
        if not chat:
            return self.check_input(self.source_symbols.parse(text, ids))
        if ids:
            raise InputError("a chat template takes text; give --chat or --ids, not both")
        if self.tokenizer is None:
            raise InputError("the model has no tokenizer, and so no chat template; leave out --chat")
        return self.check_input(self.tokenizer.encode(self.tokenizer.chat(text), framed=False))

    def parse_within(self, text: str, ids: bool = False) -> tuple[list[int], bool]:
        """An input for a model with pooling, and whether the text was cut to fit, as its own library does."""
        pooling = self.options.pooling
        if ids or self.tokenizer is None or pooling is None:
            return self.check_input(self.source_symbols.parse(text, ids)), False
        text = (pooling.prompt + text).strip() if self.options.embeds else text
        found, is_cut = self.tokenizer.encode_within(
            text.lower() if pooling.lower_case else text, self.longest_input
        )
        return self.check_input(found), is_cut

    def check_input(self, ids: Sequence[int]) -> list[int]:
        """`ids` as a list, if the model can take them as an input. Speech may also be [frames, bands]."""
        if self.options.speech and isinstance(ids, Sized):
            source = speech_source(ids, rounded=False) if np.ndim(ids[:1]) == 2 else ids
            return checked_frames(self.options, source, len(self.target_symbols))
        if self.encoder:
            return _checked("the input", ids, self.encoder)
        if self.options.decoder.start is None:
            return _checked("the prompt", ids, self.decoder)
        if len(ids) > (room := self.longest_input):
            raise InputError(
                f"the prompt has {len(ids)} symbols, but decoder.max_length leaves room for {room} "
                "after the start symbol"
            )
        return _checked("the prompt", self.decoder_input(ids), self.decoder)[1:]

    def decoder_input(self, prompt: Sequence[int]) -> list[int]:
        """The start symbol, if the model has one, and then `prompt`."""
        start = self.options.decoder.start
        return [*prompt] if start is None else [start, *prompt]

    def spell(self, tokens: Sequence[int]) -> str:
        """A reply's text, without its end symbol."""
        return self.target_symbols.spell(self.without_end(tokens))

    def speller(self) -> Speller:
        """Spells a reply while it is being decoded."""
        return Speller(self.target_symbols, self.options.decoder.ends)

    def without_end(self, tokens: Sequence[int]) -> list[int]:
        ended = len(tokens) > 0 and tokens[-1] in self.options.decoder.ends
        return list(tokens[:-1] if ended else tokens)

    def forward(
        self,
        source: Sequence[int],
        decoder_input: Sequence[int],
        *,
        observe: Observer | None = None,
        depths: Mapping[str, Sequence[int]] | None = None,
        states: bool = False,
    ) -> Forward:
        """The parallel form: logits for every position of `decoder_input`, which has any start symbol first.

        `observe` is shown every tensor. `depths` forces each position's step count, under the keys "encoder"
        and "decoder"; a model without halting ignores it. With `states`, the result has each layer's.
        """
        self.require_weights()
        kept: dict[str, list[Array]] = defaultdict(list)
        observe = _keeping_states(kept, observe) if states else observe
        depths = depths or {}
        memory, encoder_steps = self._encode(source, observe, depths.get("encoder"))
        ids = _checked("the decoder's input", decoder_input, self.decoder)
        run = Run(self.decoder, self.options, memory, observe)
        # All scores of a long text at once would take gigabytes, and the cached form gives the same result.
        in_pieces = self.options.keeps_stored_precision and observe is None and not depths
        size = PIECE if in_pieces else len(ids)
        parts = [
            run.advance(ids[first : first + size], depths.get("decoder"))
            for first in range(0, len(ids), size)
        ]
        output = np.concatenate([part.output for part in parts])
        logits = self.logits(output)
        if observe is not None:
            observe("logits", 0, logits)
        steps = np.concatenate([part.steps for part in parts])
        stacked = {name: np.stack(kept[name]) for name in kept}
        return Forward(logits, encoder_steps, steps, memory, stacked, self._vector(output[-1]))

    def _vector(self, y: Array) -> Array | None:
        if self.options.pooling is None:
            return None
        return y if self.options.embeds else softmax(self.logits(y))

    def logits(self, y: Array) -> Array:
        """The head, on the decoder's output."""
        return self.output(self.output_scale * y)

    def decode(
        self,
        ids: Sequence[int],
        max_tokens: int | None = None,
        on_token: Callable[[int], object] | None = None,
    ) -> Reply:
        """Decode greedily in the cached form, where each time slot processes only the newest symbol.

        `on_token` is shown each token as soon as it is chosen.
        """
        if max_tokens is not None and max_tokens < 1:
            raise InputError(f"max_tokens is {max_tokens}; give 1 or more")
        for reply in self.stream(ids, Settings(token_limit=max_tokens or 0)):
            if on_token is not None:
                on_token(reply.tokens[-1])
        return reply

    def stream(self, ids: Sequence[int], settings: Settings) -> Iterator[Reply]:
        """The reply so far, after each token. Of `settings` it reads the token limit and how to choose."""
        self.require_weights()
        self.require_computed_settings()
        ids = self.check_input(ids)
        limits = self.options.decoder
        source, prompt = (ids, []) if self.encoder else ([], ids)
        memory, encoder_steps = self._encode(source)
        run = Run(self.decoder, self.options, memory)
        reply = Reply(tokens=[], steps=[], probabilities=[], encoder_steps=encoder_steps.tolist())
        seen = self.decoder_input(prompt)
        penalty = settings.repetition_penalty / NO_PENALTY or self.checkpoint.repetition_penalty
        random = settings.seed
        while True:
            decoded = run.advance(seen[run.length :])
            logits = choosing.penalised(self.logits(decoded.output[-1]), seen, penalty)
            last = run.length == limits.max_length or len(reply.tokens) + 1 == settings.token_limit
            if self.checkpoint.has_bans:
                when = {"first": len(reply.tokens) == self.options.preamble_length, "last": last}
                bans = banned(self.checkpoint, len(logits), **when, position=run.length - 1)
                logits[bans] = np.finfo(np.float32).min / 256  # Any temperature leaves it finite.
            shares = choosing.distribution(logits, settings)
            random = next_random(random)
            seen.append(
                choosing.draw(shares, random) if settings.inverse_temperature else int(logits.argmax())
            )
            if self.options.speech and not reply.tokens:
                seen[-1] = source[0] or seen[-1]  # A language that is given is not chosen.
            if (vector := self._vector(decoded.output[-1])) is not None:
                reply.vector.extend(vector.tolist())
            reply.tokens.append(seen[-1])
            reply.prompt_steps.extend(decoded.steps[:-1].tolist())
            reply.steps.append(int(decoded.steps[-1]))
            reply.probabilities.append(float(shares[seen[-1]]))
            yield reply
            if last or seen[-1] in limits.ends:
                return

    def with_settings(
        self, *, threshold: float | None = None, max_steps: int | None = None, halted: str | None = None
    ) -> "Model":
        """The same weights under another halting threshold, `max_steps` or rule for `halted` positions.

        Up to the deeper stack's own, `max_steps` is a limit on both stacks. Above that, both take it.
        """
        keys = self.options.model_dump(exclude_none=True)
        for key, value in {"threshold": threshold, "halted": halted}.items():
            if value is not None:
                if self.options.halting is None:
                    raise InputError(f"the model has no halting, so {key} does nothing; leave it out")
                keys["halting"][key] = value
        if max_steps is not None:
            tables = [keys[stack.name] for stack in self._stacks]
            raised = all(max_steps > table["max_steps"] for table in tables)
            for table in tables:
                table["max_steps"] = max_steps if raised else min(max_steps, table["max_steps"])
        return self._with(Options.parse(keys), self.calibration)

    def with_steps(self, steps: int) -> "Model":
        """The same weights, with at most `steps` steps for each position."""
        if isinstance(steps, bool) or not isinstance(steps, Integral) or not 1 <= int(steps) <= MAX_STEPS:
            raise InputError(f"{flag('steps')} is {steps!r:.40}; give 1 to {MAX_STEPS}")
        options = self.options
        is_looped = options.halting or options.inner_steps or options.injection != "none"
        if steps > 1 and not is_looped and all(stack.max_steps == 1 for stack in self._stacks):
            raise InputError(
                f"{flag('steps')} is {steps}, but the model is not looped: each of its layers runs once. "
                f"Leave {flag('steps')} out, or if it was trained to loop, raise max_steps in its options"
            )
        for stack in self._stacks if steps > max(stack.max_steps for stack in self._stacks) else ():
            table = self.tensors.get(name := f"{stack.name}.steps.weight")
            if table is not None and len(table) < steps:
                raise InputError(
                    f"{flag('steps')} is {steps}, but the model learned a signal for each of only "
                    f"{len(table)} steps, in {name}; give {len(table)} or fewer"
                )
        return self.with_settings(max_steps=int(steps))

    def with_options(self, options: Options) -> "Model":
        """The same tensors, which must suit these options."""
        return self._with(options, self.calibration)

    def with_context(self, context: int) -> "Model":
        """The same weights with `context` positions on each side, and calibration inputs cut to fit."""
        keys = self.options.model_dump(exclude_none=True)
        for stack in self.options.sized_by_context:
            keys[stack]["max_length"] = context
        with prefixed(f"the model cannot have --context {context}"):
            if (options := Options.parse(keys)) == self.options:
                return self
            return self._with(options, self.calibration)

    def with_repetition_penalty(self, penalty: float) -> "Model":
        """The same weights with another penalty than the checkpoint's. With 1 there is none."""
        if penalty == self.checkpoint.repetition_penalty:
            return self
        keys = self.options.model_dump(exclude_none=True)
        keys["checkpoint"] = keys.get("checkpoint", {}) | {"repetition_penalty": float(penalty)}
        return self._with(Options.parse(keys), self.calibration)

    def for_chat(self) -> "Model":
        """The same model, whose replies also stop where its chat template ends a turn."""
        ends = self.options.decoder.ends
        turn = self.tokenizer.ends_of_turn() if self.tokenizer else []
        if not (more := {id_ for id_ in turn if id_ < len(self.target_symbols)} - set(ends)):
            return self
        keys = self.options.model_dump(exclude_none=True)
        keys["decoder"]["end"] = [*ends, *sorted(more)]
        return self._with(Options.parse(keys), self.calibration)

    def with_calibration(self, calibration: Sequence[str]) -> "Model":
        return self._with(self.options, calibration)

    def require_weights(self) -> None:
        if not self.has_weights:
            raise InputError(
                "the model has a shape but no weights, which is enough only for `info` and `sweep`; put its "
                "safetensors in its folder"
            )

    def require_computed_settings(self) -> None:
        """Refuse a model whose own settings ask for other tokens than utgen would choose."""
        name = self.checkpoint.name
        if uncomputed := ", ".join(self.checkpoint.uncomputed):
            where = f", in a copy from `hf download {name} --local-dir FOLDER`" if name else ""
            raise InputError(
                f"the model's settings for generation have {uncomputed}, which utgen does not compute. To go "
                "on without, remove that from its generation_config.json (or, if it has none, from its "
                f"config.json or model.toml){where}"
            )

    def _with(self, options: Options, calibration: Sequence[str]) -> "Model":
        other = copy.copy(self)  # The tensors need no second check.
        other._arrange(options, calibration)
        return other

    def _encode(
        self, source: Sequence[int], observe: Observer | None = None, depths: Sequence[int] | None = None
    ) -> tuple[Array | None, Counts]:
        if self.encoder is None:
            if source is None or len(source):
                raise InputError("the model has no encoder, so the source must be empty: []")
            return None, np.zeros(0, dtype=np.int64)
        ids = (
            self.check_input(source) if self.options.speech else _checked("the source", source, self.encoder)
        )
        encoded = Run(self.encoder, self.options, observe=observe).advance(ids, depths)
        return encoded.output, encoded.steps

    def _symbols(self, stack: Stack, *, framed: bool) -> Symbols:
        if self.options.speech and stack.subsampler:
            return Frames(len(stack.embedding), self.options.speech.bands)
        if self.tokenizer is not None and stack.layers:  # Pooling's labels have names of their own.
            return Pieces(len(stack.embedding), self.tokenizer, framed=framed)
        if self.checkpoint.unread_tokenizer and stack.layers:
            return UnreadPieces(len(stack.embedding), self.checkpoint.unread_tokenizer)
        table = self.options.of(stack.name)
        with prefixed(f"{stack.name}.symbols"):
            return Symbols(len(stack.embedding), table.symbols, table.separator)


def _named_ids(options: Options) -> Iterator[tuple[str, int | None]]:
    """The ids of the decoder that the options name, each with its key."""
    yield "decoder.start", options.decoder.start
    yield from (("decoder.end", end) for end in options.decoder.ends)
    for code, id_ in options.speech.languages.items() if options.speech else ():
        yield f"speech.languages.{code}", id_
    for allowed in options.checkpoint.preamble if options.checkpoint else ():
        yield from (("checkpoint.preamble", id_) for id_ in allowed)


def _keeping_states(kept: dict[str, list[Array]], observe: Observer | None) -> Observer:
    def keep(name: str, step: int, value: Array) -> None:
        if name.endswith((".embedding", ".transition")):  # The transition is a layer's last part.
            kept[name.removesuffix(".transition")].append(value)
        if observe is not None:
            observe(name, step, value)

    return keep


def _checked(what: str, ids: Sequence[int], stack: Stack) -> list[int]:
    if not isinstance(ids, Sized):
        raise InputError(f"{what} is {ids!r:.40}; give a list of ids")
    if len(ids) == 0:
        raise InputError(f"{what} is empty; it needs at least one symbol")
    if len(ids) > (limit := stack.max_length):
        raise InputError(f"{what} has {len(ids)} symbols, but {stack.name}.max_length is {limit}")
    for id_ in ids:
        if not (isinstance(id_, Integral) and 0 <= id_ < len(stack.embedding)):
            raise InputError(f"{what} holds {id_!r}, but the ids are 0 to {len(stack.embedding) - 1}")
    return [int(id_) for id_ in ids]
