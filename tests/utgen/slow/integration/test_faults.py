"""The driver and the core when transfers fail, requests are aborted and weights are wrong."""

import re
from functools import cache
from itertools import product

import pytest

import utgen
from utgen_golden.model.settings import Settings

FIRST, SECOND = [2, 0, 1], [1]
BUS_ERROR, BUSY, TIMEOUT, ABORTED, WRONG_WEIGHTS = (f"result {n}" for n in (5, 8, 10, 11, 12))


@pytest.fixture(scope="module")
def with_slots(driven, speller, tmp_path_factory):
    @cache
    def build(slots):
        folder, model = tmp_path_factory.mktemp("cores") / "gamma", speller(2, max_steps=1)
        system = driven(utgen.generate(model, folder, lanes=4, slots=slots, name="gamma"), FIRST, SECOND)
        assert system.reply(FIRST) != system.reply(SECOND)
        return system

    return build


@pytest.fixture
def system(with_slots, request):
    return with_slots(getattr(request, "param", 1))


one_slot_and_several = pytest.mark.parametrize("system", [1, 3], indirect=True)


@one_slot_and_several
@pytest.mark.parametrize("carrier", ["wires", "queues", "registers"])
def test_any_failed_transfer_gives_an_error_and_the_next_reply_is_right(system, carrier):
    expected = {"probe: result 0", f"first: {BUS_ERROR}", f"second: {system.reply(SECOND)}"}
    assert system.run(carrier, "faults") == expected


@one_slot_and_several
def test_an_abort_at_any_cycle_keeps_the_streams_rules_and_leaves_nothing_behind(system):
    expected = {"probe: result 0", "first: whole", "first: ends in the error beat"}
    assert system.run("wires", "aborts") == expected | {f"second: {system.reply(SECOND)}"}


@pytest.mark.parametrize("carrier", ["wires", "queues"])
def test_a_core_that_is_full_of_others_requests_gives_the_drivers_own_reply(with_slots, carrier):
    system = with_slots(3)
    assert system.run(carrier, "crowd") == {"probe: result 0", f"second: {system.reply(SECOND)}"}


def test_the_testbench_overlaps_requests_where_the_datasheet_says_that_it_may(with_slots, run_testbench):
    alone, several = (with_slots(slots).core for slots in (1, 3))
    assert "PASS: " in run_testbench(several.folder).stdout
    for core in (alone, several):
        overlaps = re.search(rb"send \w+ 0 1\nwrite", core.read("testbench/gamma_vectors.txt"))
        assert bool(overlaps) == (b"### Several at once" in core.read("DATASHEET.md")) == (core is several)


def test_a_k_or_v_that_is_slightly_clipped_is_no_cause_for_alarm(system, monkeypatch):
    model, inputs = system.core.integer_model(), product(range(6), repeat=4)

    def is_slightly_clipped(ids):
        records = []
        [reply] = model.decode([ids], Settings(), records.append)
        return any(record.saturated.any() for record in records) and not reply.saturations

    monkeypatch.setattr(system, "words", (ids := next(filter(is_slightly_clipped, inputs)), SECOND))
    assert system.run("registers", "plain") == {"probe: result 0", f"first: {system.reply(ids)}"}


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
