"""What sentence-transformers says of an encoder: its pooling, its normalisation and its longest input."""

from collections.abc import Mapping
from typing import Any

from pydantic import RootModel

from utgen_golden.families.checkpoint import FileKeys, validated
from utgen_golden.model.options import Count
from utgen_golden.model.tokenizer_settings import SETTINGS_FILE
from utgen_golden.support.errors import InputError

MODULES_FILE, POOLING_FILE = "modules.json", "1_Pooling/config.json"
INPUT_FILE, PROMPTS_FILE = "sentence_bert_config.json", "config_sentence_transformers.json"
FILES = (MODULES_FILE, POOLING_FILE, INPUT_FILE, PROMPTS_FILE, SETTINGS_FILE)

_RULES = {"mean": "mean", "mean_tokens": "mean", "cls": "first", "cls_token": "first"}


class _Module(FileKeys):
    type: str
    path: str = ""


class _Input(FileKeys):
    max_seq_length: Count | None = None
    do_lower_case: bool = False


class _Tokenizer(FileKeys):
    model_max_length: Count | float | None = None


class _Prompts(FileKeys):
    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None


def longest_input(files: Mapping[str, Any]) -> int | None:
    own = validated(_Input, files.get(INPUT_FILE, {}), INPUT_FILE).max_seq_length
    tokenizers = validated(_Tokenizer, files.get(SETTINGS_FILE, {}), SETTINGS_FILE).model_max_length
    return own or (tokenizers if isinstance(tokenizers, int) else None)


def pooling(files: Mapping[str, Any]) -> dict[str, object]:
    """The keys of `[pooling]`. A model without these files gets the mean, as it does in that library."""
    if MODULES_FILE not in files:
        return {"rule": "mean"}
    modules = validated(RootModel[list[_Module]], files[MODULES_FILE], MODULES_FILE).root
    kinds = [module.type.rpartition(".")[2] for module in modules]
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise InputError(
            f"{MODULES_FILE} has {', '.join(kinds)[:200]}, but utgen computes only a Transformer, its "
            "Pooling and perhaps Normalize"
        )
    if f"{modules[1].path}/config.json" != POOLING_FILE or not isinstance(files.get(POOLING_FILE), dict):
        raise InputError(f"{MODULES_FILE} has a Pooling, but {POOLING_FILE} does not describe it")
    prompts = validated(_Prompts, files.get(PROMPTS_FILE, {}), PROMPTS_FILE)
    return {
        "rule": _rule(files[POOLING_FILE]),
        "normalized": "Normalize" in kinds,
        "lower_case": validated(_Input, files.get(INPUT_FILE, {}), INPUT_FILE).do_lower_case,
        "prompt": _prompt(prompts, files[POOLING_FILE]),
    }


def _rule(keys: Mapping[str, Any]) -> str:
    """Newer files name the mode, and older ones have a flag for each."""
    flags = {"pooling_mode_mean_tokens": True, **keys}
    named = keys.get("pooling_mode") or [
        key.removeprefix("pooling_mode_") for key in flags if key.startswith("pooling_mode_") and flags[key]
    ]
    mode = " and ".join(map(str, named)) if isinstance(named, list) else str(named)
    if mode not in _RULES:
        raise InputError(
            f"{POOLING_FILE} pools by {mode or 'nothing'!r:.100}, but utgen computes mean or cls"
        )
    return _RULES[mode]


def _prompt(keys: _Prompts, pooling_keys: Mapping[str, Any]) -> str:
    prompt = (keys.prompts or {}).get(keys.default_prompt_name or "") or ""
    if prompt and not pooling_keys.get("include_prompt", True):
        raise InputError(f"{POOLING_FILE} has include_prompt = false, but utgen pools every position")
    return prompt
