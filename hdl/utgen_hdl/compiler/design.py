"""Everything that is decided about a core before any Verilog is written."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from utgen_golden.integer.model import IntegerModel
from utgen_golden.numbers import ACTIVATION_BITS, WEIGHT_BITS, Moments
from utgen_hdl.compiler.allocation import Allocation
from utgen_hdl.compiler.estimate import Workload, replay
from utgen_hdl.compiler.images import Image, images
from utgen_hdl.compiler.lowering import lower
from utgen_hdl.compiler.program import Program, Work
from utgen_hdl.compiler.schedule import schedule
from utgen_hdl.compiler.timing import Timing
from utgen_hdl.geometry import Geometry
from utgen_support.errors import InputError

MOST_LANES = 4096
MOST_MEMORY_BITS = 1 << 31
WORTHWHILE = 0.97  # More rows mean a wider vector stage, so they must save at least 3% of the cycles.


class Memory(NamedTuple):
    name: str
    purpose: str
    width: int
    depth: int
    copies: int = 1

    @property
    def bits(self) -> int:
        return self.width * self.depth * self.copies


@dataclass(frozen=True, eq=False)
class Design:
    model: IntegerModel
    geometry: Geometry
    host_encoder: bool

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.geometry)

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.model.width, self.model.options.norm == "layer")

    @cached_property
    def program(self) -> Program:
        program = lower(self.model, self.geometry, host_encoder=self.host_encoder)
        schedule(program, self.timing, centred=self.moments.centred)
        return program

    @cached_property
    def allocation(self) -> Allocation:
        return Allocation(self.model, self.program, self.geometry)

    @cached_property
    def images(self) -> list[Image]:
        return images(self.allocation)

    @cached_property
    def memories(self) -> list[Memory]:
        """The engine's memories that grow with the model's width."""
        depths, geometry = self.allocation.depths, self.geometry
        tile, group = geometry.lanes * WEIGHT_BITS, geometry.rows * ACTIVATION_BITS
        return [
            Memory("weights", "weights", tile, depths["weights"]),
            Memory("scales", "scales and biases", group, depths["scales"]),
            Memory("biases", "scales and biases", group, depths["biases"]),
            Memory("cache", "K/V buffer", tile, depths["cache"]),
            Memory("operands", "activations", geometry.columns * ACTIVATION_BITS, depths["operands"]),
            Memory("vectors", "activations", group, depths["vectors"], copies=2),
        ]

    @property
    def tensors(self) -> list[str]:
        """The name of what each instruction makes, by which a trace of the core can be read."""
        return [each.operation.name if isinstance(each, Work) else "" for each in self.program.instructions]

    @property
    def multipliers(self) -> int:
        """The lanes, three for each row of the vector stage and the norm unit, and those for a mean."""
        width = self.model.width
        mean = (1 if width & width - 1 == 0 else 2) if self.moments.centred else 0
        return self.geometry.lanes + 3 * self.geometry.rows + mean

    @property
    def request_length(self) -> int:
        """The most positions that a request may bring."""
        return (self.model.options.encoder or self.model.options.decoder).max_length

    @property
    def max_length(self) -> int:
        return max(self.request_length, self.model.options.decoder.max_length)

    @property
    def max_steps(self) -> int:
        return max(self.model.options.of(stack.name).max_steps for stack in self.model.stacks)


def compile_model(model: IntegerModel, lanes: int | None = None, encoder: str = "chip") -> Design:
    """Arrange `lanes` multipliers in the way that suits the model best."""
    if encoder not in ("chip", "host"):
        raise InputError(f"encoder is {encoder!r}; give 'chip' or 'host'")
    if encoder == "host" and model.encoder is None:
        raise InputError("the model has no encoder for a host to run; leave out --encoder host")
    lanes = default_lanes(model) if lanes is None else lanes
    if lanes not in range(1, MOST_LANES + 1):
        raise InputError(f"lanes is {lanes}; give 1 to {MOST_LANES}")

    typical = Workload.uniform(model, length=8, tokens=8, steps=3)
    best, *others = (Design(model, geometry, encoder == "host") for geometry in Geometry.choices(int(lanes)))
    for design in others:
        if replay(design, typical).cycles < WORTHWHILE * replay(best, typical).cycles:
            best = design
    for memory in best.memories:
        if memory.width * memory.depth > MOST_MEMORY_BITS:
            raise InputError(
                f"the {memory.name} memory would hold {memory.width * memory.depth >> 23} MiB, and the "
                f"limit is {MOST_MEMORY_BITS >> 23} MiB; lower max_length, max_steps, the width or the lanes"
            )
    return best


def default_lanes(model: IntegerModel) -> int:
    """About one for each element of the width, which keeps most of them busy, and no more than 64."""
    return 64 if model.width >= 64 else 32 if model.width >= 32 else 16 if model.width >= 8 else 4
