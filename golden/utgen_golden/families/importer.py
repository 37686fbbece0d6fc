"""From a configuration and tensors as transformers saves them, to the model's options and tensors."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from utgen_golden.families.checkpoint import Checkpoint, Family
from utgen_golden.families.gpt2 import GPT2
from utgen_golden.families.huginn_raven import Huginn
from utgen_golden.families.llama import Llama
from utgen_golden.families.ouro import Ouro
from utgen_golden.families.qwen2 import Qwen2
from utgen_golden.families.qwen3 import Qwen3
from utgen_golden.families.t5 import T5
from utgen_golden.model.options import Options
from utgen_golden.model.weights import Stored
from utgen_support.errors import InputError

FAMILIES: dict[str, type[Family]] = {
    "gpt2": GPT2,
    "huginn_raven": Huginn,
    "llama": Llama,
    "ouro": Ouro,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
    "t5": T5,
}
DEFAULT_CONTEXT = 512

_NOT_COMPUTED = {
    "num_experts": "a mixture of experts",
    "num_local_experts": "a mixture of experts",
    "n_routed_experts": "a mixture of experts",
    "quantization_config": "quantized weights; give it the model in floating point",
}


def convert(
    config: Mapping[str, Any],
    generation: Mapping[str, Any],
    stored: Mapping[str, Stored] | None,
    context: int | None = None,
) -> tuple[Options, dict[str, Stored]]:
    """`generation` is `generation_config.json`. Without `stored` tensors, the result has placeholders."""
    start = {key: value for key, value in generation.items() if key == "decoder_start_token_id"}
    family, checkpoint = _family({**config, **start}), Checkpoint(stored)
    keys = {"published": True, "coordinates": "embedding", "decoder": {"max_steps": 1}}
    mapped: dict[str, Any] = keys | family.convert(checkpoint)
    if checkpoint.left:
        raise InputError(f"tensor {min(checkpoint.left)} is no part of the model that config.json describes")
    for stack in mapped.keys() & {"encoder", "decoder"}:
        mapped[stack]["max_length"] = min(family.context, DEFAULT_CONTEXT) if context is None else context
    ends = _ends(family.eos_token_id, family.vocab_size) + _ends(
        generation.get("eos_token_id"), family.vocab_size
    )
    ends = list(dict.fromkeys(ends))
    mapped["decoder"]["end"] = ends[0] if len(ends) == 1 else ends or None
    return Options.parse(mapped), checkpoint.tensors


def _family(config: Mapping[str, Any]) -> Family:
    for key, what in _NOT_COMPUTED.items():
        if config.get(key):
            raise InputError(f"config.json has {key}, but utgen cannot run {what}")
    if str(kind := config.get("model_type")) not in FAMILIES:
        raise InputError(f"config.json has model_type = {kind!r:.60}, but utgen reads {', '.join(FAMILIES)}")
    try:
        return FAMILIES[str(kind)].model_validate(config)
    except ValidationError as error:
        fault = error.errors()[0]
        key, wanted = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Input ")
        raise InputError(
            f"config.json has {key} = {fault['input']!r:.60}, which for utgen {wanted}"
        ) from None


def _ends(given: object, vocabulary: int) -> list[int]:
    """A default from a larger vocabulary is often left in a small model's files, and can end nothing."""
    ids: list[Any] = given if isinstance(given, list) else [] if given is None else [given]
    if not all(isinstance(id_, int) for id_ in ids):
        raise InputError(f"eos_token_id = {given!r:.60} should be an id or a list of ids")
    return [id_ for id_ in ids if 0 <= id_ < vocabulary]
