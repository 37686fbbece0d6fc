"""`utgen chat`, from Python, from a pipe and from a terminal."""

import io
import json
import os
import select
import shutil
import subprocess
import sys

import pytest

import utgen
from utgen.cli import main
from utgen.runtime.dialogue import chat_ids

SAMPLED = {"temperature": 0.9, "top_k": 20, "top_p": 0.9, "min_p": 0.02, "repetition_penalty": 1.3, "seed": 3}


def afresh(talker, messages, **options):
    [result] = utgen.decode(talker, [chat_ids(utgen.load(talker), messages)], **options)
    return result.tokens


def test_a_turn_keeps_the_common_prefix_and_equals_the_whole_conversation(talker):
    with utgen.chat(talker, system="the cat", max_tokens=4, **SAMPLED) as chat:
        pieces = []
        first = chat.say("sat", pieces.append)
        assert ("".join(pieces), first.kept, first.finish) == (first.text, 0, "limit")
        [alone] = utgen.decode(talker, "sat", chat=True, system="the cat", max_tokens=4, **SAMPLED)
        assert first.tokens == alone.tokens
        second = chat.say("cat")
        assert second.tokens == afresh(talker, chat.messages[:-1], max_tokens=4, **SAMPLED)
        assert first.prompt_tokens <= second.kept < second.prompt_tokens
        assert second.predicted and second.cycles > 0

        chat.messages[1]["content"] = "the"  # An earlier turn is rewritten.
        third = chat.say("cat")
        assert third.tokens == afresh(talker, chat.messages[:-1], max_tokens=4, **SAMPLED)
        assert third.kept < first.prompt_tokens


def test_ctrl_c_stops_a_reply_and_keeps_the_conversation(talker):
    def interrupt(text):
        raise KeyboardInterrupt

    with utgen.chat(talker, max_tokens=30) as chat:
        stopped = chat.say("the cat", interrupt)
        assert stopped.finish == "interrupted" and 0 < len(stopped.tokens) < 30
        assert chat.messages[-1] == {"role": "assistant", "content": stopped.text}
        assert chat.say("sat").tokens == afresh(talker, chat.messages[:-1], max_tokens=30)


def test_the_model_gives_the_context_and_the_way_to_sample(talker, edit_json, tmp_path):
    folder = shutil.copytree(talker, tmp_path / "talker")
    edit_json(folder / "config.json", max_position_embeddings=600)
    edit_json(folder / "generation_config.json", do_sample=True, temperature=2.0, top_p=0.9)
    with utgen.chat(folder, on="float", max_tokens=8) as chat:
        assert chat.say("x" * 550).prompt_tokens > 550
        sampled = {"on": "float", "context": 600, "max_tokens": 8, "temperature": 2, "top_p": 0.9}
        asked = [chat_ids(utgen.load(folder).with_context(600), chat.messages[:1])]
        assert chat.messages[1]["content"] == utgen.decode(folder, asked, top_k=50, **sampled)[0].text
        with pytest.raises(utgen.InputError, match="room for 600 tokens"):
            chat.say("x" * 50)
        assert len(chat.messages) == 2
    edit_json(folder / "generation_config.json", typical_p=0.5)
    with pytest.raises(utgen.InputError, match="typical_p"):
        utgen.chat(folder, on="float")


def test_lines_of_a_pipe_are_turns(talker, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("the cat\n\n/new\nthe cat\n"))
    assert main(["chat", str(talker), "--context", "12", "--json"]) == 0
    printed = capsys.readouterr()
    first, again = json.loads(printed.out)["turns"]
    assert (first["tokens"], first["finish"]) == (again["tokens"], "context")
    assert printed.err.count("cycles predicted; the context is full") == 2
    assert main(["chat", "reverse"]) == 2


def test_a_pipe_may_come_from_any_editor(talker, monkeypatch, command):
    def piped(data, **options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data), "latin-1", newline="\n"))
        return command("chat", talker, "--on", "float", "--max-tokens", 1, **options)

    turns = piped("\ufeffé\r\nb\rc".encode())["turns"]
    assert [turn["input"] for turn in turns] == ["é", "b", "c"]
    assert "not UTF-8" in piped("é".encode("utf-16"), status=2)["error"]


def test_a_terminal_has_line_editing_and_a_history(talker):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "utgen", "chat", talker, "--on", "float", "--max-tokens", "2", "--json"]
    environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}

    def wait_for(*texts):
        shown = b""
        for text in texts:
            while text not in shown:
                assert select.select([ours], [], [], 120)[0], shown
                shown += os.read(ours, 4096)
            shown = shown.partition(text)[2]

    with subprocess.Popen(
        command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, env=environment
    ) as process:
        try:
            wait_for(b"Ctrl-D leaves", b">")
            for keys in (b"ct\x1b[Da\r", b"\x1b[As\r"):  # with the left arrow, and then the up arrow
                os.write(ours, keys)
                wait_for(b"--max-tokens]", b">")
            os.write(ours, b"\x04")
            printed, _ = process.communicate(timeout=120)
        finally:
            process.kill()
            os.close(ours), os.close(theirs)
    assert [turn["input"] for turn in json.loads(printed)["turns"]] == ["cat", "cats"]
