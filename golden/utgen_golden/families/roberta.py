"""RoBERTa and XLM-RoBERTa: BERT whose positions start after the padding id."""

from typing import ClassVar

from utgen_golden.families.bert import Bert
from utgen_golden.model.options import Id
from utgen_golden.model.shape import Size


class Roberta(Bert):
    own_tokenizer: ClassVar[str | None] = None
    prefix: ClassVar[str] = "roberta."
    head_names: ClassVar[tuple[str, str]] = "classifier.dense", "classifier.out_proj"

    vocab_size: Size = 50265
    pad_token_id: Id = 1

    @property
    def first_position(self) -> int:
        return self.pad_token_id + 1
