"""Every unit side by side, each with its own ports and clock, so that one build serves all the benches."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from amaranth import ClockDomain, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_inputs, random_model
from utgen_hdl.compiler.design import Design
from utgen_hdl.control.instruction_decoder import InstructionDecoder
from utgen_hdl.control.loops import Loops
from utgen_hdl.control.receiver import Receiver
from utgen_hdl.control.sequencer import Sequencer
from utgen_hdl.control.transmitter import Transmitter
from utgen_hdl.datapath.attention_engine import AttentionEngine
from utgen_hdl.datapath.halting_unit import HaltingUnit
from utgen_hdl.datapath.matrix_engine import MatrixEngine, sum_bits
from utgen_hdl.datapath.norm_unit import NormUnit
from utgen_hdl.datapath.sampler import Sampler
from utgen_hdl.datapath.softmax_unit import SoftmaxUnit
from utgen_hdl.datapath.tables import Exponential, Inverse, Sigmoid
from utgen_hdl.datapath.vector_stage import VectorStage
from utgen_hdl.export.verilog import convert
from utgen_hdl.geometry import Geometry
from utgen_hdl.memory.activation_store import ActivationStore
from utgen_hdl.memory.key_value_buffer import KeyValueBuffer
from utgen_tb.job import read_job
from utgen_tb.simulator import Simulation, Simulator, simulate
from utgen_tb.units.ports import Ports

LONGEST = 172  # terms of a dot product, and elements of a softmax's row
RAM_DEPTH = 5
SLOTS = 3
INVERSE_BITS = {"reciprocal": 31, "inverse_root": 53}


def remainder_at_cap(design: Design) -> bool:
    rule = design.model.options.halting
    return rule is None or rule.remainder_at_cap


def _table(name: str) -> Callable[[Design], Inverse]:
    return lambda _: Inverse(getattr(numbers, name), INVERSE_BITS[name])


# By bench, the units that it drives.
BENCHES: dict[str, dict[str, Callable[[Design], wiring.Component]]] = {
    "activation_store": {
        "activation_store": lambda design: ActivationStore(
            design.geometry, RAM_DEPTH, RAM_DEPTH, host_writes=design.host_encoder
        )
    },
    "attention_engine": {
        "attention_engine": lambda design: AttentionEngine(
            design.geometry.rows, design.model.options.heads, LONGEST
        )
    },
    "halting_unit": {
        "halting_unit": lambda design: HaltingUnit(
            SLOTS, design.max_steps, remainder_at_cap=remainder_at_cap(design)
        )
    },
    "instruction_decoder": {"instruction_decoder": InstructionDecoder},
    "key_value_buffer": {"key_value_buffer": lambda design: KeyValueBuffer(design.geometry, RAM_DEPTH)},
    "loops": {"loops": Loops},
    "matrix_engine": {"matrix_engine": lambda design: MatrixEngine(design.geometry, LONGEST)},
    "norm_unit": {"norm_unit": lambda design: NormUnit(design.geometry.rows, design.moments)},
    "receiver": {"receiver": Receiver},
    "sampler": {"sampler": lambda _: Sampler()},
    "sequencer": {"sequencer": Sequencer},
    "softmax_unit": {
        "softmax_unit": lambda design: SoftmaxUnit(
            design.geometry.rows, design.model.options.heads, design.model.vocabulary
        )
    },
    "tables": {
        "exponential": lambda _: Exponential(),
        "sigmoid": lambda _: Sigmoid(),
        **{name: _table(name) for name in INVERSE_BITS},
    },
    "transmitter": {
        "transmitter": lambda design: Transmitter(
            design.model.options.decoder.max_length, design.model.options.decoder.end
        )
    },
    "vector_stage": {"vector_stage": lambda design: VectorStage(design.geometry.rows, sum_bits(LONGEST))},
}
_UNITS = {name: build for units in BENCHES.values() for name, build in units.items()}


@dataclass(frozen=True)
class Case:
    """The design that sizes the units. `shape` has the keywords of `random_model`."""

    shape: dict[str, Any]
    rows: int
    columns: int
    host_encoder: bool = False

    def design(self) -> Design:
        model = random_model(**self.shape)
        return Design(
            quantize(model, random_inputs(model, 2)), Geometry(self.rows, self.columns), self.host_encoder
        )


class Rack(wiring.Component):
    def __init__(self, units: dict[str, wiring.Component]) -> None:
        self._units = units
        members = {name: Out(unit.signature) for name, unit in units.items()}
        super().__init__(members | {f"{name}_{pin}": In(1) for name in units for pin in ("clk", "rst")})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, unit in self._units.items():
            m.submodules[name] = slot = Module()
            slot.domains.sync = domain = ClockDomain(local=True)
            slot.submodules.unit = unit
            m.d.comb += [
                domain.clk.eq(getattr(self, f"{name}_clk")),
                domain.rst.eq(getattr(self, f"{name}_rst")),
            ]
            wiring.connect(m, wiring.flipped(getattr(self, name)), unit)
        return m


def rack_files(case: Case, benches: Sequence[str]) -> dict[str, str]:
    """The Verilog of the units that `benches` drive, with no power-up values."""
    design = case.design()
    units = {name: build(design) for bench in benches for name, build in BENCHES[bench].items()}
    return convert(Rack(units), "rack", initial_values=False)


def check_units(
    files: dict[str, str], case: Case, benches: Sequence[str], simulator: Simulator, seed: int = 0
) -> Simulation:
    modules = ",".join(f"utgen_tb.units.{bench}_bench" for bench in benches)
    return simulate(
        files, "rack", modules, simulator=simulator, job=asdict(case), seed=seed, random_state=True
    )


@cache
def _design() -> Design:
    return Case(**read_job()).design()


async def start(dut: Any, name: str, **held: Any) -> tuple[Ports, Design]:
    """A bench's first step: its unit, just out of reset."""
    unit = _UNITS[name](_design())
    unit._MustUse__silence = True  # It is wanted for its signature alone.
    ports = Ports(dut, name, unit)
    ports.held |= held
    await ports.reset()
    return ports, _design()
