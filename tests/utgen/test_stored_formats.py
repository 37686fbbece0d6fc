"""The schemas of a core's files, against the classes that they are converted to and from."""

import json
import tomllib
from typing import get_args

import numpy as np
import pytest
from pydantic import ValidationError

import utgen
from utgen.store import program_file, program_schema
from utgen.store.folder import read_core
from utgen_golden.formats import integer_schema
from utgen_golden.ir.fused import Feed, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Keys, Kind
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.random_model import draw_model, random_model
from utgen_hdl.compiler.image_header import header_values
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.addresses import Counter, Memory, Port
from utgen_hdl.isa.codes import Action, Condition, Watch
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort

NAMES = {
    Feed: integer_schema.Feed,
    Function: integer_schema.Function,
    Keys: integer_schema.Keys,
    Kind: integer_schema.Kind,
    Scalar: integer_schema.Scalar,
    Action: program_schema.Action,
    Condition: program_schema.Condition,
    Counter: program_schema.Counter,
    Memory: program_schema.Memory,
    Port: program_schema.Port,
    Watch: program_schema.Watch,
}


@pytest.mark.parametrize("choice", NAMES)
def test_every_choice_has_a_stored_name(choice):
    assert {integer_schema.stored_name(member) for member in choice} == set(get_args(NAMES[choice]))


@pytest.mark.parametrize(("port", "slots"), [(None, 1), (MemoryPort(32), 2)])
def test_a_program_comes_back_the_same(port, slots):
    model = outline(random_model(layers=3, kernels=(3, 3)), "dynamic")
    design = compile_for(model, Geometry(2, 4), port=port, slots=slots)
    again = program_file.from_bytes(program_file.to_bytes(design), model)
    assert (again.geometry, again.executable) == (design.geometry, design.executable)
    assert [work.note for work in again.executable.work] == [work.note for work in design.executable.work]


@pytest.mark.parametrize("name", ["general2", "general3"])
def test_a_stored_general_core_keeps_its_fingerprint_and_its_header(released, name):
    core = read_core(released / name)
    design = core.design()
    assert f"| 0x{design.config.machine.fingerprint:X} |" in core.read("DATASHEET.md").decode()
    header = list(header_values(design).values())
    assert np.fromfile(core.external_image(), "<u4", len(header) + 1).tolist() == [*header, 0]
    has_sums = any(path.endswith("_sum_store.v") for path in core.manifest.sources)
    assert (Memory.SUMS in design.config.ram_depths) == has_sums
    again = program_file.from_bytes(program_file.to_bytes(design), design.model)
    assert again.executable == design.executable


def test_a_key_that_the_schema_lacks_is_refused():
    model = outline(random_model())
    stored = json.loads(program_file.to_bytes(compile_for(model, Geometry(1, 2))))
    with pytest.raises(ValidationError, match="ports"):
        program_file.from_bytes(json.dumps(stored | {"ports": 2}).encode(), model)


def test_a_written_model_states_few_defaults(tmp_path):
    utgen.save(random_model(), tmp_path / "model")
    keys = tomllib.loads((tmp_path / "model" / "model.toml").read_text())
    block = {"format", "heads", "norm_place", "coordinates", "norm", "norm_epsilon", "embedding_scale"}
    assert keys.keys() == block | {"encoder", "decoder", "halting"}


@pytest.mark.parametrize("seed", range(4))
def test_the_stated_options_are_enough(seed):
    options = draw_model(seed).options
    assert options.parse(options.stated()) == options
