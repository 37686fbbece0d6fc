import numpy as np
import pytest
from amaranth import Fragment

from utgen_hdl.compiler.ram_images import image_text
from utgen_hdl.export import rams
from utgen_hdl.rtl.memory.ram import Ram


def test_image_fields_go_from_the_lowest_bits_in_twos_complement():
    widths = [3, 8, 1, 17, 40]
    fields = np.random.default_rng(0).integers(
        [-(1 << w - 1) for w in widths], [1 << w for w in widths], (50, 5)
    )
    lows = np.cumsum([0, *widths[:-1]]).tolist()
    words = [
        sum(v % (1 << w) << low for v, w, low in zip(row, widths, lows, strict=True))
        for row in fields.tolist()
    ]
    assert image_text(fields, widths).decode().split() == [f"{word:018x}" for word in words]


@pytest.mark.parametrize("words", [[1 << 99 | 5, 7], [1 << 63 | 5, 7], [5, 7]])
def test_image_takes_wide_words_exactly(words):
    assert image_text(words, 100).decode().split() == [f"{word:025x}" for word in words]


@pytest.mark.parametrize("value", [-129, 256])
def test_image_refuses_a_value_that_does_not_fit(value):
    with pytest.raises(ValueError, match="do not fit 8 bits"):
        image_text([0, value], 8)


def body(ram):
    Fragment.get(ram, None)
    return rams.body(ram.form, "core")


def test_only_a_ram_with_an_image_has_initial_contents():
    assert "initial" not in body(Ram(8, 4))
    assert '$readmemh("core_weights.hex"' in body(Ram(8, 4, image="weights"))


def test_byte_enables_are_in_one_block_as_vendors_document():
    forms = body(Ram(512, 4, granularity=8)).split("`else")
    assert [(text.count("always"), text.count("if (write_enable[")) for text in forms] == [(1, 64)] * 2
