"""The driver and the core when transfers fail, requests are aborted and weights are wrong."""

import re

import pytest

import utgen

FIRST, SECOND = [2, 0, 1], [1]
BUS_ERROR, BUSY, TIMEOUT, ABORTED, WRONG_WEIGHTS = (f"result {n}" for n in (5, 8, 10, 11, 12))


@pytest.fixture(scope="module")
def system(driven, speller, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cores") / "gamma"
    system = driven(utgen.generate(speller(2, max_steps=1), folder, lanes=4, name="gamma"), FIRST, SECOND)
    assert system.reply(FIRST) != system.reply(SECOND)
    return system


@pytest.mark.parametrize("carrier", ["wires", "queues", "registers"])
def test_any_failed_transfer_gives_an_error_and_the_next_reply_is_right(system, carrier):
    expected = {"probe: result 0", f"first: {BUS_ERROR}", f"second: {system.reply(SECOND)}"}
    assert system.run(carrier, "faults") == expected


def test_an_abort_at_any_cycle_keeps_the_streams_rules_and_leaves_nothing_behind(system):
    expected = {"probe: result 0", "first: whole", "first: ends in the error beat"}
    assert system.run("wires", "aborts") == expected | {f"second: {system.reply(SECOND)}"}


def test_a_request_that_never_arrives_times_out(system):
    assert system.run("queues", "silence") > {f"first: {TIMEOUT}", f"second: {system.reply(SECOND)}"}


def test_the_interrupt_says_when_to_collect(system):
    expected = {f"early: {BUSY}", f"first: {system.reply(FIRST)}", f"after an abort: {ABORTED}"}
    assert system.run("registers", "interrupt") == expected | {"probe: result 0"}


def test_the_probe_finds_images_that_are_missing(system):
    assert system.run("wires", "none", lambda files: {}) == {f"probe: {WRONG_WEIGHTS}"}


DAMAGE = {
    "cut short": lambda words: words[: len(words) * 3 // 4],
    "a word lost": lambda words: words[: len(words) // 2] + words[len(words) // 2 + 1 :] + words[-1:],
    "a digit wrong throughout": lambda words: [word.replace(b"3", b"b") for word in words],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("image", ["weights", "scales", "biases"])
def test_the_probe_finds_a_damaged_image(system, image, damage):
    def change(files):
        words = re.findall(rb".*\n", files[name := f"gamma_{image}.hex"])
        return files | {name: b"".join(DAMAGE[damage](words))}

    assert system.run("wires", "none", change) == {f"probe: {WRONG_WEIGHTS}"}
