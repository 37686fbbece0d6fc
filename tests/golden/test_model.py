from pathlib import Path

import numpy as np
import pytest

from utgen_golden.formats.model_folder import read_model
from utgen_golden.reference.equations import softmax
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_model, random_inputs, random_model
from utgen_golden.support.errors import InputError

G2P = read_model(Path(__file__).parents[1] / "data" / "g2p-64")


def test_decodes_a_word():
    reply = G2P.decode(G2P.parse(" Hello "))
    assert G2P.spell(reply.tokens) == "HH EH L OW"
    assert reply.tokens[-1] == G2P.options.decoder.end


@pytest.mark.parametrize("seed", range(40))
def test_decoding_equals_running_the_whole_prefix_again(seed):
    model = draw_model(seed)
    limits = model.options.decoder
    for ids in random_inputs(model, 3, seed):
        reply = model.decode(ids)
        source, prompt = (ids, []) if model.encoder else ([], ids)
        given = model.decoder_input(prompt)
        out = model.forward(source, [*given, *reply.tokens[:-1]])
        logits = out.logits[len(given) - 1 :]
        assert reply.tokens == logits.argmax(axis=1).tolist()
        assert reply.prompt_steps + reply.steps == out.decoder_steps.tolist()
        assert len(reply.prompt_steps) == len(given) - 1
        assert reply.encoder_steps == out.encoder_steps.tolist()
        np.testing.assert_allclose(reply.probabilities, softmax(logits).max(axis=1), atol=1e-8)
        assert not set(limits.ends) & set(reply.tokens[:-1])
        assert reply.tokens[-1] in limits.ends or len(out.logits) == limits.max_length


def test_the_lowest_id_wins_a_tie():
    model = random_model(biases=False)
    level = Model(model.options, model.tensors | {"output.weight": np.zeros((12, 16))})
    assert level.decode([1]).tokens == [0] * 8


def test_an_end_id_in_a_prompt_ends_nothing():
    endless, ending = random_model(encoder=False), random_model(encoder=False, end=5)
    assert ending.decode([3, 5]).tokens[0] == endless.decode([3, 5]).tokens[0]


@pytest.mark.parametrize(
    ("encoder", "ids", "message"),
    [
        (True, [], "is empty"),
        (True, [1] * 9, "9 symbols, but encoder.max_length is 8"),
        (True, [12], "holds 12, but the ids are 0 to 11"),
        (True, [-1], "holds -1"),
        (True, [1.5], "holds 1.5"),
        (False, [1] * 8, "8 symbols, but decoder.max_length leaves room for 7"),
        (False, [12], "holds 12"),
    ],
)
def test_bad_inputs_are_refused(encoder, ids, message):
    with pytest.raises(InputError, match=message):
        random_model(encoder=encoder).decode(ids)


def test_forward_checks_both_sides():
    with pytest.raises(InputError, match="no encoder"):
        random_model(encoder=False).forward([1], [0])
    with pytest.raises(InputError, match=r"decoder\.max_length is 8"):
        random_model().forward(np.array([1, 2]), [0] * 9)


def test_a_source_of_none_is_an_empty_one():
    with pytest.raises(InputError, match="source"):
        random_model().forward(None, [0])


def test_settings_change_the_depths():
    ids = G2P.parse("universal")
    assert max(G2P.decode(ids).steps) > 2
    assert set(G2P.with_settings(threshold=0).decode(ids).steps) == {1}
    held = G2P.with_settings(max_steps=2).decode(ids)
    assert max(held.steps + held.encoder_steps) == 2
    with pytest.raises(InputError, match=r"halting\.threshold"):
        G2P.with_settings(threshold=1.5)
    with pytest.raises(InputError, match="no halting"):
        random_model(halting=False).with_settings(threshold=0.5)


def test_more_steps_are_taken_or_refused():
    assert random_model(halting=False, max_steps=3).with_settings(max_steps=8).decode([1]).steps == [8] * 8
    with pytest.raises(InputError, match=r"steps\.weight has 3 rows, fewer than decoder\.max_steps = 8"):
        random_model(max_steps=3, learned_tables=True).with_settings(max_steps=8)


def test_other_steps_are_those_of_a_model_that_was_made_with_them():
    model = random_model(halting=False, max_steps=3)
    for steps in (1, 5):
        options = random_model(halting=False, max_steps=steps).options
        found, wanted = model.with_steps(steps), Model(options, model.tensors)
        np.testing.assert_array_equal(*(each.forward([1], [0, 2]).logits for each in (found, wanted)))


@pytest.mark.parametrize(
    ("keywords", "steps", "message"),
    [
        ({}, 0, "--steps is 0; give 1 to 255"),
        ({}, 2.0, "--steps is 2.0; give 1 to 255"),
        ({"learned_tables": True}, 5, r"only 4 steps, in encoder\.steps\.weight; give 4 or fewer"),
        ({"halting": False, "max_steps": 1}, 2, "not looped.* Leave --steps out"),
    ],
)
def test_steps_that_the_weights_rule_out_are_refused(keywords, steps, message):
    with pytest.raises(InputError, match=message):
        random_model(**keywords).with_steps(steps)


def test_a_notebook_shows_the_shape_and_the_options_escaped():
    model = random_model(encoder=False, halting=False, vocabulary=2, prelude=1, inner_steps=3)
    keys = model.options.stated()
    keys["decoder"]["symbols"] = ["<s>", "<script>"]
    page = model.with_options(model.options.parse(keys))._repr_html_()
    assert "a prelude of 1 layer, then 4 steps of 3 turns of 1 inner layer and 1 layer; 2 ids" in page
    assert "&lt;s&gt;, &lt;script&gt;" in page and "<script>" not in page
    assert f"{model.parameters:,} parameters" in repr(model)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"attention_gate": True}, 'attention_gate needs activation = "silu"'),
        ({"inner_steps": 2}, r"inner_steps needs a model without \[halting\]"),
        ({"gainless_norms": ["heads"]}, "needs head_norm = true"),
        ({"positions": "rotary", "rotary_size": 10}, "rotary.size = 10 exceeds the head size, 8"),
        ({"positions": "rotary", "rotary_layers": True}, "rotary_layers should be a list of true and false"),
    ],
)
def test_options_that_cannot_be_computed_together_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        random_model(**keywords)
