"""Cores whose weights are codes."""

import pytest

import utgen
from utgen_golden.passes import shrink
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler import layout


@pytest.mark.parametrize("bits", [4, 5, 6])
@pytest.mark.parametrize("memory", ["chip", "external"])
def test_a_core_of_each_width_passes_verify(bits, memory, tmp_path):
    """A group of 11 tiles ends inside a byte. On this bus, the blocks' scales take the second unpacker."""
    shape = {"width": 24, "heads": 3, "transition": 88, "vocabulary": 20, "max_length": 5, "max_steps": 2}
    model = random_model(bits, encoder=False, **shape)
    core = utgen.generate(model, tmp_path / "core", memory=memory, lanes=32, weight_bits=bits)
    assert any("diverter" in file.name for file in core.glob("rtl/*")) == (memory == "external")
    verified = utgen.verify(core, count=1)
    assert verified.failures == []
    assert abs(verified.cycles_off or 0) <= 0.03


def test_the_rtl_reads_an_embedding_of_sixteen_bits(monkeypatch, tmp_path):
    monkeypatch.setattr(shrink, "LARGE_EMBEDDING", 1)
    monkeypatch.setattr(layout, "_MANY_SCALES", 0)
    model = random_model(1, width=12, heads=3, transition=40, vocabulary=70, max_length=5)
    core = utgen.generate(model, tmp_path / "core", memory="external", numbers="dynamic", weight_bits=4)
    assert "decoder.embedding.ones" in (core / "utgen_core.lst").read_text()
    assert utgen.verify(core, count=1).failures == []
