import inspect

import numpy as np

from utgen_golden.reference.random_model import draw_keywords, random_inputs, random_model


def test_the_seed_decides_the_weights():
    first, again, other = (random_model(seed).output.weight for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_depths_and_tokens_are_mixed():
    for seed in range(5):
        model = random_model(seed)
        replies = [model.decode(ids) for ids in random_inputs(model, 6, seed)]
        for field in ("steps", "encoder_steps", "tokens"):
            assert len({value for reply in replies for value in getattr(reply, field)}) > 1, (seed, field)


def test_draws_vary_every_keyword_and_reach_the_edges():
    shapes = [draw_keywords(seed) for seed in range(100)]
    for keyword in inspect.signature(random_model).parameters.keys() - {"seed"}:
        assert len({shape[keyword] for shape in shapes}) > 1, keyword
    for keyword, edge in {
        "heads": 1,
        "max_steps": 1,
        "max_length": 1,
        "source_length": 1,
        "vocabulary": 2,
    }.items():
        assert any(shape[keyword] == edge for shape in shapes), keyword
    assert any(shape["width"] == shape["heads"] for shape in shapes)
