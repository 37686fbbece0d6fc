"""The proofs hold of the real units, and fail once a unit is broken."""

import inspect
import re
import sys
from functools import cache
from itertools import product
from typing import NamedTuple

import pytest

from utgen_golden import numbers
from utgen_golden.ir.values import Constant
from utgen_golden.passes.followers import with_followers
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.random_model import random_model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.layout import Layout
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.rtl.compute.halting_unit import HaltingUnit
from utgen_hdl.rtl.control.addressing import Addressing
from utgen_hdl.rtl.control.dispatcher import Dispatcher
from utgen_hdl.rtl.control.loops import Loops
from utgen_hdl.rtl.dma.address_generator import AddressGenerator
from utgen_hdl.rtl.dma.master import Master
from utgen_hdl.rtl.drafting.chain import Chain
from utgen_hdl.rtl.host.axi_lite import AxiLiteSlave
from utgen_hdl.rtl.memory.key_value_buffer import OnChipKeyValueBuffer
from utgen_hdl.rtl.sampling.softmax_argmax_unit import SoftmaxArgmaxUnit
from utgen_hdl.rtl.sampling.transmitter import Transmitter
from utgen_tb.formal import proofs
from utgen_tb.formal.cache import CacheContents
from utgen_tb.formal.cache_addresses import CacheAddresses
from utgen_tb.formal.drafts import DraftOrder
from utgen_tb.formal.halting import HaltingWeights, StepLimit
from utgen_tb.formal.handshakes import AxiLite, Streams
from utgen_tb.formal.master import MasterBursts, MasterHandshakes
from utgen_tb.formal.selection import Argmax
from utgen_tb.formal.slots import SlotOrder
from utgen_tb.signoff.table_bounds import check_tables

SHAPE = {"width": 6, "heads": 2, "transition": 4, "vocabulary": 5, "max_length": 3, "max_steps": 3, "end": 1}
SHAPES = {
    "static": SHAPE,
    # Its layers are a loop, and its heads share K and V in pairs.
    "dynamic": SHAPE
    | {"encoder": False, "layers": 4, "heads": 4, "key_value_heads": 2, "head_size": 2, "max_steps": 2}
    | {"halting_rule": "survival", "mix": "last"},
}
SLOT_SHAPES = {
    "riding tails": SHAPE | {"encoder": False, "layers": 2},
    "copied tails": SHAPE | {"encoder": False},
    "rolled layers": SHAPES["dynamic"] | {"halted": "evolve"},
    "prelude and coda": SHAPE | {"encoder": False, "halting": False, "prelude": 1, "coda": 1},
    "host encoder": SHAPE | {"layers": 3, "coda": 1, "max_steps": 1},
}
DRAFT_SHAPES = {
    "guesses": SHAPE | {"encoder": False, "halting": False, "max_steps": 1},
    "guesses and copied tails": SLOT_SHAPES["copied tails"],
    "guesses and riding tails": SLOT_SHAPES["riding tails"],
}
# The longest burst is 256 beats on one, and a whole page on the other.
PORTS = {"narrow": MemoryPort(32, 32, 256), "wide": MemoryPort(1024, 64, 256)}
EXTERNAL_SLOTS = "external slots"
MASTER = (MasterHandshakes, MasterBursts)


class Fault(NamedTuple):
    """In the source of `unit`, `right` becomes `wrong`, which breaks one of the `rules`."""

    harness: type
    unit: type
    right: str
    wrong: str
    rules: str
    kind: str = "static"


