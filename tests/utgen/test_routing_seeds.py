"""What is done about a placement that does not route. A script of its log stands in for nextpnr."""

import json
from collections import Counter
from itertools import chain, count, repeat
from types import SimpleNamespace

import pytest

import utgen
from utgen.cli import main
from utgen.synthesis import routing
from utgen.synthesis.targets import DEFAULT_SEED
from utgen_golden.support.errors import InputError

NETLIST = SimpleNamespace(write=lambda path: None, design_names=dict)
REPORT = {
    "fmax": {"clk": {"achieved": 91.3}},
    "critical_paths": [{"from": "posedge clk", "to": "posedge clk", "path": []}],
}


def rounds(*contested):
    return (
        f"Info:     iter=1 wires=483732 overused={wires} overuse=0 archfail=NA" for wires in chain(*contested)
    )


def routes():
    return rounds([35356, 6290, 1153], range(900, 0, -10), repeat(1, 200), [0])


def stuck():
    return rounds([35356, 6290, 1153], count(553))


@pytest.fixture
def nextpnr(monkeypatch):
    """`logs` gives each seed's log, and `lines` counts how much of each was read."""
    fake = SimpleNamespace(logs=[], lines=Counter())

    def check(command, folder, follow, name):
        seed = int(command[command.index("--seed") + 1]) - 1
        for line in fake.logs[seed]:
            fake.lines[seed] += 1
            follow(line)
        (folder / "timing.json").write_text(json.dumps(REPORT))

    monkeypatch.setattr(routing.toolchain, "check", check)
    monkeypatch.setattr(routing, "yowasp", lambda program: [program])
    return fake


def test_the_default_seed_soon_gives_way_to_the_first_that_routes(nextpnr, tmp_path):
    creeping, nearly = rounds([35356], range(2000, 0, -1)), rounds([35356], repeat(3))
    nextpnr.logs = [stuck(), creeping, nearly, ["ERROR: Failed to route arc 0 of net 'x'."], routes()]
    timing = routing.place_and_route(NETLIST, tmp_path, [], DEFAULT_SEED)
    assert (timing.seed, timing.fmax_mhz) == (4, 91.3)
    assert nextpnr.lines == {0: 19, 1: 17, 2: 502, 3: 1, 4: 294}


@pytest.mark.parametrize("seed", [0, 1])
def test_a_seed_that_is_given_is_kept_to(nextpnr, tmp_path, seed):
    nextpnr.logs = [stuck(), stuck(), routes()]
    with pytest.raises(InputError, match=rf"Seed {seed} .* no lower than 553 .* Another --seed"):
        routing.place_and_route(NETLIST, tmp_path, [], seed)
    assert list(nextpnr.lines) == [seed]


def test_a_core_that_no_seed_routes_is_given_up(nextpnr, tmp_path):
    nextpnr.logs = [stuck() for _ in range(5)]
    with pytest.raises(InputError, match=r"Seeds 0 to 4 .* fewer --lanes"):
        routing.place_and_route(NETLIST, tmp_path, [], DEFAULT_SEED)


@pytest.mark.parametrize("command", ["synth", "board"])
def test_the_command_line_tells_a_seed_of_0_from_none(command, monkeypatch):
    seeds = []

    def refuse(*_, seed, **__):
        seeds.append(seed)
        raise InputError("enough")

    monkeypatch.setattr(utgen, command, refuse)
    for flags in ([], ["--seed", "0"]):
        assert main([command, "core", "-o", "folder", *flags]) == 2
    assert [(seed, seed is DEFAULT_SEED) for seed in seeds] == [(0, True), (0, False)]


@pytest.mark.parametrize(("contested", "runs"), [(0, [True]), (40, [True, False])])
def test_a_goal_is_given_up_if_retries_keep_wires_contested(nextpnr, tmp_path, monkeypatch, contested, runs):
    def check(command, folder, follow, name):
        retried.append("--tmg-ripup" in command)
        for _ in range(200 * retried[-1]):
            follow(f"Info:     iter=1 wires=483732 overused={contested} overuse=0 tmgfail=100 archfail=NA")
        (folder / "timing.json").write_text(json.dumps(REPORT))

    retried = []
    monkeypatch.setattr(routing.toolchain, "check", check)
    routing.place_and_route(NETLIST, tmp_path, [], 0)
    assert retried == runs
