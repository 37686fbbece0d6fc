from pathlib import Path

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.support.progress import listening
from utgen_hdl.compiler.ram_images import image_text
from utgen_hdl.export.verilog import convert
from utgen_hdl.rtl.memory.ram import Ram
from utgen_tb.tools.simulator import SIMULATORS, simulate

BENCH = Path(__file__).with_name("toy_bench.py")
WORDS = np.array([[1, 2, 3], [-1, 0, 0], [0, 0, -128], [127, 127, 127], [0, 0, 0]])

both_simulators = pytest.mark.parametrize("simulator", SIMULATORS)


class Timer(wiring.Component):
    def __init__(self):
        super().__init__({"mode": In(2), "idle": Out(1), "count": Out(8)})

    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.count.eq(self.count + 1)
        with m.If(self.mode == 0):
            m.d.comb += self.idle.eq(1)
        return m


class Toy(wiring.Component):
    def __init__(self):
        write = wiring.Signature({"enable": Out(3), "data": Out(24)})
        super().__init__(
            {"address": In(3), "write": In(write), "read_data": Out(24), "idle": Out(1), "kept": Out(32)}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.timer = timer = Timer()
        m.submodules.store = ram = Ram(24, len(WORDS), granularity=8, image="table")
        never_reset = Signal(32, reset_less=True)
        with m.If(self.write.enable.all()):
            m.d.sync += never_reset.eq(timer.count)
        m.d.comb += [
            ram.read_address.eq(self.address),
            ram.write_address.eq(self.address),
            ram.write_enable.eq(self.write.enable),
            ram.write_data.eq(self.write.data),
            self.read_data.eq(ram.read_data),
            self.idle.eq(timer.idle),
            self.kept.eq(never_reset),
        ]
        return m


@pytest.fixture(scope="module")
def files():
    return convert(Toy(), "toy", initial_values=False) | {"toy_table.hex": image_text(WORDS, 8)}


def run(files, test, **options):
    return simulate(files, "toy", BENCH, tests=test, **options)


class Stages(list):
    begin = list.append

    def end(self, stage):
        pass


@both_simulators
def test_ram_starts_from_its_image_and_writes_by_granule(files, simulator):
    job = {"depth": 5, "writes": [[0, 0b010, 0xAABBCC], [4, 0b101, 0x112233]]}
    with listening(stages := Stages()):
        before, after = run(files, "reads_and_writes", simulator=simulator, job=job).check()
    assert before == [0x030201, 0x0000FF, 0x800000, 0x7F7F7F, 0]
    assert after == [0x03BB01, 0x0000FF, 0x800000, 0x7F7F7F, 0x110033]
    assert (stages[-1].done, stages[-1].total) == (1, 2)


@pytest.mark.parametrize(
    "options",
    [{"simulator": "verilator"}, {"simulator": "icarus"}, {"simulator": "icarus", "system_verilog": True}],
)
def test_still_inputs_leave_no_x(files, options):
    assert run(files, "sees_idle", **options).check() == "1"


@both_simulators
def test_a_failed_test_fails_with_its_message(files, simulator):
    simulation = run(files, "fails", simulator=simulator)
    assert simulation.tests == 1
    with pytest.raises(AssertionError, match="fails: the toy is idle"):
        simulation.check()


def test_a_run_of_no_tests_fails(files):
    assert "No test ran" in run(files, "nothing_has_this_name", simulator="icarus").failures[0]


@both_simulators
def test_a_compile_error_fails_and_names_the_file(files, simulator):
    damaged = files | {"toy_timer.v": files["toy_timer.v"].replace("assign", "asign", 1)}
    assert "toy_timer.v" in run(damaged, "sees_idle", simulator=simulator).failures[0]


def test_a_build_is_reused_until_a_source_changes(files):
    assert run(files, "sees_idle").check() == "1"
    with listening(stages := Stages()):
        run(files | {"toy_table.hex": image_text(-WORDS, 8)}, "sees_idle").check()
    assert [stage.description for stage in stages] == ["Simulating under Verilator"]
    never_idle = files | {"toy_timer.v": files["toy_timer.v"].replace("idle = 1'h1", "idle = 1'h0")}
    assert run(never_idle, "sees_idle").check() == "0"


def test_random_state_follows_the_seed(files):
    first, again, other = (run(files, "sees_power_up", random_state=True, seed=s).check() for s in (1, 1, 2))
    assert first == again != other
    assert run(files, "sees_power_up", simulator="icarus").check() == "X" * 32


@both_simulators
def test_a_run_leaves_waves(files, simulator, tmp_path):
    run(files, "sees_idle", simulator=simulator, waves=tmp_path / "toy.vcd").check()
    assert " count " in (tmp_path / "toy.vcd").read_text()
