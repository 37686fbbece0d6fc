"""The commands on published models, and on running text."""

import numpy as np
import pytest
import tokenizers
import torch

import utgen
from utgen.cli import main
from utgen.quality import perplexity

TEXT = "the cat sat on the café's mat.\nAnd then the dog sat there too."


@pytest.fixture(scope="module")
def llama(checkpoint, add_tokenizer):
    return add_tokenizer(checkpoint("llama", vocab_size=270))


@pytest.fixture(scope="module")
def t5(checkpoint, add_tokenizer):
    return add_tokenizer(checkpoint("t5", vocab_size=270))


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_bytes(f"\ufeff{TEXT}".replace("\n", "\r\n").encode())
    return tmp_path / "text.txt"


@pytest.mark.parametrize("on", ["float", "integer"])
def test_a_reply_is_limited_and_its_text_comes_as_it_is_decoded(command, llama, capsys, on):
    arguments = ["decode", str(llama), "the cat", "sat", "--chat", "--max-tokens", "6", "--on", on]
    results = command(*arguments)["results"]
    assert [(result["input"], len(result["tokens"])) for result in results] == [("the cat", 6), ("sat", 6)]
    assert results[1]["input_ids"] == [1, *utgen.load(llama).parse("[sat]")]
    assert main(arguments) == 0
    assert capsys.readouterr().out == "".join(f"{result['text']}\n" for result in results)
    pieces = []
    [result] = utgen.decode(llama, "the cat", on=on, max_tokens=6, on_text=pieces.append)
    assert (len(pieces), "".join(pieces)) == (7, f"{result.text}\n")


@pytest.mark.parametrize("on", ["float", "integer", "icarus"])
def test_the_most_tokens_on_every_backend(decoder_only, on):
    [result] = utgen.decode(decoder_only, "1", on=on, max_tokens=2, lanes=1)
    assert (result.input_ids, len(result.tokens)) == ([1], 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["decode", "a", "--max-tokens", 0], "--max-tokens is 0"),
        (["decode", "1", "--ids", "--chat"], "not both"),
        (["decode", "a", "--numbers", "static"], "too wide for static"),
        (["decode", "the cat sat", "--context", 2], "max_length is 2"),
        (["generate", "-o", "core", "--memory", "chip", "--buffer", 64], "give --memory external"),
        (["evaluate"], "give either"),
        (["evaluate", "pairs", "--text", "text"], "give either"),
        (["evaluate", "--text", "text", "--on", "verilator"], "on float or integer"),
        (["evaluate", "--text", "/dev/null"], "too little text"),
    ],
)
def test_what_cannot_be_done_is_named(command, llama, arguments, cause):
    assert cause in command(arguments[0], llama, *arguments[1:], status=2)["error"]


def test_perplexity_in_windows_is_that_of_transformers(command, llama, transformers_model, text, monkeypatch):
    monkeypatch.setattr(perplexity, "_LOGITS_AT_ONCE", 1000)
    ids = torch.tensor(tokenizers.Tokenizer.from_file(str(llama / "tokenizer.json")).encode(TEXT).ids)
    theirs = transformers_model("llama", vocab_size=270)
    logits = torch.cat([theirs(window[None]).logits[0] for window in ids[:-1].split(16)])
    losses = torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none")
    for limit in (1000, 20):
        result = command(
            "evaluate", llama, "--text", text, "--context", 16, "--on", "float", "--limit", limit
        )
        assert result["tokens"] == len(losses[:limit]) > 16
        assert result["float_perplexity"] == pytest.approx(losses[:limit].mean().exp().item(), rel=1e-4)


def test_a_source_is_scored_on_its_target_or_on_the_float_reply(t5, tmp_path):
    (file := tmp_path / "sources.txt").write_text("source\ttarget\nthe cat\tsat\n\nthe dog\n")
    model = utgen.load(t5, context=8)
    given, own = perplexity.read_passages(file, model)
    assert given == (model.parse("the cat"), [0, *model.parse("sat")], [*model.parse("sat"), 2])
    assert own.targets == model.decode(model.parse("the dog")).tokens
    assert utgen.evaluate(model, text=file, on="float").tokens == len(given.targets) + len(own.targets)


def test_integers_are_compared_with_float_token_by_token(decoder_only, tmp_path):
    (file := tmp_path / "lines.txt").write_text("1234\n55\n")
    model = utgen.load(decoder_only)
    result = utgen.evaluate(model, text=file)
    assert (result.tokens, result.on) == (6, "integer")
    assert 0 < result.divergence < 0.01
    assert result.perplexity == pytest.approx(result.float_perplexity, rel=0.1)

    other = utgen.Model(model.options, model.tensors | {"output.bias": np.eye(6)[0] * 30})
    wrong = perplexity.score_passages(model, other, perplexity.read_passages(file, model))
    assert wrong.agreement < result.agreement
    assert wrong.divergence > 1
    assert wrong.perplexity > 100 * wrong.float_perplexity


def test_a_core_keeps_its_context_for_other_weights(model, tiny, tmp_path):
    core = utgen.generate(model, tmp_path / "core", lanes=1, context=3)
    assert utgen.info(core).options["decoder"]["max_length"] == 3
    assert (
        utgen.pack(tiny(seed=2), core, tmp_path / "image").bytes == (core / "utgen_core.bin").stat().st_size
    )
