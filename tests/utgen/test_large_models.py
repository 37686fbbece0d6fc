"""A model whose integers and image lie in files. Small ones are made to count as large."""

import mmap

import numpy as np
import psutil
import pytest

import utgen
from utgen.cores import quantizing
from utgen.cores.subject import Subject
from utgen.integration.image import image_contents
from utgen_golden.formats import integer_file
from utgen_golden.support import large
from utgen_hdl.compiler import flat_image


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", None), mmap.mmap)


@pytest.mark.parametrize(("family", "bits"), [("llama", 4), ("gpt2", 8)])
def test_its_numbers_are_those_of_a_model_in_memory(checkpoint, tmp_path, monkeypatch, family, bits):
    folder = checkpoint(family)

    def built():
        design = Subject.to_measure(folder, weight_bits=bits, lanes=16).design()
        *_, last = (operation.weight() for operation in design.model.program if operation.weight)
        image = image_contents(design)
        return (is_mapped(last), is_mapped(image)), (integer_file.to_bytes(design.model), bytes(image))

    places, wanted = built()
    assert places == (False, False)
    for name, value in {
        "LARGE_BYTES": 2000,
        "RESIDENT_BYTES": 0,
        "_SLIGHT_BYTES": 0,
        "PIECE_BYTES": 999,
    }.items():
        monkeypatch.setattr(large, name, value)
    monkeypatch.setattr(flat_image, "_WORDS_AT_ONCE", 20)
    monkeypatch.setattr(quantizing, "KEPT_PARAMETERS", range(10**6))
    monkeypatch.setenv("UTGEN_CACHE", str(tmp_path))
    assert built() == ((True, True), wanted)
    assert built() == ((True, True), wanted)  # from the cache


@pytest.mark.parametrize(("resident", "grows"), [(0, False), (1 << 60, True)])
def test_what_has_been_used_does_not_stay_resident(monkeypatch, resident, grows):
    monkeypatch.setattr(large, "LARGE_BYTES", 1 << 23)
    monkeypatch.setattr(large, "RESIDENT_BYTES", resident)
    store, block = large.Store(), np.arange(1 << 19)
    before = psutil.Process().memory_info().rss
    kept = [store.keep(block) for _ in range(16)]
    assert (psutil.Process().memory_info().rss - before > 8 * block.nbytes) == grows
    assert all(np.array_equal(array, block) for array in kept)


def test_a_folder_without_room_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(utgen.InputError, match=f"in {tmp_path}: only .* are free. Set TMPDIR"):
        large.zeros(1 << 60)
