"""The checksum's logic against its NumPy twin."""

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.sim import Simulator

from utgen_hdl.isa import checksum


@pytest.mark.parametrize("lanes", [3, 4, 16, 128, 1024])
def test_a_tile_of_any_width_is_folded_as_the_image_was(lanes):
    tiles = np.random.default_rng(lanes).integers(0, 256, (4, lanes), np.uint8)
    m, word, folded, found = Module(), Signal(8 * lanes), Signal(checksum.BITS), []
    m.d.comb += folded.eq(checksum.fold(m, word))

    async def bench(context):
        for tile in tiles:
            context.set(word, int.from_bytes(tile, "little"))
            found.append(context.get(folded))

    simulator = Simulator(m)
    simulator.add_testbench(bench)
    simulator.run()
    assert found == checksum.fold_words(tiles).tolist()
