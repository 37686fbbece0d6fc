"""A model as transformers saves it. Only JSON, a template and safetensors are read, and nothing is run."""

import json
from pathlib import Path
from typing import Any

from utgen_golden.families.importer import convert
from utgen_golden.formats.hub import fetch
from utgen_golden.formats.tensor_file import map_tensors
from utgen_golden.model.tokenizer import TOKENIZER_FILE, TOKENIZER_FILES, Tokenizer
from utgen_golden.model.weights import Stored
from utgen_golden.reference.model import Model
from utgen_support.errors import InputError, prefixed
from utgen_support.rows import read_text

CONFIG_FILE, GENERATION_FILE = "config.json", "generation_config.json"
WEIGHTS_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
_OTHER_WEIGHTS = {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".pkl", ".gguf", ".h5", ".msgpack"}
_NO_SAFETENSORS = (
    f"no {WEIGHTS_FILE} and no {INDEX_FILE}; utgen reads no other format, and never pickled weights, so save "
    "the model with transformers' save_pretrained"
)


def read_hub_model(name: str, context: int | None = None, *, weights: bool = True) -> Model:
    """What cannot be computed is refused before the weights are downloaded."""
    described = [CONFIG_FILE, GENERATION_FILE, INDEX_FILE, *TOKENIZER_FILES]
    folder = fetch(name, described)
    if not (folder / CONFIG_FILE).exists():
        raise InputError(f"{name} has no {CONFIG_FILE}, so it is not a model that transformers saved")
    model = read_published(folder, context, weights=False, name=name)
    if not weights:
        return model
    folder = fetch(name, [*described, *_shards(folder)])
    if not (model := read_published(folder, context, name=name)).has_weights:
        raise InputError(f"{name} has {_NO_SAFETENSORS}")
    return model


def read_published(
    folder: Path, context: int | None = None, *, weights: bool = True, name: str | None = None
) -> Model:
    """`name` is that on the hub, if `folder` is a download. A folder without weights gives a shape."""
    try:
        config = _read_json(folder / CONFIG_FILE)
        generation = _read_json(folder / GENERATION_FILE) if (folder / GENERATION_FILE).exists() else {}
        with prefixed(name or folder):
            convert(config, generation, None, context)  # The configuration explains a refusal best.
        stored = _map_weights(folder) if weights else None
        tokenizer = read_tokenizer(folder)
    except InputError as error:
        if name and str(folder) in str(error):
            raise InputError(f"{error}. If the download is damaged, delete {folder.parents[1]}") from None
        raise
    with prefixed(name or folder):
        return Model(*convert(config, generation, stored, context), tokenizer=tokenizer)


def read_tokenizer(folder: Path) -> Tokenizer | None:
    if not (folder / TOKENIZER_FILE).exists():
        return None
    files = {name: read_text(folder / name) for name in TOKENIZER_FILES if (folder / name).exists()}
    with prefixed(folder):
        return Tokenizer(files)


def _map_weights(folder: Path) -> dict[str, Stored] | None:
    if (folder / WEIGHTS_FILE).exists() or (folder / INDEX_FILE).exists():
        shards = [map_tensors(folder / shard, masks=True) for shard in _shards(folder)]
        return {name: tensor for shard in shards for name, tensor in shard.items()}
    if others := sorted(file.name for file in folder.iterdir() if file.suffix in _OTHER_WEIGHTS):
        raise InputError(f"{folder} has {others[0]}, but {_NO_SAFETENSORS}")
    return None


def _shards(folder: Path) -> list[str]:
    if (folder / WEIGHTS_FILE).exists() or not (folder / INDEX_FILE).exists():
        return [WEIGHTS_FILE]
    places = _read_json(folder / INDEX_FILE).get("weight_map")
    shards = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
    if not shards or any(Path(shard).name != shard or not shard.endswith(".safetensors") for shard in shards):
        raise InputError(f"{folder / INDEX_FILE} needs a weight_map that names safetensors files beside it")
    return shards


def _read_json(path: Path) -> dict[str, Any]:
    try:
        keys = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is cut short or is not JSON ({error})") from None
    if not isinstance(keys, dict):
        raise InputError(f"{path} should hold an object of keys")
    return keys
