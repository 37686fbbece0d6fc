"""Files of a model's inputs, alone or with their right outputs."""

import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from utgen_golden.formats.rows import Pair, at_line, is_heading, read_inputs, read_pairs, read_text
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike

CALIBRATION_FILES = ("calibration.txt", "calibration.json")

Answers = dict[tuple[int, ...], list[list[int]]]


def read_calibration(path: PathLike, model: Model) -> list[str]:
    """A file's sample inputs, each of which the model can take."""
    texts = []
    for row in read_inputs(path):
        with at_line(path, row.line):
            texts += model.windows(row.text)
    return texts


def read_own_calibration(folder: Path, model: Model) -> list[str]:
    """The sample inputs in a model's folder."""
    lines, exact = (folder / name for name in CALIBRATION_FILES)
    texts = read_calibration(lines, model) if lines.exists() else []
    if exact.exists():
        try:
            for text in TypeAdapter(list[str]).validate_json(read_text(exact)):
                texts += model.windows(text)
        except ValidationError:
            raise InputError(f"{exact} is damaged; it should be a JSON list of texts") from None
        except InputError as error:
            raise InputError(f"{exact}: {error}") from None
    return texts


def write_calibration(texts: Sequence[str], folder: Path) -> None:
    """One a line, unless reading that would change them, as it does a line end or a space at the edge."""
    lines, exact = (folder / name for name in CALIBRATION_FILES)
    lines.write_bytes("".join(f"{text}\n" for text in texts).encode())
    if is_heading(texts[0]) or [row.text for row in read_inputs(lines)] != list(texts):
        lines.unlink()
        exact.write_bytes(f"{json.dumps(list(texts), indent=0)}\n".encode())


def read_answers(path: PathLike, model: Model, ids: bool = False) -> Answers:
    """For each distinct input of a pair file, the outputs that count as right, without an end symbol."""

    def fits(pair: Pair) -> bool:
        try:
            model.parse(pair.input, ids)
            model.target_symbols.parse(pair.output, ids)
        except InputError:
            return False
        return True

    answers: Answers = {}
    for pair in read_pairs(path, fits):
        with at_line(path, pair.line):
            source = model.parse(pair.input, ids)
            target = model.without_end(model.target_symbols.parse(pair.output, ids))
            if len(target) > (limit := model.options.decoder.max_length):
                raise InputError(f"the output has {len(target)} symbols, but decoder.max_length is {limit}")
        answers.setdefault(tuple(source), []).append(target)
    return answers
