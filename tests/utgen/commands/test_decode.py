import pytest

import utgen
from utgen.cli import main
from utgen.cores import trial
from utgen.cores.subject import Subject
from utgen_golden.formats.model_folder import write_model
from utgen_golden.reference.random_model import random_model


def test_text_ids_and_lists_are_the_same_input(command, model):
    results = command("decode", model, "abc", "f")["results"]
    assert command("decode", model, "0 1 2", "5", "--ids")["results"] == results
    assert [result.tokens for result in utgen.decode(model, [[0, 1, 2], "f"])] == [
        r["tokens"] for r in results
    ]
    for result in results:
        assert len(result["tokens"]) == len(result["steps"]) == len(result["probabilities"])
        assert result["cycles"] is None


@pytest.mark.parametrize("on", ["float", "integer"])
def test_the_end_symbol_is_a_token_but_not_text(command, on):
    (result,) = command("decode", "reverse", "1207", "--on", on)["results"]
    assert result["text"] == "7021"
    assert result["tokens"][4:] == [utgen.load("reverse").options.decoder.end]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "empty"),
        (["ab", "axe"], "input 'axe': 'x' is not one of the model's symbols"),
        (["abcde"], "5 symbols, but encoder.max_length is 4"),
        (["1 6", "--ids"], "'6' is not an id"),
        (["ab", "--ids"], "'ab' is not an id"),
        (["ab", "--top-p", "1.5"], "--top-p is 1.5; give 0 to 1"),
        (["ab", "--top-k", "-1"], "--top-k is -1"),
        (["ab", "--min-p", "nan"], "--min-p is nan"),
        (["ab", "--repetition-penalty", "9"], "give 0.26 to 3.99"),
        (["ab", "--system", "Be brief."], "give --chat too"),
        (["ab", "--device", "/dev/null"], "give the folder of the core that the board holds"),
        (["ab", "--on", "icarus", "--lanes", "0"], "Invalid value for '--lanes'"),
    ],
)
def test_bad_input_is_named(command, model, arguments, cause):
    assert cause in command("decode", model, *arguments, status=2)["error"]


def test_ids_that_are_not_in_a_list_of_their_own_are_refused(model):
    with pytest.raises(utgen.InputError, match=r"\[\[1, 2, 3\]\]"):
        utgen.decode(model, [1, 2])


def test_a_prompt_may_be_empty_and_uses_up_positions(command, decoder_only):
    results = command("decode", decoder_only, "", "1", "123")["results"]
    assert [len(result["tokens"]) for result in results] == [4, 3, 1]
    assert "room for 3" in command("decode", decoder_only, "1234", status=2)["error"]


def test_without_symbols_inputs_are_ids_and_without_samples_there_is_a_warning(tmp_path, capsys):
    write_model(random_model(width=4, transition=4), tmp_path)
    assert main(["decode", str(tmp_path), "11 0"]) == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1].startswith("11 0 ")
    assert printed.err.count("warning: the model has no calibration inputs") == 1


@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_the_rtl_gives_the_integer_models_replies_in_the_predicted_cycles(command, core, simulator):
    inputs = ["abcd", "e"]
    found = command("decode", core, *inputs, "--on", simulator)["results"]
    expected = command("decode", core, *inputs)["results"]
    predictions = command("info", core, *inputs)["predictions"]
    assert found == [
        reply | {"cycles": prediction["cycles"], "encoder_steps": []}
        for reply, prediction in zip(expected, predictions, strict=True)
    ]


def test_rtl_that_differs_gives_no_results(command, core):
    image = core / "rtl" / "utgen_core_weights.hex"
    image.write_text("".join(reversed(image.read_text().splitlines(keepends=True))))
    assert "token 1: the core gave" in command("decode", core, "ab", "--on", "verilator", status=1)["error"]


def test_encode_gives_the_float_encoders_output_at_the_cores_scale(command, model, decoder_only):
    (result,) = command("encode", model, "abc")["results"]
    memory = utgen.load(model).forward([0, 1, 2], [0]).memory
    assert [value * result["scale"] for row in result["values"] for value in row] == pytest.approx(
        memory.ravel(), abs=0.1
    )
    assert "no encoder" in command("encode", decoder_only, "1", status=2)["error"]


def test_a_trial_core_is_made_once_for_each_model_and_choice(tiny, model, tmp_path, monkeypatch):
    made = []
    monkeypatch.setenv("UTGEN_CACHE", str(tmp_path))
    monkeypatch.setattr(
        trial, "rtl_files", lambda design: made.append(design) or {"top.v": b"%d" % len(made)}
    )
    subjects = [Subject(model), Subject(model), Subject(tiny(2)), Subject(model, lanes=2), Subject(model)]
    cores = [trial.trial_core(subject) for subject in subjects]
    assert [files["top.v"] for _, files in cores] == [b"1", b"1", b"2", b"3", b"1"]
    assert "integer" not in vars(subjects[1])
    assert cores[1][0].executable == made[0].executable
    assert cores[1][0].model.decode([[0, 1]]) == made[0].model.decode([[0, 1]])

    for file in (tmp_path / "cores").iterdir():
        file.write_text("damaged")
    assert trial.trial_core(subjects[0])[1]["top.v"] == b"4"


def test_a_core_that_never_answers_is_given_up(command, core):
    top = core / "rtl" / "utgen_core.v"
    top.write_text(top.read_text().replace("(s_axis_tvalid)", "(1'b0)"))
    assert "the core hangs" in command("decode", core, "ab", "--on", "verilator", status=1)["error"]
