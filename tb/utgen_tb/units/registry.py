"""Every unit side by side, each with its own ports and clock, so that one build serves all the benches."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from amaranth import ClockDomain, Fragment, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_golden.numbers import Numbers
from utgen_golden.numbers.codes import BLOCK, CODEBOOKS
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.config import Limits, Slots
from utgen_hdl.export.verilog import convert
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry, sum_bits
from utgen_hdl.memory_port import MemoryPort, Window
from utgen_hdl.rtl.compute.exponent_unit import ExponentUnit
from utgen_hdl.rtl.compute.halting_unit import HaltingUnit
from utgen_hdl.rtl.compute.matrix_engine import MatrixEngine
from utgen_hdl.rtl.compute.online_softmax import OnlineSoftmax
from utgen_hdl.rtl.compute.peak_unit import PeakUnit
from utgen_hdl.rtl.compute.row_picker import RowPicker
from utgen_hdl.rtl.compute.sum_store import SumStore
from utgen_hdl.rtl.compute.tables import ActivationTable, Exponential, Inverse, Sigmoid
from utgen_hdl.rtl.compute.vector_stage import VectorStage
from utgen_hdl.rtl.compute.weight_decoder import CodeDecoder
from utgen_hdl.rtl.control.dispatcher import Dispatcher
from utgen_hdl.rtl.control.keeper import Keeper
from utgen_hdl.rtl.control.resolver import Resolver
from utgen_hdl.rtl.dma.checker import Checker
from utgen_hdl.rtl.dma.coalescer import Coalescer
from utgen_hdl.rtl.dma.diverter import Diverter
from utgen_hdl.rtl.dma.fifo_pointers import FifoPointers
from utgen_hdl.rtl.dma.spooler import Spooler
from utgen_hdl.rtl.dma.striper import Striper
from utgen_hdl.rtl.dma.unpacker import Unpacker
from utgen_hdl.rtl.drafting.ledger import Ledger
from utgen_hdl.rtl.drafting.matcher import Matcher
from utgen_hdl.rtl.layouts import elements, result
from utgen_hdl.rtl.memory.activation_store import ActivationStore
from utgen_hdl.rtl.memory.fifo import Fifo
from utgen_hdl.rtl.memory.key_value_buffer import ExternalKeyValueBuffer, OnChipKeyValueBuffer
from utgen_hdl.rtl.sampling.reorder_buffer import ReorderBuffer
from utgen_hdl.rtl.sampling.sifter import HistogramSifter
from utgen_hdl.rtl.slot_context import place_layout
from utgen_tb.tools.job import read_job
from utgen_tb.tools.simulator import Simulation, Simulator, simulate
from utgen_tb.units.own import own_units
from utgen_tb.units.ports import Ports

LONGEST = 172  # terms of a dot product, and elements of a softmax's row
RAM_DEPTH, SUM_BITS = 5, 9
SLOTS, POSITIONS = 3, 6
PICKER_LATENCY = 4
MATCHED_IDS = 15
DRAW_BITS = numbers.draw_bits(50_257)
INVERSE_BITS = {"reciprocal": 31, "inverse_root": 57}
GATE = numbers.GATES["silu"]
EXPANDED_COLUMNS = BLOCK + 2  # so that there are two scales
FIFO_BITS, FIFO_DEPTH, FIFO_HELD = 12, 8, 3
COALESCED_WORDS, LONGEST_RUN = 64, 8
CHECKED_FIFOS, CHECKED_BITS, CHECKER_SEED = 3, 2048, 0x1A3B57C1
BUS_BITS, WORD_BITS, TAG_BITS = 32, (8, 128, 32, 16, 64), 4
MODES, DISPLACEMENT_BITS = 4, 12
STRIPED_WINDOW = Window(MemoryPort(32, burst_beats=64, ports=8), {}, 0, 1 << 16)
BANDS, SPOOLED_POSITIONS = 5, 3
SPOOLED_WINDOW = Window(MemoryPort(32), {Memory.SPILLS: 0x2980}, 0, 1 << 14)

# These are as the design's core has them. The others are sized so that few cycles reach their limits.
_OWN = (
    "instruction_decoder",
    "loops",
    "norm_unit",
    "penalty_unit",
    "receiver",
    "sampler",
    "sequencer",
    "sifter",
    "softmax_argmax_unit",
    "transmitter",
)
_SIZED = (
    "activation_store",
    "checker",
    "coalescer",
    "diverter",
    "exponent_unit",
    "fifo",
    "fifo_pointers",
    "halting_unit",
    "keeper",
    "ledger",
    "matcher",
    "matrix_engine",
    "online_softmax",
    "peak_unit",
    "reorder_buffer",
    "resolver",
    "row_picker",
    "spooler",
    "striper",
    "sum_store",
    "unpacker",
    "vector_stage",
    "weight_decoder",
)

# By bench, the units that it drives.
BENCHES: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in _OWN + _SIZED},
    "dispatcher": ("dispatcher", "lone_dispatcher"),
    "key_value_buffer": ("key_value_buffer", "external_key_value_buffer"),
    "sifter": ("sifter", "histogram_sifter"),
    "tables": ("exponential", "sigmoid", *numbers.GATES, *INVERSE_BITS),
}


def _contexts(geometry: Geometry) -> data.ArrayLayout:
    place = place_layout(POSITIONS, POSITIONS, POSITIONS, geometry.columns)
    return data.ArrayLayout(data.StructLayout({"place": place, "token": range(POSITIONS)}), SLOTS)


def _spooler(design: Design) -> Spooler:
    config = replace(
        design.config,
        window=SPOOLED_WINDOW,
        bands=BANDS,
        encoder=Limits(SPOOLED_POSITIONS, 1),
        slots=Slots(SLOTS, SLOTS),
    )
    return Spooler(config, config.traits)


def build_units(design: Design) -> dict[str, wiring.Component]:
    geometry, formats, own = design.geometry, design.model.formats, own_units(design)
    rows, heads, bits = geometry.rows, design.model.options.heads, formats.activation_bits
    rule, wide_bits = design.model.options.halting, numbers.DYNAMIC.activation_bits
    assert rule is not None
    units: dict[str, wiring.Component] = {
        "activation_store": ActivationStore(
            geometry, bits, RAM_DEPTH, RAM_DEPTH, host_writes=design.host_encoder
        ),
        "online_softmax": OnlineSoftmax(rows, heads, bits, LONGEST),
        "checker": Checker(CHECKED_FIFOS, CHECKED_BITS, CHECKER_SEED),
        "reorder_buffer": ReorderBuffer(SLOTS, POSITIONS, design.id_bits),
        "dispatcher": Dispatcher(Slots(SLOTS, SLOTS), POSITIONS, geometry.columns, 8, has_encoder=False),
        "keeper": Keeper(Slots(SLOTS, SLOTS), POSITIONS, keeps=True, rewinds=True, halts=True),
        "weight_decoder": CodeDecoder(EXPANDED_COLUMNS, 2, list(CODEBOOKS)),
        "exponent_unit": ExponentUnit(rows, heads, wide_bits, RAM_DEPTH),
        "histogram_sifter": HistogramSifter(result(rows, heads, bits), design.model.vocabulary),
        "coalescer": Coalescer(COALESCED_WORDS, LONGEST_RUN),
        "halting_unit": HaltingUnit(
            SLOTS,
            design.max_steps,
            bits,
            remainder_at_cap=rule.remainder_at_cap,
            survival=rule.rule == "survival",
        ),
        "key_value_buffer": OnChipKeyValueBuffer(geometry, bits, RAM_DEPTH, RAM_DEPTH),
        "external_key_value_buffer": ExternalKeyValueBuffer(geometry, bits, RAM_DEPTH, RAM_DEPTH),
        "matrix_engine": MatrixEngine(geometry, formats, LONGEST),
        "ledger": Ledger(SLOTS, rows, range(1 << 8)),
        "matcher": Matcher(MATCHED_IDS, MATCHED_IDS),
        "peak_unit": PeakUnit(rows, heads, wide_bits),
        "fifo": Fifo(FIFO_BITS, FIFO_DEPTH),
        "fifo_pointers": FifoPointers(FIFO_DEPTH, FIFO_HELD),
        "resolver": Resolver(_contexts(geometry), geometry, 2 * MODES, MODES, DISPLACEMENT_BITS),
        "row_picker": RowPicker(geometry, PICKER_LATENCY),
        "spooler": _spooler(design),
        "striper": Striper(STRIPED_WINDOW),
        "sum_store": SumStore(elements(rows, SUM_BITS), RAM_DEPTH),
        "diverter": Diverter(STRIPED_WINDOW.port),
        "unpacker": Unpacker(WORD_BITS, BUS_BITS, LONGEST_RUN, TAG_BITS),
        "vector_stage": VectorStage(
            rows, formats, sum_bits=sum_bits(LONGEST), draw_bits=DRAW_BITS, gate=GATE
        ),
        "exponential": Exponential(formats.narrow_bits, DRAW_BITS),
        "sigmoid": Sigmoid(bits),
        **{name: ActivationTable(gate, formats.narrow_bits) for name, gate in numbers.GATES.items()},
        **{name: Inverse(getattr(numbers, name), size) for name, size in INVERSE_BITS.items()},
    }
    for unit in units.values():  # Amaranth warns of one that is never elaborated, and most are not wanted.
        Fragment.get(unit, platform=None)
    return units | {name: own[name] for name in _OWN} | {"lone_dispatcher": own["dispatcher"]}


@dataclass(frozen=True)
class Case:
    """The design that sizes the units. `shape` has the keywords of `random_model`."""

    shape: dict[str, Any]
    rows: int
    columns: int
    host_encoder: bool = False
    numbers: Numbers = "static"

    def design(self) -> Design:
        model = outline(random_model(**self.shape), self.numbers)
        return compile_for(model, Geometry(self.rows, self.columns), self.host_encoder)


class Units(wiring.Component):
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
            # `wiring.flipped` cannot go through an array of interfaces.
            ours, theirs = unit.signature.flatten(getattr(self, name)), unit.signature.flatten(unit)
            for (_, member, outer), (_, _, inner) in zip(ours, theirs, strict=True):
                source, sink = (outer, inner) if member.flow == In else (inner, outer)
                if isinstance(Value.cast(sink), Signal):
                    m.d.comb += Value.cast(sink).eq(source)
        return m


def registry_files(case: Case, benches: Iterable[str]) -> dict[str, str]:
    """The Verilog of the units that `benches` drive, with no power-up values."""
    units = build_units(case.design())
    wanted = {name: units[name] for bench in benches for name in BENCHES[bench]}
    return convert(Units(wanted), "units", initial_values=False)


def bench_module(bench: str) -> str:
    """It lies in the folder that is named as its unit's is."""
    [file] = Path(__file__).parents[1].glob(f"*/{bench}_bench.py")
    return f"utgen_tb.{file.parent.name}.{file.stem}"


def check_units(
    files: dict[str, str], case: Case, benches: Iterable[str], simulator: Simulator, seed: int = 0
) -> Simulation:
    modules = ",".join(map(bench_module, benches))
    return simulate(
        files, "units", modules, simulator=simulator, job=asdict(case), seed=seed, random_state=True
    )


@cache
def _rebuilt() -> tuple[Design, dict[str, wiring.Component]]:
    """Inside the simulator, the units are wanted for their signatures alone."""
    design = Case(**read_job()).design()
    return design, build_units(design)


async def start(dut: Any, name: str, **held: Any) -> tuple[Ports, Design]:
    """A bench's first step: its unit, just out of reset."""
    design, units = _rebuilt()
    ports = Ports(dut, name, units[name])
    ports.held |= held
    await ports.reset()
    return ports, design
