import numpy as np

from utgen_golden.ir.values import Value
from utgen_golden.model.weights import Linear, Transition
from utgen_golden.passes.splitting import SplitTransition


def test_copies_share_an_outsized_weight_and_compute_the_same():
    random = np.random.default_rng(0)
    first, second = (
        Linear(random.uniform(-1, 1, shape), random.normal(size=shape[0])) for shape in ((144, 5), (5, 144))
    )
    second.weight[2, 77] = -100
    split = SplitTransition(Transition(None, first, None, second, None))
    widen = split.widen("hidden", Value("x", 5))
    project = split.project("projected", widen.result)

    x = random.normal(size=5)
    hidden = np.tanh(widen.weight() @ x + widen.bias.rows()[0])
    np.testing.assert_allclose(project.weight() @ hidden + project.bias.rows()[0], second(np.tanh(first(x))))
    assert project.weight.shape == project.weight().shape == (5, 147)
    assert np.abs(project.weight()).max() == 25
