"""What `decode` says of a reply: how it ended, and whether it can be trusted."""

import json
import shutil
import warnings

import numpy as np
import pytest

import utgen
from utgen.cli import main
from utgen.cores.inputs import parse_inputs
from utgen.cores.subject import Subject
from utgen_golden.formats.model_folder import EXAMPLES
from utgen_golden.model.options import Options

CUT = "The context was full"
RARE = [7, 21, 7]


@pytest.fixture(scope="module")
def original(checkpoint, add_tokenizer):
    return add_tokenizer(checkpoint("llama", vocab_size=270, eos_token_id=None, num_hidden_layers=1))


@pytest.fixture
def llama(original, tmp_path):
    return shutil.copytree(original, tmp_path / "llama")


@pytest.mark.parametrize("on", ["float", "integer", "verilator", "icarus"])
def test_finish_tells_the_limit_from_the_context(decoder_only, on):
    results = utgen.decode(decoder_only, ["", "12", "123"], on=on, max_tokens=2, lanes=1)
    assert [(len(result.tokens), result.finish) for result in results] == [
        (2, "limit"),
        (2, "limit"),
        (1, "context"),
    ]


def test_an_end_goes_before_the_limit(tiny, decoder_only):
    [first] = utgen.decode(decoder_only, "123", on="float")[0].tokens
    assert utgen.decode(tiny(encoder=False, end=first), "123", on="float", max_tokens=1)[0].finish == "end"


def test_an_encoders_input_takes_none_of_the_replys_context(tiny):
    model = tiny(end=None)
    assert [utgen.decode(model, "abcd", max_tokens=limit)[0].finish for limit in (3, 5)] == [
        "limit",
        "context",
    ]


def test_the_table_and_the_stream_say_when_the_context_cut_a_reply(decoder_only, llama, capsys):
    main(["decode", str(decoder_only), "1", "123", "--max-tokens", "2"])
    assert f"{CUT}, and cut reply 2 short" in capsys.readouterr().out
    for limit, is_cut in (("2", False), ("9", True)):
        main(["decode", str(llama), "the cat", "--on", "float", "--context", "8", "--max-tokens", limit])
        assert (CUT in capsys.readouterr().err) == is_cut


def test_a_context_past_the_models_training_runs_and_says_so(llama, capsys):
    with pytest.warns(UserWarning, match="50 positions, but the model was not trained so far.* 48"):
        [result] = utgen.decode(llama, [[5]], on="float", context=50)
    assert len(result.tokens) == 50
    assert main(["info", str(llama), "--context", "48"]) == 0
    assert "not trained" not in capsys.readouterr().err


def test_control_characters_are_escaped_in_tables(decoder_only, tmp_path, capsys):
    model = utgen.load(decoder_only)
    keys = model.options.model_dump(exclude_none=True)
    keys["decoder"]["symbols"] = list("\n\r\t\x1b\x85\u2028")
    utgen.save(utgen.Model(Options.parse(keys), model.tensors, ["\n\t"]), tmp_path)
    for command in ("decode", "info"):
        assert main([command, str(tmp_path), "\n\x1b\u2028"]) == 0
        lines = capsys.readouterr().out.split("\n")
        assert all(line.isprintable() for line in lines)
        assert sum(line.startswith(r"\n\x1b\u2028  ") for line in lines) == 1


@pytest.mark.parametrize("on", ["integer", "verilator", "icarus"])
def test_static_numbers_say_which_reply_saturates(surprising, on):
    with pytest.warns(
        UserWarning, match="saturate on input '7 21 7', so the reply may be wrong.* --numbers dynamic"
    ):
        usual, rare = utgen.decode(surprising, [[1, 2], RARE], on=on, numbers="static", lanes=2, max_tokens=1)
    assert usual.saturations == 0 < rare.saturations


def test_auto_takes_dynamic_numbers_for_an_input_that_saturates(surprising):
    assert Subject(surprising).numbers == "static"
    with pytest.warns(UserWarning, match="so dynamic ones were taken"):
        usual, rare = utgen.decode(surprising, [[1, 2], RARE])
    with warnings.catch_warnings(action="ignore"):
        static = utgen.decode(surprising, [[1, 2], RARE], numbers="static")
    [wanted] = utgen.decode(surprising, [RARE], on="float")
    assert usual == static[0]
    assert rare.tokens == wanted.tokens != static[1].tokens
    assert rare.saturations == 0


def test_both_cures_for_saturation_work(surprising, tmp_path):
    (samples := tmp_path / "samples.txt").write_text("1 2\n7 21 7\n")
    for cure in ({"numbers": "dynamic"}, {"numbers": "static", "calibration": samples}):
        assert utgen.decode(surprising, [RARE], **cure)[0].saturations == 0