FAULTS = {
    "a reply that does not wait": Fault(
        Streams, Transmitter, "with m.If(taken):", "with m.If(self.reply.valid):", "reply_stands"
    ),
    "a response that does not wait": Fault(
        AxiLite, AxiLiteSlave, "bus.rvalid & bus.rready", "bus.rvalid", "ar_is_ready|read_response_stands"
    ),
    "a step too many": Fault(
        StepLimit,
        Loops,
        "place.step + 1 < limit",
        "place.step + 1 <= limit",
        "within_the_limit|every_loop|has_a_step",
    ),
    "a layer for ever": Fault(StepLimit, Loops, "layer + 1", "layer", "every_loop", "dynamic"),
    "a tail that is cut short": Fault(
        SlotOrder,
        Loops,
        "place.step < limit",
        "place.step + 1 < limit",
        "written_before",
        "riding tails",
    ),
    "a request that is forgotten": Fault(
        SlotOrder,
        Dispatcher,
        "ready.eq(ready | awaited)",
        "ready.eq(awaited)",
        "a_token_is_on_its_way",
        "riding tails",
    ),
    "a wrong guess that stays": Fault(
        DraftOrder, Chain, "Mux(releasing, doomed, 0)", "0", "a_wrong_guess_is_squashed", "guesses"
    ),
    "a cursor that stays past a wrong guess": Fault(
        DraftOrder,
        Chain,
        "squashed & ~self._resting_on(squashed)",
        "0",
        "written_before|only_the_newest|has_entered",
        "guesses",
    ),
    "too large a remainder": Fault(
        HaltingWeights, HaltingUnit, "CERTAIN - total", "CERTAIN + 1 - total", "at_most_one"
    ),
    "a K in two rows": Fault(
        CacheContents, OnChipKeyValueBuffer, "write.row == row", "write.row >= row", "byte_is_kept"
    ),
    "two steps in one slot": Fault(
        CacheAddresses, Addressing, "place.step", "place.step >> 1", "finds_the_tile"
    ),
    "two layers in one slot": Fault(
        CacheAddresses, Addressing, "place.layer", "place.layer >> 1", "finds_the_tile", "dynamic"
    ),
    "heads that do not share": Fault(
        CacheAddresses, Addressing, "beat.fresh_cache", "1", "finds_the_tile", "dynamic"
    ),
    "an address generator that has lost its place": Fault(
        CacheAddresses,
        AddressGenerator,
        "at.place, at.token",
        "at.place.shape()(at.place.as_value() >> 1), at.token",
        "finds_the_tile",
        EXTERNAL_SLOTS,
    ),
    "a token for another request": Fault(
        Argmax,
        SoftmaxArgmaxUnit,
        "tokens[request_of(self._slots, tag)]",
        "tokens[0]",
        "greatest_and_lowest",
        EXTERNAL_SLOTS,
    ),
    "the highest id on a tie": Fault(
        Argmax,
        SoftmaxArgmaxUnit,
        "exceeds(logit(high), logit(low))",
        "logit(high) >= logit(low)",
        "greatest_and_lowest",
    ),
    "an address that does not wait": Fault(
        MasterHandshakes, Master, "begins | (valid & ~ready)", "begins", "_stands|is_counted", "narrow"
    ),
    "an early last beat": Fault(
        MasterHandshakes,
        Master,
        "wlast.eq(more == 0)",
        "wlast.eq(more <= 1)",
        "is_marked|are_counted",
        "narrow",
    ),
    "a burst after a halt": Fault(
        MasterHandshakes,
        Master,
        "~waiting & ~self._halted",
        "~waiting",
        "begins_nothing|in_the_end",
        "narrow",
    ),
    "quiet too soon": Fault(
        MasterHandshakes, Master, "~reading & ~writing", "~reading", "quiet_when_nothing_is_owed", "narrow"
    ),
    "a burst across 4 KB": Fault(
        MasterBursts, Master, "inside & within_block", "inside", "keeps_to_a_page|ends_inside", "wide"
    ),
    "a write to the image": Fault(
        MasterBursts, Master, "window.image_bytes", "0", "aw_begins_inside", "narrow"
    ),
    "a window that wraps": Fault(
        MasterBursts, Master, " & ~page[len(base_page) :].any()", "", "begins_inside", "narrow"
    ),
}


