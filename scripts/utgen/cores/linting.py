"""Static checks of a core's Verilog by three tools, any warning from which is a failure."""

from dataclasses import dataclass

from utgen.store.folder import Core
from utgen_golden.support.progress import stage
from utgen_tb.tools import toolchain


@dataclass(frozen=True)
class Lint:
    """`messages` holds what each tool had to say, which is nothing for a clean core."""

    passed: bool
    messages: dict[str, str]


def lint_core(core: Core) -> Lint:
    top = core.manifest.top
    files = core.rtl()
    sources = [name for name in files if name.endswith(".v")]
    script = (
        f"read_verilog -defer {' '.join(sources)}; hierarchy -check -top {top}; proc; flatten; check -assert"
    )
    commands = {
        "verilator": ["--lint-only", "-Wall", "--top-module", top, "--quiet", "waivers.vlt", *sources],
        "iverilog": ["-g2005", "-Wall", "-tnull", "-s", top, *sources],
        "yosys": ["-q", "-p", script],
    }
    messages = {}
    with toolchain.scratch(files | {"waivers.vlt": core.read(core.manifest.waivers)}) as folder:
        for name, arguments in commands.items():
            tool = toolchain.find(name)
            with stage(f"Linting with {name}"):
                process = toolchain.run([tool.path, *arguments], folder)
            silent_failure = f"stopped with status {process.returncode}" if process.returncode else ""
            messages[name] = process.stdout.strip() or silent_failure
    return Lint(not any(messages.values()), messages)
