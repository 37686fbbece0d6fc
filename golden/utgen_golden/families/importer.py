"""From a configuration and tensors as transformers saves them, to the model's options and tensors."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from utgen_golden.families.checkpoint import Checkpoint, Family
from utgen_golden.families.gemma3_text import Gemma3
from utgen_golden.families.generation import Generation, uncomputed_cuts, uncomputed_settings
from utgen_golden.families.gpt2 import GPT2
from utgen_golden.families.hrm_text import HRM
from utgen_golden.families.huginn_raven import Huginn
from utgen_golden.families.llama import Llama
from utgen_golden.families.mistral import Mistral
from utgen_golden.families.ouro import Ouro
from utgen_golden.families.phi3 import Phi3
from utgen_golden.families.qwen2 import Qwen2
from utgen_golden.families.qwen3 import Qwen3
from utgen_golden.families.smollm3 import SmolLM3
from utgen_golden.families.t5 import T5
from utgen_golden.model.options import Options
from utgen_golden.model.weights import Stored
from utgen_golden.support.errors import InputError

FAMILIES: dict[str, type[Family]] = {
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
    "smollm3": SmolLM3,
    "t5": T5,
}
DEFAULT_CONTEXT = 512

Keys = TypeVar("Keys", bound=BaseModel)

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
) -> tuple[Options, dict[str, Stored]]:
    """`generation` is `generation_config.json`, if there is one, and `source` has keys of `[checkpoint]`.

    Without `stored` tensors, the result has placeholders.
    """
    family = _family(config)
    checkpoint = Checkpoint(stored)
    keys = {"published": True, "coordinates": "embedding", "decoder": {"max_steps": 1}}
    mapped: dict[str, Any] = keys | family.convert(checkpoint)
    if checkpoint.left:
        raise InputError(f"tensor {min(checkpoint.left)} is no part of the model that config.json describes")
    for stack in mapped.keys() & {"encoder", "decoder"}:
        mapped[stack]["max_length"] = min(family.context, DEFAULT_CONTEXT) if context is None else context

    # As in transformers, the one file stands wholly in the other's place, and no family's default counts.
    file, settings = ("config.json", config) if generation is None else ("generation_config.json", generation)
    decoding = _validated(Generation, settings, file)
    ends = decoding.ends(family.vocab_size)
    mapped["decoder"]["end"] = ends[0] if len(ends) == 1 else ends or None
    if "encoder" in mapped and decoding.start is not None:
        mapped["decoder"]["start"] = decoding.start
    mapped["checkpoint"] = {
        **mapped.get("checkpoint", {}),
        **(source or {}),
        "trained_length": family.context,
        **decoding.choosing(family.vocab_size),
        "uncomputed_cuts": uncomputed_cuts(settings),
        "uncomputed": uncomputed_settings(settings),
    }
    return Options.parse(mapped), checkpoint.tensors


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
    return _validated(family, {**config, **aliased}, "config.json")


def _validated(kind: type[Keys], keys: Mapping[str, object], file: str) -> Keys:
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(part for part in map(str, fault["loc"]) if part != "int")  # a union's member
        wanted = fault["msg"].removeprefix("Input ")
        raise InputError(f"{file} has {key} = {fault['input']!r:.60}, which for utgen {wanted}") from None
