"""`utgen.flow`: from a model to a checked and synthesized core, in one call."""

from dataclasses import dataclass
from pathlib import Path

from utgen.commands.generate import generate
from utgen.commands.lint import Lint, lint
from utgen.commands.verify import Verification, verify
from utgen.cores.folder import Encoder, Weights
from utgen.cores.subject import Model, ModelLike
from utgen.synthesis.report import Synthesis, require_target, synth
from utgen.synthesis.targets import TargetName
from utgen_hdl.export.files import DEFAULT_NAME
from utgen_support.output import PathLike
from utgen_tb.simulator import Simulator, require_simulator


@dataclass(frozen=True)
class Flow:
    """A core that fails a check is not synthesized."""

    passed: bool
    core: Path
    lint: Lint
    verification: Verification
    synthesis: Synthesis | None


def flow(
    model: ModelLike,
    output: PathLike | None = None,
    *,
    lanes: int | None = None,
    name: str = DEFAULT_NAME,
    encoder: Encoder = "chip",
    weights: Weights = "builtin",
    calibration: PathLike | None = None,
    simulator: Simulator = "verilator",
    seed: int = 0,
    target: TargetName = "ecp5",
) -> Flow:
    """Generate, lint, verify and synthesize. The core goes to `output`, or to MODEL-core in this folder."""
    require_simulator(simulator)
    require_target(target)
    if output is None:
        output = f"{'model' if isinstance(model, Model) else Path(model).resolve().name}-core"
    core = generate(
        model, output, lanes=lanes, name=name, encoder=encoder, weights=weights, calibration=calibration
    )
    linted, verified = lint(core), verify(core, simulator=simulator, seed=seed)
    passed = linted.passed and verified.passed
    return Flow(passed, core, linted, verified, synth(core, target=target) if passed else None)
