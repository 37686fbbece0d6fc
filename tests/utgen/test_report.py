import json
from html.parser import HTMLParser

import pytest

import utgen
from utgen.cli import main
from utgen.quality.fidelity import Fidelity
from utgen_golden.model.options import Options
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs, random_model

AWKWARD = ["<s>", "<script>x", "$\\bad$", "a&b", "漢", "\n"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_page_stands_alone_and_agrees_with_evaluate(tmp_path, capsys):
    model = random_model(3, vocabulary=6, max_length=5, max_steps=2)
    keys = model.options.model_dump()
    for stack in ("encoder", "decoder"):
        keys[stack] |= {"symbols": AWKWARD, "separator": " "}
    folder, pairs, page = tmp_path / "<b>model", tmp_path / "pairs.tsv", tmp_path / "page.html"
    utgen.save(Model(Options.parse(keys), model.tensors, ["a&b 漢"]), folder)
    right = " ".join(map(str, model.decode([1, 2, 3, 4, 5]).tokens))
    pairs.write_text(f"1 2 3 4 5\t{right}\n2\t1\n")

    assert main(["report", str(folder), str(pairs), "--ids", "-o", str(page), "--json"]) == 0
    result, parsed = json.loads(capsys.readouterr().out), Page(page)

    assert result["float_accuracy"] == 0.5
    assert result["integer_accuracy"] == utgen.evaluate(folder, pairs, ids=True).sequence_accuracy
    assert result["cycles"] < result["cycles_without_buffer"]
    assert 0 < result["cycles_at_fixed_depth"] < result["cycles_without_halting"]
    assert parsed.tags.count("svg") == 2 + 2 * 3  # depths, settings, and three attentions for each input
    assert all(link.startswith(("#", "data:")) for link in parsed.links)
    assert "script" not in parsed.tags
    assert {*AWKWARD[1:5], "\\n", "Report on <b>model", result["worst_tensor"], *result["findings"]} <= set(
        parsed.texts
    )


def test_a_plain_decoder_only_model_without_pairs(tmp_path):
    model = random_model(encoder=False, halting=False, max_steps=1, max_length=1, heads=1, norm_place="pre")
    with pytest.warns(UserWarning, match="no calibration"):
        result = utgen.report(model, output=tmp_path / "page.html")
    assert (result.inputs, result.float_accuracy) == (1, None)
    assert result.cycles == result.cycles_without_buffer == result.cycles_without_halting
    assert any("Halting saves nothing" in text for text in Page(result.page).texts)


@pytest.mark.parametrize(
    ("model", "rival", "cure"),
    [
        ({}, {}, "trained with --no-halting"),
        ({"halting": False}, {"halting": False}, "leave out --against"),
        ({}, {"halting": False, "vocabulary": 5}, "trained on the same data"),
        ({}, {"halting": False, "max_length": 2}, "max_length is 2"),
        ({}, {"halting": False}, "give a file of pairs"),
    ],
)
@pytest.mark.filterwarnings("ignore:the model has no calibration")
def test_a_model_that_is_no_baseline_is_refused(tmp_path, model, rival, cure):
    with pytest.raises(utgen.InputError, match=cure):
        utgen.report(
            random_model(**model), output=tmp_path / "page.html", limit=2, against=random_model(**rival)
        )


def test_halting_is_not_weighed_where_nothing_is_right(tmp_path):
    (tmp_path / "wrong.tsv").write_text("12\t99\n3\t7\n")
    result = utgen.report("reverse", tmp_path / "wrong.tsv", output=tmp_path / "page.html")
    assert result.cycles_at_fixed_depth is None
    assert any("Too few sequences are right" in finding for finding in result.findings)


def test_another_file_is_not_overwritten(tmp_path):
    (tmp_path / "page.html").write_text("mine")
    with pytest.raises(utgen.InputError, match="utgen did not write it"):
        utgen.report("g2p", output=tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text() == "mine"


def test_a_damaged_tensor_is_named_as_the_worst_and_as_saturating():
    model, name = random_model(halting=False, max_steps=1), "decoder.layers.0.transition.hidden"
    integer, inputs = quantize(model), random_inputs(model, 3)

    def measure():
        fidelity = Fidelity(model, integer)
        integer.decode(inputs, observe=fidelity.count_saturation)
        for ids in inputs:
            fidelity.compare(ids, model.decode(ids))
        return fidelity

    healthy = measure()
    assert 0 < healthy.worst[0] < 0.05
    assert name not in healthy.saturations

    next(operation for operation in integer.decoder.step if operation.label == name).bias.rows()[:] = 32767
    damaged = measure()
    assert damaged.worst[1:] == (name, 1)
    assert damaged.saturations[name] > 0
