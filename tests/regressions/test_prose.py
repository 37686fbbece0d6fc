"""The bundled language model, on the passages that were left out of its training."""

import utgen
from utgen.cores.subject import Subject
from utgen_golden.formats.model_folder import EXAMPLES

TEXT = EXAMPLES / "prose" / "test.txt"


def test_depth_lowers_its_perplexity_by_a_twentieth():
    first, full = (utgen.evaluate("prose", text=TEXT, on="float", steps=steps) for steps in (1, 4))
    assert full.perplexity <= 0.95 * first.perplexity


def test_its_integers_follow_float():
    assert Subject("prose").check().drift is None
    result = utgen.evaluate("prose", text=TEXT, limit=4096)
    assert result.perplexity < 1.002 * result.float_perplexity and result.divergence < 0.001
