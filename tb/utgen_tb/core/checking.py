"""Runs the core's bench on some Verilog, from outside the simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from utgen_golden.formats import integer_file
from utgen_golden.model.options import MAX_LENGTH, MAX_STEPS
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import EVERY_SAMPLER, Settings
from utgen_golden.model.sources import length_of
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.executable import Executable
from utgen_hdl.compiler.flat_image import flat_image
from utgen_hdl.compiler.load_image import load_words
from utgen_hdl.perf.estimate import Workload
from utgen_hdl.perf.meter import Split
from utgen_tb.core import bus_driver
from utgen_tb.core.effort import brief_workload, rough_cycles
from utgen_tb.core.harness import events, harness
from utgen_tb.dram import model as memory_model
from utgen_tb.dram.litedram import Dram
from utgen_tb.dram.model import Conditions
from utgen_tb.tools.simulator import Simulation, simulate

MODEL_FILE = "model.safetensors"
SCENARIOS = ("replies", "stalls", "refusals", "resets", "settings")
CORNERS = ("corners", "endings", "depths", "variances")
# Some of these load weights, which takes a large core a while.
DIRECTED = ("draws", *CORNERS, "phases", "bus", "processor")
TALKS = ("shaping", "conversations", "tokens", "probes")  # for a core that has those
SECOND_TURN = ("second_turn",)  # the least of those, for a core with no encoder
CROWDS = ("crowds", "crowded_aborts")  # for a core with several slots
MEMORY_FAULTS = ("bus_errors", "wrong_images", "aborts", "bases")  # for a core with external memory
DAMAGE = ("damaged_images",)  # for a core whose images have checksums
DRAFTS = ("guesses", "disturbed_guesses")  # for a core that drafts
MISFITS = ("misfits",)  # for a general core
_BENCHES = (
    "core",
    "mishap",
    "slots",
    "memory",
    "sampling",
    "directed",
    "processor",
    "damage",
    "succession",
    "conversation",
    "drafts",
)
_DEFAULTS, _IDEAL = Settings(), Conditions()


@dataclass(frozen=True)
class Checked:
    """`replies` and `cycles` are what came out of the core for each input, as far as the bench got."""

    simulation: Simulation
    replies: list[Reply]
    cycles: list[int]
    tokens_checked: int
    tensors_checked: int
    bins: list[str]  # the functional bins that were hit
    workloads: list[Workload] = field(default_factory=list)  # of `replies`, by the integer model
    queued_cycles: int = 0  # of all the inputs, sent back to back
    split: Split | None = None  # of all the inputs, by the core's own counters


def check_core(
    files: Mapping[str, str | bytes | Path],
    top: str,
    design: Design,
    inputs: Sequence[Sequence[int]],
    *,
    scenarios: Sequence[str] = SCENARIOS,
    settings: Settings = _DEFAULTS,
    builtin: bool = True,
    trace: bool = True,
    seed: int = 0,
    memory: Conditions | Dram | None = _IDEAL,
    memory_bytes: int | None = None,
    extra: Mapping[str, object] | None = None,
    last_bench: str | None = None,
    **options: Any,
) -> Checked:
    """Check the Verilog in `files` against `design`'s integer model. `options` go to `simulate`.

    files: They may include the integer model's file and external memory's image, which are otherwise made.
    settings: Those of the "replies" scenario, which takes every input. The others cut a few inputs short.
    builtin: Otherwise the weights are loaded first.
    trace: Compare every tensor, and not only the replies. A flattened netlist cannot be traced, and a core
        whose program is not known is not.
    memory: The Verilog model of external memory, or LiteDRAM. With None it is cocotbext-axi's RAM.
    memory_bytes: The memory's size, where one build serves several models. The core keeps to each window.
    extra: More for the bench's job.
    last_bench: A module for the simulator to import after the benches.
    """
    model = design.model
    trace = trace and design.executable.is_exact
    length = tokens = MAX_LENGTH
    # A large core that hangs is not waited for all day.
    if {*scenarios} <= {"replies", "queued", "mishaps", *SECOND_TURN}:
        length = max((length_of(model.options, ids) for ids in inputs), default=1)
        tokens = (settings.token_limit or MAX_LENGTH) + (0 if model.encoder else length)
    longest = Workload.uniform(model, length=length, tokens=tokens, steps=MAX_STEPS)
    slowness = 2 if design.window is None else 4 if memory and memory.is_ideal else 20
    verilog = str(files[f"{top}.v"])
    loads = design.window is None and (not builtin or any(name in DIRECTED + DAMAGE for name in scenarios))
    built = design
    if design.window and memory_bytes:
        shared = replace(design.window, image_bytes=0, bytes=memory_bytes)
        built = replace(design, executable=replace(design.executable, window=shared))
    shell = harness(top, verilog, built, trace=trace, loads=loads, own_memory=memory is not None)
    files = {
        **files,
        f"{top}_harness.v": shell,
        **({bus_driver.MODEL_FILE: bus_driver.model_text()} if loads else {}),
    }
    if MODEL_FILE not in files:
        files[MODEL_FILE] = integer_file.to_bytes(model)
    if design.window is not None:
        if memory is not None:
            files[memory_model.MODEL_FILE] = memory.verilog(design.window)
        if memory_model.IMAGE_FILE not in files:
            files[memory_model.IMAGE_FILE] = flat_image(design).tobytes()
    job = {
        "has_irq": design.executable.has_interrupt,
        "has_conversations": design.executable.has_conversations,
        "events": [*events(design)],
        "inputs": inputs,
        "slots": design.slots.count,
        "requests": design.slots.requests,
        "window_bytes": design.window and design.window.bytes,
        "memory_ports": design.window and design.window.port.names,
        "address_bits": design.window and design.window.port.address_bits,
        "memory": memory and asdict(memory),
        "settings": asdict(settings),
        "seed": seed,
        "host_encoder": design.host_encoder,
        "position_beats": design.position_beats,
        "rows": design.geometry.rows,
        "columns": design.geometry.columns,
        "executable": TypeAdapter(Executable).dump_json(design.executable).decode(),
        "ring": design.executable.ring,
        "turns": design.turns,
        "is_general": design.capacity is not None,
        "tensors": design.tensors if trace else None,
        "load": None if builtin or design.window else load_words(design),
        # Twice the longest request, which leaves room for tails and for the bench's own stalls.
        "patience": slowness * design.slots.requests * rough_cycles(design, longest, EVERY_SAMPLER)
        + 20_000
        + 40 * design.request_length * model.width,
        "brief_cycles": rough_cycles(design, brief_workload(design)),
        **(extra or {}),
    }
    benches = [f"utgen_tb.core.{name}_bench" for name in _BENCHES]
    simulation = simulate(
        files,
        f"{top}_harness",
        ",".join([*benches, last_bench] if last_bench else benches),
        job=job,
        tests=rf"\.({'|'.join(scenarios)})$",
        seed=seed,
        **options,
    )
    answer = simulation.answer or {}
    counts = answer.get("tokens_checked", 0), answer.get("tensors_checked", 0)
    if simulation.passed and not (counts[0] and (counts[1] or not trace)):
        simulation.failures.append("Nothing was compared.")
    replies = [Reply(**reply) for reply in answer.get("replies", [])]
    workloads = [Workload(**workload) for workload in answer.get("workloads", [])]
    splits = [Split(**split) for split in answer.get("splits", [])]
    return Checked(
        simulation,
        replies,
        answer.get("cycles", []),
        *counts,
        answer.get("bins", []),
        workloads,
        answer.get("queued_cycles", 0),
        sum(splits, Split()) if splits else None,
    )
