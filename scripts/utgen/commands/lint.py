"""Static checks of a core's Verilog by three tools, any warning from which is a failure."""

from dataclasses import dataclass

from utgen.cores.folder import read_core
from utgen_support import toolchain
from utgen_support.output import PathLike
from utgen_support.progress import stage

# Each comes from how Amaranth writes Verilog, and not from the design: the rule, its messages, the reason.
_WAIVERS = [
    ("PROCASSINIT", ["*"], "A register's power-up value is given in its declaration."),
    (
        "UNUSEDSIGNAL",
        ["*"],
        "Every name for a net is kept, for waveforms, and results are cut to size later.",
    ),
    ("CASEINCOMPLETE", ["*"], "A default is assigned before each `case`, so no latch can form."),
    ("WIDTHEXPAND", ["Operator * expects *"], "Leading zeros and copies of the sign are left to Verilog."),
    ("WIDTHTRUNC", ["Logical operator LOGNOT expects 1 bit*"], "A comparison with zero is written as `!`."),
    ("WIDTHTRUNC", ["*Assign RHS's SHIFTR generates*"], "A part chosen by a signal is written as a shift."),
]


@dataclass(frozen=True)
class Lint:
    """`messages` holds what each tool had to say, which is nothing for a clean core."""

    passed: bool
    messages: dict[str, str]


def lint(core: PathLike) -> Lint:
    """Check a core with `verilator -Wall`, `iverilog -g2005 -Wall` and Yosys's `check -assert`."""
    opened = read_core(core)
    top, files = opened.manifest.top, opened.rtl()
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
    with toolchain.scratch(files | {"waivers.vlt": opened.read(opened.manifest.waivers)}) as folder:
        for name, arguments in commands.items():
            tool = toolchain.find(name)
            with stage(f"Linting with {name}"):
                process = toolchain.run([tool.path, *arguments], folder)
            silent_failure = f"stopped with status {process.returncode}" if process.returncode else ""
            messages[name] = process.stdout.strip() or silent_failure
    return Lint(not any(messages.values()), messages)


def waivers(top: str) -> str:
    """The Verilator configuration that ships with a core. It covers no file but that core's own."""
    lines = ["`verilator_config", "// Give this file to Verilator before the core's sources."]
    for rule, messages, reason in _WAIVERS:
        lines += ["", f"// {reason}"]
        lines += [
            f'lint_off -rule {rule} -file "{file}" -match "{message}"'
            for file in (f"*{top}.v", f"*{top}_*.v")
            for message in messages
        ]
    return "\n".join([*lines, ""])
