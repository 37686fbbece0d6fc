"""A model as transformers saves it. Only JSON, a template and safetensors are read, and nothing is run."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from utgen_golden.families.generation import GENERATION_FILE
from utgen_golden.families.importer import convert, other_files, tokenizer_class
from utgen_golden.formats.hub import HubModel
from utgen_golden.formats.rows import read_text
from utgen_golden.formats.tensor_file import map_tensors
from utgen_golden.model.tokenizer import TOKENIZER_FILE, TOKENIZER_FILES, Tokenizer
from utgen_golden.model.tokenizer_settings import SETTINGS_FILE, read_keys
from utgen_golden.model.weights import Stored
from utgen_golden.model.word_piece import WORDS_FILE, is_word_piece, word_piece_tokenizer
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError, prefixed

CONFIG_FILE, ADAPTER_FILE = "config.json", "adapter_config.json"
WEIGHTS_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
_OTHER_WEIGHTS = {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".pkl", ".gguf", ".h5", ".msgpack"}
_OTHER_TOKENIZERS = (
    "vocab.json",
    WORDS_FILE,
    "tokenizer.model",
    "spiece.model",
    "tekken.json",
    "tiktoken.model",
)
_NO_SAFETENSORS = (
    f"no {WEIGHTS_FILE} and no {INDEX_FILE}; utgen reads no other format, and never pickled weights, so save "
    "the model with transformers' save_pretrained"
)


def read_hub_model(name: str, context: int | None = None, *, weights: bool = True) -> Model:
    """What cannot be computed is refused before the weights are downloaded."""
    hub = HubModel(name)
    folder = hub.fetch(CONFIG_FILE, GENERATION_FILE, ADAPTER_FILE, *TOKENIZER_FILES)
    refuse_adapter(folder, name)
    if not (folder / CONFIG_FILE).exists():
        raise InputError(f"{name} has no {CONFIG_FILE}, so it is not a model that transformers saved")
    if not (folder / TOKENIZER_FILE).exists():
        hub.fetch(*_OTHER_TOKENIZERS)
    others: tuple[str, ...] = ()
    with suppress(InputError):  # Reading the model explains a damaged file better.
        others = other_files(_read_json(folder / CONFIG_FILE))
    if others:
        hub.fetch(*others)
    model = read_published(folder, context, weights=False, hub=hub)
    if not weights:
        return model
    for file in _weights_files(folder):
        if (hub.fetch(file) / file).exists():
            hub.fetch(*_shards(folder, file))
            return read_published(folder, context, hub=hub)
    raise InputError(f"{name} has {_NO_SAFETENSORS}")


def read_published(
    folder: Path, context: int | None = None, *, weights: bool = True, hub: HubModel | None = None
) -> Model:
    """`folder` may be a download from the `hub`. A folder without weights gives a shape."""
    place = hub.name if hub else folder
    refuse_adapter(folder, place)
    source: dict[str, object] = {"name": hub.repository, "commit": hub.commit} if hub else {}
    try:
        config = _read_json(folder / CONFIG_FILE)
        generation = _read_json(folder / GENERATION_FILE) if (folder / GENERATION_FILE).exists() else None
        beside = {
            name: _parse_json(folder / name) for name in other_files(config) if (folder / name).exists()
        }
        with prefixed(place):
            convert(config, generation, None, context, beside=beside)  # This explains a refusal best.
        stored = _map_weights(folder) if weights else None
        tokenizer = read_tokenizer(folder, config)
    except InputError as error:
        if hub and str(folder) in str(error):
            raise InputError(f"{error}. If the download is damaged, delete {folder.parents[1]}") from None
        raise
    if tokenizer is None:
        source["unread_tokenizer"] = next(
            (name for name in _OTHER_TOKENIZERS if (folder / name).exists()), None
        )
    with prefixed(place):
        return Model(*convert(config, generation, stored, context, source, beside), tokenizer=tokenizer)


def refuse_adapter(folder: Path, place: object) -> None:
    if (folder / ADAPTER_FILE).exists():
        raise InputError(
            f"{place} has {ADAPTER_FILE}, and utgen applies no adapter; merge it into the weights with "
            "PEFT's merge_and_unload(), and save that model in a new folder"
        )


def read_tokenizer(folder: Path, config: Mapping[str, object] | None = None) -> Tokenizer | None:
    """`config` may decide the tokenizer's class, which then goes into its settings, to be saved with them."""
    has_words = config is not None and (folder / WORDS_FILE).exists()
    if not ((folder / TOKENIZER_FILE).exists() or has_words):
        return None
    files = {name: read_text(folder / name) for name in TOKENIZER_FILES if (folder / name).exists()}
    with prefixed(folder):
        settings = read_keys(files, SETTINGS_FILE)
        if config and TOKENIZER_FILE not in files:
            if not is_word_piece(tokenizer_class(config, settings.get("tokenizer_class"))):
                return None
            files[TOKENIZER_FILE] = word_piece_tokenizer(read_text(folder / WORDS_FILE), settings)
        if config and settings.get("fast_tokenizer_files"):
            raise InputError(
                f"{SETTINGS_FILE} has fast_tokenizer_files, but utgen reads only {TOKENIZER_FILE}; give the "
                "right file that name, and remove the key"
            )
        declared = settings.get("tokenizer_class")
        if config and (chosen := tokenizer_class(config, declared)) != declared:
            files[SETTINGS_FILE] = json.dumps(settings | {"tokenizer_class": chosen}, indent=2)
        return Tokenizer(files)


def _map_weights(folder: Path) -> dict[str, Stored] | None:
    for file in _weights_files(folder):
        if (folder / file).exists():
            shards = [map_tensors(folder / shard, buffers=True) for shard in _shards(folder, file)]
            return {name: tensor for shard in shards for name, tensor in shard.items()}
    if named := _named_weights(folder):
        raise InputError(
            f"{folder / CONFIG_FILE} has transformers_weights = {named!r}, but there is no such file"
        )
    if others := sorted(file.name for file in folder.iterdir() if file.suffix in _OTHER_WEIGHTS):
        raise InputError(f"{folder} has {others[0]}, but {_NO_SAFETENSORS}")
    return None


def _weights_files(folder: Path) -> list[str]:
    """The first of these that the model has holds its weights, or is their index."""
    named = _named_weights(folder)
    return [named] if named else [WEIGHTS_FILE, INDEX_FILE]


def _named_weights(folder: Path) -> str | None:
    named = _read_json(folder / CONFIG_FILE).get("transformers_weights")
    if named is None:
        return None
    path = PurePosixPath(str(named))
    if (
        path.is_absolute()
        or ".." in path.parts
        or not path.name.endswith((".safetensors", ".safetensors.index.json"))
    ):
        raise InputError(
            f"{CONFIG_FILE} has transformers_weights = {named!r:.60}, which for utgen should name "
            "safetensors, or their index, in the model's folder"
        )
    return str(path)


def _shards(folder: Path, file: str) -> list[str]:
    if file.endswith(".safetensors"):
        return [file]
    places = _read_json(folder / file).get("weight_map")
    shards = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
    if not shards or any(Path(shard).name != shard or not shard.endswith(".safetensors") for shard in shards):
        raise InputError(f"{folder / file} needs a weight_map that names safetensors files beside it")
    return shards


def _parse_json(path: Path) -> object:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is cut short or is not JSON ({error})") from None


def _read_json(path: Path) -> dict[str, object]:
    if not isinstance(keys := _parse_json(path), dict):
        raise InputError(f"{path} should hold an object of keys")
    return keys
