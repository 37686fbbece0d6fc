"""The bundled examples are as good as the manual says, on samples of their tests that are quick to decode."""

from collections import Counter
from itertools import islice

import numpy as np

from utgen_golden.formats.model_folder import find_model, read_model
from utgen_golden.formats.samples import read_answers
from utgen_golden.passes.pipeline import quantize


def sample(name, count):
    model = read_model(name)
    return model, dict(islice(read_answers(find_model(name) / "test.tsv", model).items(), count))


def accuracy(model, replies, answers):
    pairs = zip(replies, answers.values(), strict=True)
    return np.mean([model.without_end(reply.tokens) in right for reply, right in pairs])


def test_reverse_is_right_in_integers():
    model, answers = sample("reverse", 300)
    assert {len(digits) for digits in answers} == set(range(1, 41))
    assert accuracy(model, quantize(model).decode(list(answers)), answers) >= 0.99


def test_g2p_keeps_its_accuracy_in_integers_and_its_depths_vary():
    model, answers = sample("g2p", 500)
    integer, words = quantize(model), list(answers)
    in_float, in_integers = [model.decode(word) for word in words], integer.decode(words)
    assert accuracy(model, in_integers, answers) >= 0.68
    assert abs(accuracy(model, in_integers, answers) - accuracy(model, in_float, answers)) <= 0.015
    assert np.mean([a.tokens == b.tokens for a, b in zip(in_float, in_integers, strict=True)]) >= 0.94

    for side in ("encoder_steps", "steps"):
        depths = Counter(count for reply in in_integers for count in getattr(reply, side))
        assert max(depths.values()) <= 0.8 * depths.total()


def test_chains_is_right_in_integers_and_takes_a_step_for_each_link():
    model, answers = sample("chains", 100)
    replies = quantize(model).decode(list(answers))
    assert accuracy(model, replies, answers) >= 0.98

    def links(text, held):
        return 0 if held.isdigit() else 1 + links(text, text[ord(held) - ord("a")])

    texts = [model.spell(ids).removesuffix("=") for ids in answers]
    wanted = [[min(links(text, held) + 2, 6) for held in text] for text in texts]
    assert np.mean(np.equal([reply.steps[:16] for reply in replies], wanted)) >= 0.95
