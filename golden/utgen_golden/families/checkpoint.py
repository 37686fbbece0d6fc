"""What every family's mapping is written with: a checked `config.json`, and tensors to rename."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from utgen_golden.model.shape import Depth, Size, placeholder
from utgen_golden.model.tensors import unwrapped
from utgen_golden.model.weights import Stored
from utgen_golden.support.errors import InputError

_ACTIVATIONS = {
    "relu": "relu",
    "relu2": "relu_squared",
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


def activation_named(name: str) -> str:
    """Our name for an activation that transformers calls `name`."""
    if name.lower() not in _ACTIVATIONS:
        raise InputError(f"utgen has no activation {name!r}; it has {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name.lower()]


Layers = Annotated[Depth, Field(ge=1)]
LayerTypes = list[Literal["full_attention", "sliding_attention"]]
ActivationName = Annotated[str, AfterValidator(activation_named)]


def for_each_layer(key: str, flags: list[bool], layers: int) -> list[bool]:
    """A list of `config.json` that is too short would otherwise be taken for a pattern."""
    if len(flags) < layers:
        raise InputError(f"config.json has {len(flags)} {key} for {layers} layers")
    return flags[:layers]


def sliding_among(types: LayerTypes, layers: int) -> list[bool]:
    return for_each_layer("layer_types", [kind == "sliding_attention" for kind in types], layers)


class Checkpoint:
    """Moves tensors from their names to ours. Without stored ones, it makes placeholders."""

    def __init__(self, stored: Mapping[str, Stored] | None) -> None:
        self.has_weights = stored is not None
        # A bare model's names lack the prefix that they have under a model with a head.
        self.left = {
            name.removeprefix("model.").removeprefix("transformer."): tensor
            for name, tensor in unwrapped(stored or {}).items()
        }
        self.tensors: dict[str, Stored] = {}

    def take(self, name: str, *shape: int) -> Stored:
        if not self.has_weights:
            return placeholder(*shape)
        if name not in self.left:
            raise InputError(f"tensor {name} is missing from the weights")
        if (found := self.left[name].shape) != shape:
            raise InputError(f"tensor {name} has shape {list(found)}, where config.json needs {list(shape)}")
        return self.left.pop(name)

    def move(self, theirs: str, ours: str, *shape: int, bias: bool = False, transposed: bool = False) -> None:
        """A module's weight, whose shape with us is `shape`, and perhaps its bias."""
        weight = self.take(f"{theirs}.weight", *(shape[::-1] if transposed else shape))
        self.tensors[f"{ours}.weight"] = weight.T if transposed else weight
        if bias:
            self.tensors[f"{ours}.bias"] = self.take(f"{theirs}.bias", shape[0])

    def split(self, joint: str, parts: Mapping[str, int], inputs: int) -> None:
        """If one matrix is stored for several modules, give each of them its number of rows."""
        if f"{joint}.weight" in self.left:
            rows = list(parts.values())
            weight = self.take(f"{joint}.weight", sum(rows), inputs)
            for name, part in zip(parts, np.split(weight, np.cumsum(rows[:-1])), strict=True):
                if self.left.setdefault(f"{name}.weight", part) is not part:
                    raise InputError(f"tensor {name}.weight is stored in {joint}.weight too; remove one")

    def embedding_and_head(self, names: list[str], *shape: int, tied: bool) -> bool:
        """Move both, and say whether they are one. The embedding may be stored under any of `names`.

        A stored head that differs from the embedding is the head, whatever the configuration says.
        """
        if self.has_weights and not tied and "lm_head.weight" not in self.left:
            raise InputError(
                "config.json says that the head is not tied, but tensor lm_head.weight is missing"
            )
        first, *copies = [
            name for name in ([*names, "lm_head"] if tied else names) if f"{name}.weight" in self.left
        ] or names[:1]
        self.move(first, "decoder.embedding", *shape)
        for name in copies:
            if np.array_equal(self.left[f"{name}.weight"], self.tensors["decoder.embedding.weight"]):
                del self.left[f"{name}.weight"]
        if tied and "lm_head.weight" not in self.left:
            return True
        self.move("lm_head", "output", *shape)
        return False

    def rename(self, new_name: Callable[[str], str]) -> None:
        self.left = {new_name(name): tensor for name, tensor in self.left.items()}

    def drop(self, *endings: str) -> None:
        """Tensors that are stored and are no weights, such as masks."""
        self.left = {name: tensor for name, tensor in self.left.items() if not name.endswith(endings)}


class FileKeys(BaseModel):
    """The keys of a JSON file that matter. An absent key takes the default that its authors gave it."""

    model_config = ConfigDict(frozen=True, extra="ignore", strict=True)


Keys = TypeVar("Keys", bound=BaseModel)


def validated(kind: type[Keys], keys: object, file: str) -> Keys:
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(part for part in map(str, fault["loc"]) if part != "int")  # a union's member
        wanted = fault["msg"].removeprefix("Input ")
        raise InputError(
            f"{file} has {key or 'all'} = {fault['input']!r:.60}, which for utgen {wanted}"
        ) from None


class Family(FileKeys):
    """Of `config.json`. `beside` has what those of its `other_files` hold that the model has."""

    other_files: ClassVar[tuple[str, ...]] = ()
    generates: ClassVar[bool] = True
    computed_settings: ClassVar[tuple[str, ...]] = ()  # for generation, which other families are refused for
    aliases: ClassVar[dict[str, str]] = {}  # Other names of keys, which overrule the keys' own.
    own_tokenizer: ClassVar[str | None] = None  # transformers' class, where the files name none
    insists_on_tokenizer: ClassVar[bool] = (
        False  # So many checkpoints name a wrong one that none is believed.
    )

    beside: dict[str, Any] = Field(default_factory=dict)
    vocab_size: Size
    is_causal: Literal[True] = True
    is_encoder_decoder: bool = False

    @model_validator(mode="after")
    def _has_its_own_sides(self) -> Self:
        if self.is_encoder_decoder != type(self).model_fields["is_encoder_decoder"].default:
            raise InputError(
                f"config.json has is_encoder_decoder = {self.is_encoder_decoder}, unlike its family"
            )
        return self

    @property
    @abstractmethod
    def context(self) -> int:
        """The positions that the model was made for."""

    @abstractmethod
    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        """Move the tensors, and give the keys of `model.toml` but for the lengths and the end ids."""