@cache
def design(kind="static"):
    if kind in SLOT_SHAPES:
        model = outline(random_model(1, **SLOT_SHAPES[kind]), "static")
        return compile_for(model, Geometry(2, 4), host_encoder=kind == "host encoder", slots=2)
    if kind in DRAFT_SHAPES:
        model = with_followers(outline(random_model(1, **DRAFT_SHAPES[kind])), Constant((5, 1), list))
        return compile_for(model, Geometry(2, 4), port=PORTS["narrow"], slots=2)
    if kind == EXTERNAL_SLOTS:
        model = outline(random_model(1, **SLOT_SHAPES["rolled layers"]), "dynamic")
        return compile_for(model, Geometry(2, 4), port=PORTS["narrow"], slots=2)
    if kind in PORTS:
        model = outline(random_model(1, **SHAPE | {"vocabulary": 900}), "static")
        return compile_for(model, Geometry(2, 4), port=PORTS[kind])
    return compile_for(outline(random_model(1, **SHAPES[kind]), kind), Geometry(2, 4))


@pytest.mark.parametrize("numbers", SHAPES)
def test_every_proof_holds_and_none_is_vacuous(numbers):
    results = proofs.prove(design(numbers))
    on_chip = {fault.harness for fault in FAULTS.values()} - {*MASTER, SlotOrder, DraftOrder}
    assert [each.failure for each in results] == [""] * len(on_chip)
    assert all(each.passed and each.covers_reached == each.covers > 0 for each in results)
    assert [each.name for each in results if not each.unbounded] == ["K/V addresses"]


@pytest.mark.parametrize(
    ("harness", "kind"),
    [
        *product([SlotOrder], SLOT_SHAPES),
        *(pytest.param(DraftOrder, kind, marks=pytest.mark.long) for kind in DRAFT_SHAPES),
        *product([CacheAddresses, Argmax], ["copied tails", EXTERNAL_SLOTS]),
    ],
)
def test_the_proofs_for_slots_hold_and_are_not_vacuous(harness, kind):
    assert harness in proofs.HARNESSES and harness.applies(design(kind))
    proof = proofs.prove_one(harness, design(kind))
    assert (proof.failure, proof.covers_reached) == ("", proof.covers)


def test_no_proof_is_of_a_unit_that_the_core_lacks():
    assert not CacheContents.applies(design(EXTERNAL_SLOTS))


@pytest.mark.parametrize("bus", PORTS)
@pytest.mark.parametrize("harness", MASTER)
def test_the_masters_proofs_hold_and_are_not_vacuous(harness, bus):
    assert harness in proofs.HARNESSES and harness.applies(design(bus))
    proof = proofs.prove_one(harness, design(bus))
    assert (proof.failure, proof.unbounded, proof.covers_reached) == ("", True, 7)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_broken_unit_fails_its_proof(fault, monkeypatch):
    module, name = inspect.getmodule(fault.unit), fault.unit.__name__
    source, broken = inspect.getsource(module), dict(vars(module))
    assert fault.right in source
    exec(source.replace(fault.right, fault.wrong), broken)
    for user in [each for path, each in sys.modules.items() if path.startswith("utgen")]:
        if vars(user).get(name) is fault.unit:
            monkeypatch.setattr(user, name, broken[name])

    proof = proofs.prove_one(fault.harness, design(fault.kind))
    assert not proof.passed
    assert proof.failure.startswith("a counterexample breaks")
    assert re.search(fault.rules, proof.failure)


def test_a_layout_whose_tensors_overlap_fails_its_proof(monkeypatch):
    copies = Layout._copies
    monkeypatch.setattr(
        Layout,
        "_copies",
        lambda self, memory, value, size: copies(self, memory, value, size - (memory is Memory.CACHE)),
    )
    proof = proofs.prove_one(CacheAddresses, design.__wrapped__())
    assert proof.failure == "a counterexample breaks same_element_same_byte"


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
        *numbers.GATES,
        "reciprocal",
        "inverse root",
    ]
    assert all(each.bound / 2 < each.worst_error <= each.bound for each in checks)


def test_one_wrong_entry_fails_a_table(monkeypatch):
    table = numbers.reciprocal.table.copy()
    table[300] += 40
    monkeypatch.setitem(vars(numbers.reciprocal), "table", table)
    assert [each.name for each in check_tables() if not each.passed] == ["reciprocal"]
