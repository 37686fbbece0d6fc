"""Cores of random shapes and options, each against its integer model and its predicted cycles.

A general core needs no build for each, and so gets through many more.
"""

import random
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.values import Constant
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import CERTAIN, FORMATS
from utgen_golden.passes.followers import find_followers, with_followers
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_model, random_inputs
from utgen_hdl.compiler.capacity import Sizes, capacity_for
from utgen_hdl.compiler.pipeline import arrangements, can_have_slots, compile_for
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import BUS_BITS, MemoryPort
from utgen_hdl.perf.estimate import Workload, replay, replay_queue
from utgen_hdl.perf.memory_timing import CYCLE_TOLERANCE
from utgen_tb.core import SCENARIOS, Checked, check_core
from utgen_tb.core.checking import CROWDS
from utgen_tb.core.succession import Guest, check_succession
from utgen_tb.dram.model import Conditions
from utgen_tb.tools.simulator import Simulator

_LANES = (1, 2, 3, 4, 4, 5, 7, 8, 12, 16, 16, 20, 32, 64)
_SLOTS = (1, 1, 1, 1, 1, 2, 2, 3, 4, 7)
_MOST_STRIPED_BITS, _MOST_STRIPED_BURST = 128, 32  # Tiny models are predicted less well past these.

# Icarus gets through this many cycles in the time that Verilator takes to build.
_ICARUS_CYCLES = 4000

_GENERAL_SIZES = Sizes(context=16, max_width=32, max_instructions=2048)


class GeneralCore(NamedTuple):
    geometry: Geometry
    slots: int
    port: MemoryPort
    guesses: int = 0


PLAIN = GeneralCore(Geometry(2, 4), 2, MemoryPort(64, buffer=6144))  # which holds the smaller models' blocks
DRAFTING = GeneralCore(Geometry(2, 8), 3, MemoryPort(32), guesses=2)


@dataclass(frozen=True)
class Soaked:
    seed: int
    simulator: Simulator
    tokens_checked: int
    tensors_checked: int
    failures: list[str]


def soak(seed: int, model: Model | None = None) -> Soaked:
    """`seed` draws the lanes, the slots, the kind of core, settings, inputs, and any missing model."""
    draw = random.Random(f"soak {seed}")
    model = model or draw_model(seed)
    inputs = random_inputs(model, 3, seed)
    weight_bits = draw.choice([8, 8, 8, 4 + seed % 3])
    integer = quantize(model, inputs, draw.choice(tuple(FORMATS)), weight_bits=weight_bits)
    lanes = draw.choice([count for count in _LANES if weight_bits == 8 or count.bit_count() == 1])
    port, memory = _draw_memory(draw, lanes) if draw.random() < 0.4 else (None, Conditions())
    host_encoder = model.encoder is not None and draw.random() < 0.25
    geometry = draw.choice(arrangements(integer, lanes))
    builtin = draw.random() < 0.75
    settings = draw_settings(draw)
    slots = draw.choice(_SLOTS)
    integer = with_own_followers(integer, model) if seed % 4 else integer
    design = compile_for(integer, geometry, host_encoder, port, slots if can_have_slots(integer) else 1)
    workloads = [Workload.of(reply) for reply in integer.decode(inputs, settings)]
    predicted, scenarios = [replay(design, workload, settings).cycles for workload in workloads], ["replies"]
    if overlap := design.slots.requests > 1:
        predicted.append(replay_queue(design, workloads, settings).cycles)
        scenarios.append("queued")
    simulator: Simulator = "icarus" if sum(predicted) < _ICARUS_CYCLES else "verilator"
    if simulator == "verilator":
        scenarios.append(draw.choice(SCENARIOS + CROWDS * overlap))
    checked = check_core(
        rtl_files(design, weights="builtin" if builtin else "loadable"),
        DEFAULT_NAME,
        design,
        inputs,
        scenarios=scenarios,
        settings=settings,
        builtin=builtin,
        seed=seed,
        simulator=simulator,
        random_state=True,
        memory=memory,
    )
    failures, cycles = checked.simulation.failures, [*checked.cycles, *[checked.queued_cycles] * overlap]
    error = CYCLE_TOLERANCE if port else 0
    is_near = all(
        abs(expected - found) <= error * found for expected, found in zip(predicted, cycles, strict=False)
    )
    if not failures and memory.is_ideal and not is_near:
        failures = [f"The core took {cycles} cycles, and {predicted} were predicted."]
    return Soaked(seed, simulator, checked.tokens_checked, checked.tensors_checked, failures)


def soak_general(seeds: range, core: GeneralCore = PLAIN) -> Checked:
    """A drawn model for each seed, all on one general core. The first also draws the memory's timing."""
    guests = [_draw_guest(seed, core) for seed in seeds]
    latency, stalls = random.Random(f"memory {seeds.start}").choice([(1, 0), (8, 0), (8, 40), (20, 8)])
    memory = Conditions(latency=latency, stalls=stalls)
    return check_succession(rtl_files(guests[0].design), DEFAULT_NAME, guests, memory=memory, optimization=2)


def _draw_guest(seed: int, core: GeneralCore) -> Guest:
    draw, model = random.Random(f"guest {seed}"), draw_model(seed)
    inputs = random_inputs(model, 3, seed)
    integer = quantize(model, inputs, "dynamic", weight_bits=draw.choice([8, 8, 8, 6, 5, 4]))
    capacity = capacity_for(_GENERAL_SIZES, *core)
    design = compile_for(
        with_own_followers(integer, model), core.geometry, False, core.port, core.slots, capacity
    )
    return Guest(f"seed {seed}", design, draw.sample(inputs, 2), draw_settings(draw))


def with_own_followers(integer: IntegerModel, model: Model) -> IntegerModel:
    return with_followers(integer, Constant((integer.vocabulary, 1), cache(lambda: find_followers(model))))


def draw_settings(draw: random.Random) -> Settings:
    return draw.choice(
        [
            Settings(),
            Settings(),
            _sampled(draw.choice([0.5, 1, 3]), draw.getrandbits(32)),
            Settings(draw.randint(0, 9), draw.randint(0, 5), draw.randrange(CERTAIN + 1)),
        ]
    )


def _sampled(temperature: float, seed: int) -> Settings:
    draw = random.Random(seed)
    cuts: dict[str, Any] = {"top_k": draw.randint(1, 9), "top_p": draw.random(), "min_p": draw.random() / 2}
    return Settings.sampling(temperature, seed, **dict(draw.sample([*cuts.items()], draw.randint(0, 3))))


def _draw_memory(draw: random.Random, lanes: int) -> tuple[MemoryPort, Conditions]:
    port = MemoryPort(
        draw.choice(BUS_BITS),
        draw.choice([40, 64]),
        draw.choice([16, 32, 256]),
        lanes << draw.choice([2, 5, 9]),
    )
    if port.bus_bits <= _MOST_STRIPED_BITS and port.burst_beats <= _MOST_STRIPED_BURST:
        port = replace(port, ports=draw.choice([1, 1, 2, 4, 8]))
    unsteady = Conditions(draw.choice([4096, (1 << 32) - 4096]), draw.choice([1, 20]), draw.choice([8, 100]))
    return port, draw.choice([Conditions(), unsteady])
