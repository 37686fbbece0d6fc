"""Runs several models on one general core's Verilog, with one build and no reset between them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from utgen_golden.formats import integer_file
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.flat_image import flat_image
from utgen_tb.core.checking import Checked, check_core
from utgen_tb.dram.model import IMAGE_FILE, Conditions
from utgen_tb.tools.simulator import Simulator

_LEAST_MEMORY = 1 << 24  # So that small models all share one build.
_PATIENCE = 5_000_000  # cycles, for one reply
_IDEAL = Conditions()


@dataclass(frozen=True)
class Guest:
    """A model that has been compiled for the core. Its inputs are sent back to back."""

    name: str
    design: Design
    inputs: Sequence[Sequence[int]]
    settings: Settings = field(default_factory=Settings)


def check_succession(
    files: Mapping[str, bytes | Path],
    top: str,
    guests: Sequence[Guest],
    *,
    before: Sequence[str] = (),
    trace: bool = True,
    memory: Conditions = _IDEAL,
    simulator: Simulator = "verilator",
    optimization: int = 0,
) -> Checked:
    """Other scenarios may come `before`, on the first guest. `cycles` has each guest's last input's."""
    images, jobs = guest_files(guests, trace=trace)
    windows = [guest.design.window for guest in guests if guest.design.window]
    return check_core(
        {**files, **images, IMAGE_FILE: images["guest_0.bin"]},
        top,
        guests[0].design,
        guests[0].inputs,
        scenarios=[*before, "succession"],
        trace=trace,
        memory=memory,
        memory_bytes=max(_LEAST_MEMORY, *(window.bytes for window in windows)),
        simulator=simulator,
        optimization=optimization,
        random_state=True,
        extra={"guests": jobs, "patience": _PATIENCE},
    )


def guest_files(
    guests: Sequence[Guest], *, trace: bool = True
) -> tuple[dict[str, bytes], list[dict[str, object]]]:
    """What the "succession" scenario reads, and its job's "guests"."""
    files: dict[str, bytes] = {}
    jobs: list[dict[str, object]] = []
    for number, guest in enumerate(guests):
        design, image, model = guest.design, f"guest_{number}.bin", f"guest_{number}.safetensors"
        files |= {image: flat_image(design).tobytes(), model: integer_file.to_bytes(design.model)}
        jobs.append(
            {
                "name": guest.name,
                "image": image,
                "model": model,
                "inputs": guest.inputs,
                "settings": asdict(guest.settings),
                "tensors": design.tensors if trace else None,
                "ring": design.executable.ring,
                "turns": design.turns,
            }
        )
    return files, jobs
