"""With an encoder, a pass is several times as long, and its proof takes minutes."""

import pytest

from utgen_golden.ir.values import Constant
from utgen_golden.passes.followers import with_followers
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_tb.formal import proofs
from utgen_tb.formal.drafts import DraftOrder
from utgen_tb.formal.slots import SlotOrder

SHAPE = {"width": 6, "heads": 2, "transition": 4, "vocabulary": 5, "max_length": 3}


@pytest.mark.parametrize(
    ("options", "port"),
    [({"max_steps": 3}, None), ({"layers": 3, "max_steps": 1, "halting": False}, MemoryPort(32, 32, 256))],
    ids=["looped", "layered"],
)
def test_slots_keep_their_order_beside_an_encoder(options, port):
    model = outline(random_model(1, **SHAPE, **options), "static")
    proof = proofs.prove_one(SlotOrder, compile_for(model, Geometry(2, 4), port=port, slots=2))
    assert (proof.failure, proof.covers_reached) == ("", 1)


def test_a_squashed_guess_leaves_the_sources_keys_standing():
    model = outline(random_model(1, **SHAPE, max_steps=1, halting=False), "static")
    drafting = with_followers(model, Constant((5, 1), list))
    design = compile_for(drafting, Geometry(2, 4), port=MemoryPort(32, 32, 256), slots=2)
    proof = proofs.prove_one(DraftOrder, design)
    assert (proof.failure, proof.covers_reached) == ("", 3)
