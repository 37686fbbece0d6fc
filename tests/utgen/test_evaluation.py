import json
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import utgen
from utgen.analysis.scoring import edit_distance
from utgen.cli import main

G2P = Path(__file__).parents[1] / "data" / "g2p-64"
OURO = G2P.with_name("looped") / "ouro"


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
        "own_sequence_accuracy": None,
    }
    assert utgen.evaluate(G2P, pairs, on="float", limit=1).sequence_accuracy == 1


def test_teacher_forcing_counts_each_symbol_by_itself(tmp_path):
    # After K the model says AE, and after K AE it says T and then ends.
    (tmp_path / "pairs.tsv").write_text("cat\tK AE T\ncat\tK\n")
    assert utgen.evaluate(G2P, text=tmp_path / "pairs.tsv", on="float").accuracy == 5 / 6


def test_reuse_is_scored_beside_the_models_own_rule():
    pairs, asked = G2P / "test.tsv", {"on": "float", "limit": 30, "threshold": 0.5}
    own = utgen.load(G2P).with_settings(threshold=0.5)
    tried = utgen.evaluate(G2P, pairs, halted="reuse", **asked)
    plain, reusing = (
        utgen.evaluate(model, pairs, on="float", limit=30)
        for model in (own, own.with_settings(halted="reuse"))
    )
    assert tried == replace(reusing, own_sequence_accuracy=plain.sequence_accuracy)
    assert reusing != plain


def test_a_threshold_is_given_to_the_core_as_it_was_built(pristine, tmp_path, monkeypatch):
    (pairs := tmp_path / "pairs.tsv").write_text("abc\t12\n")
    monkeypatch.delattr("utgen.quality.agreement.quantize")
    early, late = (
        utgen.evaluate(pristine, pairs, threshold=threshold).mean_steps for threshold in (0.0, 1.0)
    )
    assert early == 1 < late


def test_an_imported_model_reuses_only_when_asked(tmp_path):
    assert utgen.load(OURO).options.halting.halted == "evolve"
    (tmp_path / "text").write_text(" ".join(str(7 * n % 31) for n in range(24)))
    score = partial(utgen.evaluate, OURO, text=tmp_path / "text", on="float")
    assert score(halted="reuse", threshold=1.0).divergence == pytest.approx(0, abs=1e-9)  # Nothing halts.
    plain, tried = score(), score(halted="reuse")
    assert plain.perplexity == tried.float_perplexity != tried.perplexity
    assert tried.divergence > 0.01


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("cat\tK AE T\nd0g\tD AO G\n", [], "line 2: '0' is not"),
        ("cat\tK AE T\n", ["--limit", "0"], "at least 1"),
        ("cat\tK AE T\n", ["--threshold", "2"], "halting.threshold should be less than or equal to 1"),
    ],
)
def test_bad_input_is_named(tmp_path, capsys, text, flags, message):
    (tmp_path / "pairs.tsv").write_text(text)
    assert main(["evaluate", str(G2P), str(tmp_path / "pairs.tsv"), *flags]) == 2
    assert message in capsys.readouterr().err


def test_memory_for_running_text_follows_the_limit(decoder_only, tmp_path):
    (tmp_path / "text").write_text("1 2 3 4 " * (1 << 20))
    tracemalloc.start()
    try:
        assert utgen.evaluate(decoder_only, text=tmp_path / "text", ids=True, on="float", limit=9).tokens == 9
        assert tracemalloc.get_traced_memory()[1] < 3 * (8 << 20)  # the file, as bytes and as text
    finally:
        tracemalloc.stop()


def test_running_text_has_the_depth_of_free_decoding_while_that_is_right(tmp_path):
    (tmp_path / "pairs.tsv").write_text("31415\t51413\n27\t72\n")
    free = utgen.evaluate("reverse", tmp_path / "pairs.tsv")
    forced = utgen.evaluate("reverse", text=tmp_path / "pairs.tsv")
    hasty = utgen.evaluate("reverse", text=tmp_path / "pairs.tsv", threshold=0.01)
    assert forced.mean_steps == pytest.approx(free.mean_steps)
    assert hasty.mean_steps < forced.mean_steps
