import pytest

from utgen_tb.signoff.soak import soak


@pytest.mark.parametrize("seed", [60, 138, 272, 745, *range(200, 208)])
def test_random_shapes_and_options(seed):
    """A few of the long regression's seeds.

    In 60, each layer of a loop writes another word, and in 272 one layer's scores overlap another's.
    In 138, a reply ends while its prompt is still stepping. In 745, no two slots' keys share a burst.
    """
    run = soak(seed)
    assert not run.failures
    assert run.tensors_checked
