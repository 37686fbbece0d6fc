import pytest

from utgen.benchmarks import savings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.estimate import Workload, replay
from utgen_hdl.compiler.pipeline import compile_model


@pytest.fixture(scope="module")
def design():
    return compile_model(quantize(random_model(encoder=False, max_length=40, max_steps=2)), lanes=4)


def test_a_reply_of_one_token_gains_nothing(design):
    workload = Workload([], [2, 1, 2], given=3)
    assert savings.cycles_without_buffer(design, workload) == replay(design, workload).cycles


def test_it_is_close_to_sending_each_prefix_as_a_prompt(design):
    steps = [2, 1, 1, 2] * 10
    prompts = sum(replay(design, Workload([], steps[:given], given)).cycles for given in range(1, 41))
    assert savings.cycles_without_buffer(design, Workload([], steps)) == pytest.approx(prompts, rel=0.08)
