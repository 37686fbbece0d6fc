import pytest

from utgen.analysis import savings
from utgen.analysis.fixed_depth import Comparison
from utgen.cores.subject import Subject
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.perf.estimate import Workload, replay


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


@pytest.mark.filterwarnings("ignore:the model has no calibration")
def test_the_baseline_is_the_cheapest_fixed_depth_that_is_as_accurate():
    model, rival = (
        Subject(random_model(encoder=False, **options), numbers="static", lanes=4)
        for options in ({}, {"halting": False, "max_steps": 1})
    )
    inputs = list(dict.fromkeys(map(tuple, random_inputs(model.model, 6))))
    limited = [model.integer.decode(inputs, Settings(step_limit=limit)) for limit in (1, 2, 3, 4)]

    def cheapest(*right):
        """Where the replies of these runs count as right."""
        answers = {ids: [run[index].tokens for run in right] for index, ids in enumerate(inputs)}
        comparison = Comparison(model.model, model.design(), answers, limited[-1], range(len(inputs)))
        return comparison.cheapest(limited, [comparison.rival(rival)])

    strict, lenient = cheapest(limited[-1]), cheapest(limited[-1], limited[1])
    assert (strict.steps, lenient.steps, strict.trained, lenient.trained) == ((4,), (2,), False, False)
    trained = cheapest(limited[-1], rival.integer.decode(inputs))
    assert (trained.steps, trained.trained, trained.accuracy) == ((1,), True, 1)
    assert trained.cycles < lenient.cycles < strict.cycles


def test_the_baseline_has_as_many_slots_as_the_core():
    """Where nothing halts, only the halting unit's own cycles set the two apart."""
    model = random_model(encoder=False, max_length=12, max_steps=2, threshold=1.0, width=8)
    inputs = [[1, 2, 3, 1, 2, 3, 1, 2]]
    design = compile_model(quantize(model, inputs), lanes=8, slots=4)
    replies = design.model.decode(inputs)
    comparison = Comparison(model, design, {tuple(inputs[0]): [replies[0].tokens]}, replies, [0])
    assert comparison.cheapest([]).cycles < comparison.cycles(design, replies)
