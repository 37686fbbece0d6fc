"""Whisper: convolutions over log-mel frames, a pre-norm encoder, and a decoder with a tied head."""

from typing import ClassVar, Literal

from utgen_golden.families.checkpoint import Checkpoint, Family, FileKeys, Layers, validated
from utgen_golden.families.generation import GENERATION_FILE
from utgen_golden.model.options import Count, Id
from utgen_golden.model.shape import Size
from utgen_golden.support.errors import InputError

_FRAMES_FILE = "preprocessor_config.json"


class _Frames(FileKeys):
    sampling_rate: Count = 16000
    n_fft: Count = 400
    hop_length: Count = 160
    dither: Literal[0] | float = 0


class _Prompt(FileKeys):
    """The keys of `generation_config.json` that say how a reply opens."""

    lang_to_id: dict[str, Id] | None = None
    task_to_id: dict[str, Id] | None = None
    no_timestamps_token_id: Id | None = None
    language: str | None = None
    task: str | None = None
    forced_decoder_ids: list[list[Id | None]] | None = None


class Whisper(Family):
    other_files: ClassVar[tuple[str, ...]] = (_FRAMES_FILE, GENERATION_FILE)
    computed_settings: ClassVar[tuple[str, ...]] = ("forced_decoder_ids",)

    vocab_size: Size = 51865
    num_mel_bins: Size = 80
    d_model: Size = 384
    encoder_layers: Layers = 4
    decoder_layers: Layers = 4
    encoder_attention_heads: Size = 6
    decoder_attention_heads: Size = 6
    encoder_ffn_dim: Size = 1536
    decoder_ffn_dim: Size = 1536
    max_source_positions: Size = 1500
    max_target_positions: Size = 448
    decoder_start_token_id: Id = 50257
    forced_decoder_ids: list[list[Id | None]] | None = None
    activation_function: Literal["gelu"] = "gelu"  # The convolutions' is, and a core has one table.
    tie_word_embeddings: bool = True
    is_encoder_decoder: bool = True

    @property
    def context(self) -> int:
        return self.max_target_positions

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        width = self.d_model
        if self.encoder_attention_heads != self.decoder_attention_heads:
            raise InputError(
                "config.json has other heads in the encoder than in the decoder; utgen needs the same"
            )
        checkpoint.move("encoder.conv1", "encoder.conv1", width, self.num_mel_bins, 3, bias=True)
        checkpoint.move("encoder.conv2", "encoder.conv2", width, width, 3, bias=True)
        self.stack(
            checkpoint, "encoder", self.encoder_layers, self.encoder_ffn_dim, self.max_source_positions
        )
        self.stack(
            checkpoint, "decoder", self.decoder_layers, self.decoder_ffn_dim, self.max_target_positions
        )
        checkpoint.rename(lambda name: name.replace("proj_out.", "lm_head."))
        frames = validated(_Frames, self.beside.get(_FRAMES_FILE, {}), _FRAMES_FILE)
        if frames.dither:
            raise InputError(f"{_FRAMES_FILE} has dither = {frames.dither}, but utgen adds no noise; give 0")
        prompt = validated(_Prompt, self.beside.get(GENERATION_FILE, {}), GENERATION_FILE)
        languages = {token.strip("<|>"): id_ for token, id_ in (prompt.lang_to_id or {}).items()}
        return {
            "heads": self.encoder_attention_heads,
            "norm_place": "pre",
            "activation": "gelu",
            "tied": checkpoint.embedding_and_head(
                ["decoder.embed_tokens"], self.vocab_size, width, tied=self.tie_word_embeddings
            ),
            "encoder": {"max_steps": 1, "max_length": self.max_source_positions},
            "decoder": {"max_steps": 1, "start": self.decoder_start_token_id},
            "speech": {
                "bands": self.num_mel_bins,
                "sample_rate": frames.sampling_rate,
                "window": frames.n_fft,
                "hop": frames.hop_length,
                "languages": languages,
            },
            "checkpoint": {"preamble": self.preamble(prompt, languages)},
        }

    def stack(self, checkpoint: Checkpoint, stack: str, layers: int, hidden: int, positions: int) -> None:
        width = self.d_model
        attentions = {"self_attn": "self_attn"} | (
            {"encoder_attn": "multihead_attn"} if stack == "decoder" else {}
        )
        for index in range(layers):
            layer = f"{stack}.layers.{index}"
            for theirs, ours in attentions.items():
                for part in ("q_proj", "k_proj", "v_proj", "out_proj"):
                    names = f"{layer}.{theirs}.{part}", f"{layer}.{ours}.{part}"
                    checkpoint.move(*names, width, width, bias=part != "k_proj")
            checkpoint.move(f"{layer}.fc1", f"{layer}.linear1", hidden, width, bias=True)
            checkpoint.move(f"{layer}.fc2", f"{layer}.linear2", width, hidden, bias=True)
            for number, norm in enumerate([*attentions, "final"], 1):
                checkpoint.move(f"{layer}.{norm}_layer_norm", f"{layer}.norm{number}", width, bias=True)
        checkpoint.move(f"{stack}.layer_norm", f"{stack}.norm", width, bias=True)
        checkpoint.move(f"{stack}.embed_positions", f"{stack}.positions", positions, width)

    def preamble(self, prompt: _Prompt, languages: dict[str, int]) -> list[list[int]]:
        """The ids that each of a reply's first tokens may be: a language, the task, and no timestamps."""
        tasks = prompt.task_to_id or {}
        listed = (
            [] if prompt.language or prompt.task else prompt.forced_decoder_ids or self.forced_decoder_ids
        )
        forced = [pair[-1] for pair in listed or () if pair]
        allowed = [[id_] for id_ in forced if id_ is not None]
        if prompt.language:
            language = {"english": "en"}.get(prompt.language.lower(), prompt.language.lower().strip("<|>"))
            if language not in languages:
                raise InputError(
                    f"{GENERATION_FILE} has language = {prompt.language!r:.60}; give a code that its "
                    "lang_to_id has, such as en"
                )
            allowed = [[languages[language]]]
        elif languages and forced[:1] in ([], [None]):
            allowed.insert(0, list(languages.values()))
        if languages and len(allowed) == 1 and (task := prompt.task or "transcribe") in tasks:
            allowed.append([tasks[task]])
        if prompt.no_timestamps_token_id is not None and allowed[-1:] != [[prompt.no_timestamps_token_id]]:
            allowed.append([prompt.no_timestamps_token_id])
        return allowed