def test_a_logit_far_below_the_others_is_no_harm(decoder_only):
    model = utgen.load(decoder_only)
    bias = model.tensors["output.bias"] - 1e4 * np.eye(6)[3]
    model, records = utgen.Model(model.options, model.tensors | {"output.bias": bias}, model.calibration), []
    [reply] = Subject(model, numbers="static").integer.decode([[1]], observe=records.append)
    assert reply.saturations == 0 < sum(record.saturated.sum() for record in records)


def test_the_bundled_models_do_not_cry_wolf():
    words = [line.split("\t")[0] for line in (EXAMPLES / "g2p" / "test.tsv").read_text().splitlines()[::400]]
    subject, records = Subject("g2p", numbers="static"), []
    replies = subject.integer.decode(parse_inputs(subject.model, words), observe=records.append)
    assert sum(record.saturated.sum() for record in records) > 0
    assert [reply.saturations for reply in replies] == [0] * len(words)


def test_the_models_penalty_is_the_default_and_the_flag_overrules_it(command, llama, edit_json):
    def tokens(*flags):
        return command("decode", llama, "cat", "--max-tokens", 6, *flags)["results"][0]["tokens"]

    plain, asked = tokens(), tokens("--repetition-penalty", 0.3)
    edit_json(llama / "generation_config.json", repetition_penalty=0.3)
    assert tokens() == tokens("--on", "float") == asked != plain
    assert tokens("--repetition-penalty", 1) == tokens("--repetition-penalty", 1, "--on", "float") == plain


def test_a_setting_that_is_not_computed_stops_what_would_give_other_tokens(
    command, llama, edit_json, tmp_path
):
    edit_json(llama / "generation_config.json", no_repeat_ngram_size=2)
    (pairs := tmp_path / "pairs.tsv").write_text("the cat\tsat\n")
    for arguments in (
        ["decode", "cat"],
        ["decode", "cat", "--on", "float"],
        ["generate", "-o", tmp_path / "core"],
        ["evaluate", pairs],
        ["report", pairs, "-o", tmp_path / "report.html"],
    ):
        assert "no_repeat_ngram_size" in command(arguments[0], llama, *arguments[1:], status=2)["error"]
    assert main(["decode", str(llama), "cat"]) == 2


def test_what_decodes_nothing_needs_no_cure(command, llama, edit_json, tmp_path):
    edit_json(llama / "generation_config.json", repetition_penalty=1.1, bad_words_ids=[[3]])
    (text := tmp_path / "text.txt").write_text("the cat sat")
    assert command("info", llama)["options"]["checkpoint"]["uncomputed"] == ["bad_words_ids"]
    assert command("evaluate", llama, "--text", text)["tokens"] > 0
    assert command("sweep", llama, 4)


def test_info_only_counts_a_long_list_of_suppressed_ids(llama, edit_json, capsys):
    edit_json(llama / "generation_config.json", suppress_tokens=list(range(3, 12)))
    assert main(["info", str(llama)]) == 0
    assert "suppressed (9 values)" in capsys.readouterr().out


def test_a_chat_ends_with_the_turn_and_a_stored_core_is_cut_there(command, llama, edit_json, tmp_path):
    choices = {"max_tokens": 8, "chat": True, "context": 16}
    [endless] = utgen.decode(llama, "cat", on="float", **choices)
    wanted = endless.tokens[: endless.tokens.index(endless.tokens[2]) + 1]
    piece = utgen.load(llama).tokenizer._pieces.id_to_token(wanted[-1])
    (llama / "tokenizer_config.json").write_text(json.dumps({"eos_token": piece}))
    edit_json(llama / "generation_config.json", repetition_penalty=1.1)
    core = utgen.generate(llama, tmp_path / "core", lanes=2, slots=1, context=16, repetition_penalty=1)
    assert (
        "the repetition penalty is 1.1 in the model and absent in the core"
        in command("pack", llama, core, "-o", tmp_path / "image", status=2)["error"]
    )

    for on in ("float", "integer"):
        [result] = utgen.decode(llama, "cat", on=on, repetition_penalty=1, **choices)
        assert (result.tokens, result.finish) == (wanted, "end")
    pieces = []
    with pytest.warns(UserWarning, match="a host must do the same"):
        assert utgen.decode(core, "cat", on_text=pieces.append, **choices) == [result]
    assert "".join(pieces) == f"{result.text}\n"
    with pytest.warns(UserWarning, match="a host must do the same"):
        edit_json(llama / "generation_config.json", repetition_penalty=1)
        assert utgen.decode(llama, "cat", core=core, on="integer", **choices) == [result]
    with utgen.chat(llama, core=core, max_tokens=8) as chat:
        assert chat.say("cat").tokens == wanted
    assert f"must end the reply at id {wanted[-1]}**" in (core / "DATASHEET.md").read_text()
    assert f"_ENDS_TURN(id) ((id) == {wanted[-1]})" in (core / "driver/utgen_core.h").read_text()
    assert utgen.decode(core, [endless.input_ids], max_tokens=8)[0].finish == "limit"
