"""BERT, and what its relatives share: an encoder with no decoder, which embeds a text or classifies it."""

from typing import ClassVar, Literal

import numpy as np

from utgen_golden.families import sentence_files
from utgen_golden.families.checkpoint import ActivationName, Checkpoint, Family, Layers
from utgen_golden.model.shape import Size
from utgen_golden.support.errors import InputError

# Of the tasks that utgen does not do. Such a model still embeds.
_OTHER_HEADS = (
    *("cls.", "lm_head.", "vocab_", "predictions.", "sop_classifier.", "qa_outputs."),
    *("pooler.", "pre_classifier.", "classifier."),
)


class Bert(Family):
    own_tokenizer: ClassVar[str | None] = "BertTokenizer"
    other_files: ClassVar[tuple[str, ...]] = sentence_files.FILES
    generates: ClassVar[bool] = False
    prefix: ClassVar[str] = "bert."  # of the tensors, under a model with a head
    # Theirs for each of our modules of a layer, and of a classifier.
    layer_names: ClassVar[dict[str, str]] = {
        "self_attn.q_proj": "attention.self.query",
        "self_attn.k_proj": "attention.self.key",
        "self_attn.v_proj": "attention.self.value",
        "self_attn.out_proj": "attention.output.dense",
        "norm1": "attention.output.LayerNorm",
        "linear1": "intermediate.dense",
        "linear2": "output.dense",
        "norm2": "output.LayerNorm",
    }
    head_names: ClassVar[tuple[str, str]] = "pooler.dense", "classifier"
    dense_activation: ClassVar[str] = "tanh"

    vocab_size: Size = 30522
    hidden_size: Size = 768
    num_hidden_layers: Layers = 12
    num_attention_heads: Size = 12
    intermediate_size: Size = 3072
    hidden_act: ActivationName = "gelu"
    max_position_embeddings: Size = 512
    type_vocab_size: Size | None = 2
    layer_norm_eps: float = 1e-12
    architectures: list[str] | None = None
    id2label: dict[str, str | int] | None = None
    num_labels: Size = 2
    problem_type: str | None = None
    position_embedding_type: Literal["absolute"] | None = None
    is_causal: Literal[False] = False  # type: ignore[assignment]
    is_decoder: Literal[False] = False
    add_cross_attention: Literal[False] = False

    @property
    def first_position(self) -> int:
        return 0

    @property
    def embedding_width(self) -> int:
        return self.hidden_size

    @property
    def context(self) -> int:
        rows = self.max_position_embeddings - self.first_position
        return min(rows, sentence_files.longest_input(self.beside) or rows)

    @property
    def classifies(self) -> bool:
        return any(name.endswith("ForSequenceClassification") for name in self.architectures or ())

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        checkpoint.rename(self._modern_name)
        self.embeddings(checkpoint)
        steps = self.layers(checkpoint)
        pooling, labels = (
            self.head(checkpoint) if self.classifies else (sentence_files.pooling(self.beside), {})
        )
        checkpoint.left = {
            name: rest for name, rest in checkpoint.left.items() if not name.startswith(_OTHER_HEADS)
        }
        return {
            "heads": self.num_attention_heads,
            "norm_place": "post",
            "norm_epsilon": self.layer_norm_eps,
            "activation": self.hidden_act,
            "encoder": {"max_steps": steps},
            "decoder": {"max_steps": 1, "max_length": 1, "start": 0, **labels},
            "pooling": pooling,
        }

    def embeddings(self, checkpoint: Checkpoint) -> None:
        """A single text is all of the first segment, so that segment's row goes into the positions'."""
        width = self.embedding_width
        checkpoint.move("embeddings.word_embeddings", "encoder.embedding", self.vocab_size, width)
        checkpoint.move("embeddings.LayerNorm", "encoder.embedding_norm", width, bias=True)
        positions = checkpoint.take(
            "embeddings.position_embeddings.weight", self.max_position_embeddings, width
        )
        if self.type_vocab_size and checkpoint.has_weights:
            segments = checkpoint.take("embeddings.token_type_embeddings.weight", self.type_vocab_size, width)
            positions = positions.astype(np.float64) + segments[0].astype(np.float64)
        checkpoint.tensors["encoder.positions.weight"] = positions[self.first_position :]
        checkpoint.drop("token_type_ids")

    def layers(self, checkpoint: Checkpoint) -> int:
        """Gives the steps that they take."""
        for index in range(self.num_hidden_layers):
            self.layer(checkpoint, f"encoder.layer.{index}", f"encoder.layers.{index}")
        return 1

    def layer(self, checkpoint: Checkpoint, theirs: str, ours: str) -> None:
        width, hidden = self.hidden_size, self.intermediate_size
        shapes = {
            "linear1": (hidden, width),
            "linear2": (width, hidden),
            "norm1": (width,),
            "norm2": (width,),
        }
        for our_name, their_name in self.layer_names.items():
            shape = shapes.get(our_name, (width, width))
            checkpoint.move(f"{theirs}.{their_name}", f"{ours}.{our_name}", *shape, bias=True)

    def head(self, checkpoint: Checkpoint) -> tuple[dict[str, object], dict[str, object]]:
        """The keys of `[pooling]`, and those that name the labels."""
        named = self.id2label or {str(id_): f"LABEL_{id_}" for id_ in range(self.num_labels)}
        if len(named) < 2 or self.problem_type not in (None, "single_label_classification"):
            kind = f"problem_type = {self.problem_type!r:.60}" if len(named) > 1 else "one label"
            raise InputError(f"config.json has {kind}, but utgen only chooses one of several labels")
        if missing := [id_ for id_ in range(len(named)) if str(id_) not in named]:
            raise InputError(f"config.json has {len(named)} labels, but id2label names none for {missing[0]}")
        dense, output = self.head_names
        checkpoint.move(dense, "decoder.dense", self.hidden_size, self.hidden_size, bias=True)
        checkpoint.move(output, "output", len(named), self.hidden_size, bias=True)
        labels = [str(named[str(id_)]) for id_ in range(len(named))]
        return {"rule": "first", "dense": self.dense_activation}, {"symbols": labels, "separator": "\n"}

    def _modern_name(self, name: str) -> str:
        name = name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
        return name.removeprefix(self.prefix).removeprefix("transformer.")
