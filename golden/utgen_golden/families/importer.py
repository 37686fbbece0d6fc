"""From a configuration and tensors as transformers saves them, to the model's options and tensors."""

from collections.abc import Mapping
from typing import Any

from utgen_golden.families.albert import Albert
from utgen_golden.families.bert import Bert
from utgen_golden.families.checkpoint import Checkpoint, Family, validated
from utgen_golden.families.distilbert import DistilBert
from utgen_golden.families.gemma3_text import Gemma3
from utgen_golden.families.generation import GENERATION_FILE, Generation, uncomputed_cuts, uncomputed_settings
from utgen_golden.families.gpt2 import GPT2
from utgen_golden.families.hrm_text import HRM
from utgen_golden.families.huginn_raven import Huginn
from utgen_golden.families.llama import Llama
from utgen_golden.families.mistral import Mistral
from utgen_golden.families.ouro import Ouro
from utgen_golden.families.phi3 import Phi3
from utgen_golden.families.qwen2 import Qwen2
from utgen_golden.families.qwen3 import Qwen3
from utgen_golden.families.roberta import Roberta
from utgen_golden.families.smollm3 import SmolLM3
from utgen_golden.families.t5 import T5
from utgen_golden.families.whisper import Whisper
from utgen_golden.model.options import Options
from utgen_golden.model.weights import Stored
from utgen_golden.support.errors import InputError

FAMILIES: dict[str, type[Family]] = {
    "albert": Albert,
    "bert": Bert,
    "distilbert": DistilBert,
    "gemma3_text": Gemma3,
    "gpt2": GPT2,
    "hrm_text": HRM,
    "huginn_raven": Huginn,
    "llama": Llama,
    "mistral": Mistral,
    "ouro": Ouro,
    "phi3": Phi3,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
    "roberta": Roberta,
    "smollm3": SmolLM3,
    "t5": T5,
    "whisper": Whisper,
    "xlm-roberta": Roberta,
}
DEFAULT_CONTEXT = 512

_NOT_COMPUTED = {
    "num_experts": "a mixture of experts",
    "num_local_experts": "a mixture of experts",
    "n_routed_experts": "a mixture of experts",
    "quantization_config": "quantized weights; give it the model in floating point",
    "attention_chunk_size": "attention in chunks",
    "per_layer_config": "layers that have settings of their own",
    "configuration_files": "a choice of configurations; give the right one the name config.json",
}


def convert(
    config: Mapping[str, object],
    generation: Mapping[str, object] | None,
    stored: Mapping[str, Stored] | None,
    context: int | None = None,
    source: Mapping[str, object] | None = None,
    beside: Mapping[str, object] | None = None,
) -> tuple[Options, dict[str, Stored]]:
    """`generation` is `generation_config.json`, if there is one, and `source` has keys of `[checkpoint]`.

    `beside` has the family's `other_files`. Without `stored` tensors, the result has placeholders.
    """
    family = _family({**config, "beside": dict(beside or {})})
    checkpoint = Checkpoint(stored)
    keys = {"published": True, "coordinates": "embedding", "decoder": {"max_steps": 1}}
    mapped: dict[str, Any] = keys | family.convert(checkpoint)
    if checkpoint.left:
        raise InputError(f"tensor {min(checkpoint.left)} is no part of the model that config.json describes")
    for stack in mapped.keys() & {"encoder", "decoder"}:
        mapped[stack].setdefault(
            "max_length", min(family.context, DEFAULT_CONTEXT) if context is None else context
        )
    mapped["checkpoint"] = {
        **mapped.get("checkpoint", {}),
        **(source or {}),
        "trained_length": family.context,
    }
    if family.generates:
        _follow_generation(mapped, family, config, generation)
    return Options.parse(mapped), checkpoint.tensors


def other_files(config: Mapping[str, object]) -> tuple[str, ...]:
    """The JSON files, besides those that every family has, that say what the model computes."""
    family = FAMILIES.get(str(config.get("model_type")))
    return family.other_files if family else ()


def _follow_generation(
    mapped: dict[str, Any],
    family: Family,
    config: Mapping[str, object],
    generation: Mapping[str, object] | None,
) -> None:
    # As in transformers, the one file stands wholly in the other's place, and no family's default counts.
    file, settings = ("config.json", config) if generation is None else (GENERATION_FILE, generation)
    settings = {key: value for key, value in settings.items() if key not in family.computed_settings}
    decoding = validated(Generation, settings, file)
    ends = decoding.ends(family.vocab_size)
    mapped["decoder"]["end"] = ends[0] if len(ends) == 1 else ends or None
    if "encoder" in mapped and decoding.start is not None:
        mapped["decoder"]["start"] = decoding.start
    mapped["checkpoint"] |= {
        **decoding.choosing(family.vocab_size),
        "uncomputed_cuts": uncomputed_cuts(settings),
        "uncomputed": uncomputed_settings(settings),
    }


def tokenizer_class(config: Mapping[str, object], declared: str | None) -> str | None:
    """The class that transformers takes, where `tokenizer_config.json` has `declared` one."""
    family = FAMILIES[str(config["model_type"])]
    named = declared or config.get("tokenizer_class")
    return str(named) if named and not family.insists_on_tokenizer else family.own_tokenizer


def _family(config: Mapping[str, object]) -> Family:
    for key, what in _NOT_COMPUTED.items():
        if config.get(key):
            raise InputError(f"config.json has {key}, but utgen cannot run {what}")
    if str(kind := config.get("model_type")) not in FAMILIES:
        raise InputError(f"config.json has model_type = {kind!r:.60}, but utgen reads {', '.join(FAMILIES)}")
    family = FAMILIES[str(kind)]
    aliased = {key: config[alias] for alias, key in family.aliases.items() if config.get(alias) is not None}
    return validated(family, {**config, **aliased}, "config.json")
