import json
from pathlib import Path

import pytest

import utgen
from utgen.cli import main
from utgen.cores.scoring import edit_distance

G2P = Path(__file__).parents[1] / "data" / "g2p-64"


@pytest.mark.parametrize(
    ("output", "answer", "edits"),
    [
        ("kitten", "sitting", 3),
        ("abc", "abc", 0),
        ("", "abc", 3),
        ("abc", "", 3),
        ("bc", "abcde", 3),
        ("ab", "ba", 2),
    ],
)
def test_edit_distance(output, answer, edits):
    assert edit_distance(list(output.encode()), list(answer.encode())) == edits


def test_any_listed_output_is_right_and_each_input_counts_once(tmp_path, capsys):
    # The model says HH EH L OW and K AE T: no edit from 4 symbols, and 2 edits from 4.
    pairs = tmp_path / "pairs.tsv"
    pairs.write_text("word\tphonemes\nhello\tHH AH L OW\ncat\tK IH T S\nHello\tHH EH L OW\n")
    assert main(["evaluate", str(G2P), str(pairs), "--on", "float", "--json"]) == 0
    steps = [count for result in utgen.decode(G2P, ["hello", "cat"], on="float") for count in result.steps]
    assert json.loads(capsys.readouterr().out) == {
        "on": "float",
        "inputs": 2,
        "tokens": 9,
        "sequence_accuracy": 0.5,
        "symbol_accuracy": 0.75,
        "mean_steps": sum(steps) / 9,
        "mean_encoder_steps": 2,
        "mean_cycles": None,
    }
    assert utgen.evaluate(G2P, pairs, on="float", limit=1).sequence_accuracy == 1


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("cat\tK AE T\nd0g\tD AO G\n", [], "line 2: '0' is not"),
        ("cat\tK AE T\n", ["--limit", "0"], "at least 1"),
    ],
)
def test_bad_input_is_named(tmp_path, capsys, text, flags, message):
    (tmp_path / "pairs.tsv").write_text(text)
    assert main(["evaluate", str(G2P), str(tmp_path / "pairs.tsv"), *flags]) == 2
    assert message in capsys.readouterr().err
