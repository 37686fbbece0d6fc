"""Files of a model's inputs, alone or with their right outputs."""

from utgen_golden.reference.model import Model
from utgen_support.errors import InputError
from utgen_support.output import PathLike
from utgen_support.rows import at_line, read_inputs, read_pairs

Answers = dict[tuple[int, ...], list[list[int]]]


def read_calibration(path: PathLike, model: Model) -> list[str]:
    """A file's sample inputs, each of which the model can take."""
    rows = read_inputs(path)
    for row in rows:
        with at_line(path, row.line):
            model.parse(row.text)
    return [row.text for row in rows]


def read_answers(path: PathLike, model: Model, ids: bool = False) -> Answers:
    """For each distinct input of a pair file, the outputs that count as right, without an end symbol."""
    answers: Answers = {}
    for pair in read_pairs(path):
        with at_line(path, pair.line):
            source = model.parse(pair.input, ids)
            target = model.without_end(model.target_symbols.parse(pair.output, ids))
            if len(target) > (limit := model.options.decoder.max_length):
                raise InputError(f"the output has {len(target)} symbols, but decoder.max_length is {limit}")
        answers.setdefault(tuple(source), []).append(target)
    return answers
