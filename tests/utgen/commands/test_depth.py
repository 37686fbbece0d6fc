"""Cost and quality against the number of steps, and results in a notebook."""

import json

import pytest

import utgen
from utgen import cli
from utgen.cores.results import Decoded
from utgen.notebook import ShownList
from utgen_golden.reference.random_model import random_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def looped():
    return random_model(encoder=False, halting=False, max_steps=4, max_length=6)


def test_info_and_decode_take_the_number_of_steps(looped):
    shallow, own = (utgen.info(looped, steps=steps).cycles_per_generated_token for steps in (2, None))
    assert 0.45 < shallow / own < 0.6
    [reply] = utgen.decode(looped, [[1]], steps=2, on="float")
    assert set(reply.steps) == {2}
    assert reply.tokens == looped.with_steps(2).decode([1]).tokens


def test_a_sweep_of_depths_has_cost_and_quality_in_one_plot(looped, tmp_path):
    result = utgen.sweep(looped, steps=[4, 1], output=tmp_path / "depth.svg")
    shallow, own = result.choices
    assert (shallow.steps, own.steps) == (1, 4)
    assert own.cycles_per_generated_token == utgen.info(looped).cycles_per_generated_token
    assert own.quality < 0.01 < shallow.quality
    assert all(label in result.plot.read_text() for label in ("most steps", "cycles a token", result.measure))
    assert result._repr_html_().startswith("<svg")


@pytest.mark.parametrize(("kind", "field"), [("pairs", "sequence_accuracy"), ("text", "perplexity")])
def test_quality_is_what_evaluate_gives(looped, tmp_path, capsys, kind, field):
    utgen.save(looped, folder := tmp_path / "model")
    reply = " ".join(map(str, utgen.decode(looped, [[3]])[0].tokens))
    (file := tmp_path / "scored.txt").write_text(f"3\t{reply}\n" if kind == "pairs" else f"3 {reply}\n")
    assert cli.main(["sweep", str(folder), "--steps", "1, 4", f"--{kind}", str(file), "--ids", "--json"]) == 0
    found = [choice["quality"] for choice in json.loads(capsys.readouterr().out)["choices"]]
    wanted = [
        getattr(utgen.evaluate(folder, **{kind: file}, ids=True, steps=steps), field) for steps in (1, 4)
    ]
    assert found == pytest.approx(wanted)
    assert found[0] != found[1]


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        (["--steps", "1-4"], "as in --steps 1,2,4"),
        (["--steps", "0"], "give 1 to 255"),
        (["8", "16", "--steps", "2"], "at most one number of lanes"),
        (["--text", "some.txt"], "give --steps too"),
    ],
)
def test_a_bad_sweep_of_depths_is_refused(words, cure, capsys):
    assert cli.main(["sweep", "reverse", *words]) == 2
    assert cure in capsys.readouterr().err


def test_results_show_themselves_with_their_text_escaped(looped):
    reply = Decoded("<b>in</b>", "a & b", [1, 2], [3, 3], [0.5, 0.25], [])
    for shown in (reply._repr_html_(), ShownList([reply])._repr_html_()):
        assert all(part in shown for part in ("&lt;b&gt;in", "a &amp; b", "<td>0.5 0.25</td>"))
        assert "cycles" not in shown
    assert "<th>tokens</th>" in utgen.decode(looped, [[1]])._repr_html_()
    assert "<td>cycles per token</td>" in utgen.info(looped)._repr_html_()
