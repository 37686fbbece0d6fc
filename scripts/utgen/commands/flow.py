"""`utgen.flow`: from a model to a checked and synthesized core, in one call."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from utgen.analysis.boards import BoardName
from utgen.choices import CoreChoices, takes_choices
from utgen.commands.generate import generate
from utgen.commands.lint import lint
from utgen.commands.synth import Synthesis, synth
from utgen.commands.verify import verify
from utgen.cores.linting import Lint
from utgen.cores.subject import ModelLike
from utgen.cores.verifying import Verification
from utgen.notebook import Shown
from utgen.quality.agreement import Check
from utgen.store.folder import read_core
from utgen.synthesis.targets import TargetName, require_target
from utgen_golden.formats.model_folder import on_hub
from utgen_golden.reference.model import Model
from utgen_golden.support.output import PathLike
from utgen_tb.tools import toolchain
from utgen_tb.tools.simulator import Simulator, require_simulator


@dataclass(frozen=True)
class Flow(Shown):
    """A core that fails a check has no `synthesis`. `numbers` and the rest are from its `core.json`."""

    passed: bool
    core: Path
    lint: Lint
    verification: Verification
    synthesis: Synthesis | None
    numbers: str
    agreement: float | None
    divergence: float | None
    checked_on: str
    drift: str | None
    cosine: float | None = None


@takes_choices(encoder="chip")
def flow(
    model: ModelLike,
    output: PathLike | None = None,
    *,
    simulator: Simulator = "verilator",
    seed: int = 0,
    target: TargetName = "ecp5",
    board: BoardName | None = None,
    **choices: Unpack[CoreChoices],
) -> Flow:
    """Generate, lint, verify and synthesize. The core goes to `output`, or to MODEL-core in this folder."""
    require_simulator(simulator)
    require_target(target)
    if output is None:
        output = f"{_short_name(model)}-core"
    core = generate(model, output, board=board, **choices)
    # Yosys keeps to one processor, and takes as long as the checks do on another.
    with toolchain.in_background(lambda: synth(core, target=target)) as synthesizing:
        linted = lint(core)
        verified = verify(core, simulator=simulator, seed=seed)
        passed = linted.passed and verified.passed
        synthesis = synthesizing.result() if passed else None
    check = read_core(core).manifest.model_dump(include={"numbers", *Check.__annotations__})
    return Flow(passed, core, linted, verified, synthesis, **check)


def _short_name(model: ModelLike) -> str:
    if isinstance(model, Model):
        return "model"
    return Path(str(model).partition("@")[0]).name if on_hub(model) else Path(model).resolve().name
