"""A core to gather evidence on, with the models and the tests that it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from utgen_golden.model.options import MAX_LENGTH, MAX_STEPS
from utgen_golden.model.settings import EVERY_SAMPLER, Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import Workload, estimate
from utgen_tb.core import SCENARIOS, Checked, check_core
from utgen_tb.core.checking import CORNERS, CROWDS, DAMAGE, DRAFTS, MEMORY_FAULTS, MISFITS, TALKS
from utgen_tb.core.effort import rough_cycles
from utgen_tb.core.succession import Guest, guest_files
from utgen_tb.dram.model import Conditions

THOROUGH_INPUTS = 40  # enough to reach most entries of the tables, which are most of a small core's lines

_SLOWNESS = 4  # of the unsteady memory, with room to spare. Many mutants hang, and each is waited for.
_STALLS = 20_000  # cycles


@dataclass(frozen=True)
class Suite:
    """The `scenarios` for one model. "replies" has the `settings`, and "succession" the `guests`."""

    design: Design
    inputs: Sequence[Sequence[int]]
    scenarios: Sequence[str]
    settings: Settings = field(default_factory=Settings)
    guests: Sequence[Guest] = ()
    name: str = ""

    @classmethod
    def of(cls, design: Design, inputs: Sequence[Sequence[int]]) -> Self:
        """Every test that applies. Those come first that find the most for their time."""
        config = design.config
        groups = (
            (("punctuality",), design.executable.is_exact),
            (("shaping",), config.has_conversations),
            (("guesses",), config.guesses),
            (DAMAGE, True),
            (CROWDS, design.slots.several),
            (SCENARIOS, True),
            (("timings", *MEMORY_FAULTS), design.window),
            (TALKS, config.has_conversations),
            (("waits",), design.window and config.has_conversations),
            (MISFITS, design.capacity),
            (DRAFTS, config.guesses),
            (("processor", "bus", *CORNERS, "draws", "phases"), True),
            (("cuts",), config.has_conversations),
        )
        return cls(design, inputs, [*{name: None for names, applies in groups if applies for name in names}])

    @cached_property
    def job(self) -> dict[str, object]:
        design = self.design
        longest = Workload.uniform(design.model, length=MAX_LENGTH, tokens=MAX_LENGTH, steps=MAX_STEPS)
        beats = design.config.request_beats(design.request_length)
        cycles = design.slots.requests * rough_cycles(design, longest, EVERY_SAMPLER)
        [reply] = design.model.decode(self.inputs[:1])
        return {
            "patience": (_SLOWNESS if design.window else 2) * cycles + _STALLS + 40 * beats,
            "predicted_cycles": estimate(design, reply).cycles,
        }


@dataclass(frozen=True)
class Fixture:
    """`files` holds the Verilog and its images. Only a general core has more than one of the `suites`."""

    files: Mapping[str, str | bytes]
    top: str
    builtin: bool
    suites: Sequence[Suite]

    @property
    def sources(self) -> list[str]:
        return [name for name in self.files if name.endswith(".v")]

    @cached_property
    def contents(self) -> dict[str, bytes]:
        return {name: text.encode() if isinstance(text, str) else text for name, text in self.files.items()}

    def check(self, suite: Suite, extra: Mapping[str, object] | None = None, **options: Any) -> Checked:
        """Run the suite's tests, unless `options`, which go to `check_core`, choose others."""
        design = suite.design
        files, guests = guest_files(suite.guests)
        usual: dict[str, Any] = {"scenarios": suite.scenarios, "random_state": True}
        if design.window:
            usual["memory"] = Conditions.unsteady(design.window)
        if len(self.suites) > 1 and (whole := design.config.machine.window):  # One build serves them all.
            usual["memory_bytes"] = whole.bytes
        return check_core(
            {**self.files, **files},
            self.top,
            design,
            suite.inputs,
            settings=suite.settings,
            builtin=self.builtin,
            extra={**suite.job, "guests": guests, **(extra or {})},
            **usual | options,
        )
