"""What a checkpoint's settings for generation mean for greedy decoding, by the rules of transformers."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict

from utgen_golden.model.options import Id, Positive

# The settings that change greedy tokens and that utgen does not compute, and the values at which they do
# nothing. Null always does nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "assistant_ensemble_weight": (),
    "bad_words_ids": ([],),
    "begin_suppress_tokens": ([],),
    "constraints": (),
    "dola_layers": (),
    "encoder_no_repeat_ngram_size": (0,),
    "encoder_repetition_penalty": (1,),
    "exponential_decay_length_penalty": (),
    "force_bos_token_to_be_generated": (False,),
    "force_words_ids": (),
    "forced_bos_token_id": (),
    "forced_decoder_ids": ([],),
    "forced_eos_token_id": (),
    "guidance_scale": (1,),
    "min_length": (0, 1),  # It counts the prompt, which has at least one id.
    "min_new_tokens": (0,),
    "no_repeat_ngram_size": (0,),
    "penalty_alpha": (0,),
    "sequence_bias": ([], {}),
    "stop_strings": ([],),
    "suppress_tokens": ([],),
    "token_healing": (False,),
    "watermarking_config": (),
}


class Generation(BaseModel):
    """The keys of `generation_config.json`, or of `config.json` where there is no such file."""

    model_config = ConfigDict(frozen=True, extra="ignore", strict=True)

    eos_token_id: int | list[int] | None = None
    bos_token_id: int | None = None
    decoder_start_token_id: Id | None = None
    repetition_penalty: Positive | None = None

    @property
    def start(self) -> int | None:
        """The decoder's first id, after an encoder."""
        return self.bos_token_id if self.decoder_start_token_id is None else self.decoder_start_token_id

    def ends(self, vocabulary: int) -> list[int]:
        """A default from a larger vocabulary is often left in a small model's files, and can end nothing."""
        ids = [self.eos_token_id] if isinstance(self.eos_token_id, int) else self.eos_token_id or []
        return [id_ for id_ in dict.fromkeys(ids) if 0 <= id_ < vocabulary]


def uncomputed_settings(keys: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(key for key, neutral in _NEUTRAL.items() if keys.get(key) not in (None, *neutral))
