"""The proofs hold of the real units, and fail once a unit is broken."""

import inspect
import sys
from functools import cache

import pytest

from utgen_golden import numbers
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.design import Design
from utgen_hdl.geometry import Geometry
from utgen_support.errors import InputError
from utgen_tb.formal import proofs
from utgen_tb.formal.cache import CacheAddresses, CacheContents
from utgen_tb.formal.halting import HaltingWeights, StepLimit
from utgen_tb.formal.handshakes import AxiLite, Streams
from utgen_tb.formal.selection import Argmax
from utgen_tb.signoff.table_bounds import check_tables

# For each proof: the unit, a piece of its source, what that becomes, and the rule that this breaks.
FAULTS = {
    Streams: ("Transmitter", "with m.If(taken):", "with m.If(self.reply.valid):", "reply_stands"),
    AxiLite: ("AxiLiteSlave", "bus.rvalid & bus.rready", "bus.rvalid", "ar_is_ready|read_response_stands"),
    StepLimit: ("Loops", "place.step + 1 < limit", "place.step + 1 <= limit", "within_the_limit|every_loop"),
    HaltingWeights: ("HaltingUnit", "CERTAIN - total", "CERTAIN + 1 - total", "at_most_one"),
    CacheContents: ("KeyValueBuffer", "write.row == row", "write.row >= row", "byte_is_kept"),
    CacheAddresses: (
        "InstructionDecoder",
        "Loop.STEP: self.place.step",
        "Loop.STEP: self.place.step >> 1",
        "same",
    ),
    Argmax: ("SoftmaxUnit", "logit(high) > logit(low)", "logit(high) >= logit(low)", "greatest_and_lowest"),
}


@cache
def design():
    model = random_model(1, width=6, heads=2, transition=4, vocabulary=5, max_length=3, max_steps=3, end=1)
    return Design(quantize(model, random_inputs(model, 2)), Geometry(2, 4), host_encoder=False)


def test_every_proof_holds_and_none_is_vacuous():
    results = proofs.prove(design())
    assert [each.failure for each in results] == [""] * len(FAULTS)
    assert all(each.passed and each.covers_reached == each.covers > 0 for each in results)
    assert [each.name for each in results if not each.unbounded] == ["K/V addresses"]


@pytest.mark.parametrize("harness", FAULTS)
def test_a_broken_unit_fails_its_proof(harness, monkeypatch):
    name, right, wrong, rules = FAULTS[harness]
    wrapper = sys.modules[harness.__module__]
    module = inspect.getmodule(getattr(wrapper, name))
    source = inspect.getsource(module)
    assert right in source
    broken = dict(vars(module))
    exec(source.replace(right, wrong), broken)
    monkeypatch.setattr(wrapper, name, broken[name])

    proof = proofs.prove_one(harness, design())
    assert not proof.passed
    assert proof.failure.startswith("a counterexample breaks")
    assert any(rule in proof.failure for rule in rules.split("|"))


def test_a_proof_that_assumes_too_much_fails():
    class NoValues(CacheContents):
        def wrap(self, name, unit):
            self.assume(unit.write.valid, ~unit.write.payload.is_value)
            return super().wrap(name, unit)

    proof = proofs.prove_one(NoValues, design())
    assert (proof.passed, proof.covers_reached) == (False, 1)
    assert proof.failure == "vacuous: never reached value_is_read"


def test_missing_tools_are_never_a_pass(monkeypatch, tmp_path):
    monkeypatch.setattr(proofs.sysconfig, "get_path", lambda _: str(tmp_path))
    with pytest.raises(InputError, match="pip install"):
        proofs.prove_one(AxiLite, design())


def test_every_table_is_within_its_bound():
    checks = check_tables()
    assert [each.name for each in checks if each.passed] == [
        "exponential",
        "sigmoid",
        "reciprocal",
        "inverse root",
    ]
    assert all(each.bound / 2 < each.worst_error <= each.bound for each in checks)


def test_one_wrong_entry_fails_a_table(monkeypatch):
    table = numbers.reciprocal.table.copy()
    table[300] += 40
    monkeypatch.setitem(vars(numbers.reciprocal), "table", table)
    assert [each.name for each in check_tables() if not each.passed] == ["reciprocal"]
