"""What a checkpoint's settings for generation mean for decoding, by the rules of transformers."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from utgen_golden.families.checkpoint import FileKeys
from utgen_golden.model.options import Id, Positive, Share
from utgen_golden.support.errors import InputError

GENERATION_FILE = "generation_config.json"

# The settings that change greedy tokens and that utgen does not compute, and the values at which they do
# nothing. Null always does nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "assistant_ensemble_weight": (),
    "bad_words_ids": ([],),
    "constraints": (),
    "dola_layers": (),
    "encoder_no_repeat_ngram_size": (0,),
    "encoder_repetition_penalty": (1,),
    "exponential_decay_length_penalty": (),
    "force_bos_token_to_be_generated": (False,),
    "force_words_ids": (),
    "forced_decoder_ids": ([],),
    "guidance_scale": (1,),
    "logprob_threshold": (),
    "min_length": (0, 1),  # It counts the prompt, which has at least one id.
    "min_new_tokens": (0,),
    "no_repeat_ngram_size": (0,),
    "penalty_alpha": (0,),
    "return_timestamps": (False,),
    "sequence_bias": ([], {}),
    "stop_strings": ([],),
    "token_healing": (False,),
    "watermarking_config": (),
}
# Likewise of sampled tokens.
_NEUTRAL_CUTS: dict[str, tuple[object, ...]] = {
    "epsilon_cutoff": (0,),
    "eta_cutoff": (0,),
    "top_h": (),
    "typical_p": (1,),
}
_USUAL_TOP_K = 50  # where a model that samples names none


class Generation(FileKeys):
    """The keys of `generation_config.json`, or of `config.json` where there is no such file."""

    eos_token_id: int | list[int] | None = None
    bos_token_id: int | None = None
    decoder_start_token_id: Id | None = None
    repetition_penalty: Positive | None = None
    forced_bos_token_id: Id | None = None
    forced_eos_token_id: Id | list[Id] | None = None
    suppress_tokens: list[int] | None = None
    begin_suppress_tokens: list[int] | None = None
    do_sample: bool | None = None
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    top_k: int | None = None
    top_p: Share | None = None
    min_p: Share | None = None

    @property
    def start(self) -> int | None:
        """The decoder's first id, after an encoder."""
        return self.bos_token_id if self.decoder_start_token_id is None else self.decoder_start_token_id

    def ends(self, vocabulary: int) -> list[int]:
        """A default from a larger vocabulary is often left in a small model's files, and can end nothing."""
        ids = [self.eos_token_id] if isinstance(self.eos_token_id, int) else self.eos_token_id or []
        return [id_ for id_ in dict.fromkeys(ids) if 0 <= id_ < vocabulary]

    def choosing(self, vocabulary: int) -> dict[str, object]:
        """The keys of `[checkpoint]` that say how a token is chosen."""
        ends = self.forced_eos_token_id
        forced_end = (
            min(ends, default=None) if isinstance(ends, list) else ends
        )  # Of several, a tie's winner.
        for key, id_ in (
            ("forced_bos_token_id", self.forced_bos_token_id),
            ("forced_eos_token_id", forced_end),
        ):
            if id_ is not None and id_ >= vocabulary:
                raise InputError(f"the model has {key} = {id_}, but its ids are 0 to {vocabulary - 1}")

        def known(ids: list[int] | None) -> tuple[int, ...]:
            return tuple(id_ for id_ in ids or () if 0 <= id_ < vocabulary)

        temperature = 1.0 if self.temperature is None else self.temperature
        top_k = _USUAL_TOP_K if self.top_k is None else max(self.top_k, 0)
        sampling = {"temperature": temperature, "top_k": top_k, "top_p": self.top_p, "min_p": self.min_p}
        return {
            "repetition_penalty": self.repetition_penalty or 1.0,
            "forced_start": self.forced_bos_token_id,
            "forced_end": forced_end,
            "suppressed": known(self.suppress_tokens),
            "suppressed_at_first": known(self.begin_suppress_tokens),
            **(sampling if self.do_sample and temperature else {}),
        }


def uncomputed_settings(keys: Mapping[str, object]) -> tuple[str, ...]:
    return _not_neutral(keys, _NEUTRAL)


def uncomputed_cuts(keys: Mapping[str, object]) -> tuple[str, ...]:
    return _not_neutral(keys, _NEUTRAL_CUTS) if keys.get("do_sample") else ()


def _not_neutral(keys: Mapping[str, object], neutrals: Mapping[str, tuple[object, ...]]) -> tuple[str, ...]:
    return tuple(key for key, neutral in neutrals.items() if keys.get(key) not in (None, *neutral))
