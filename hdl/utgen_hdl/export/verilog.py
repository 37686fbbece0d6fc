"""From an Amaranth component to Verilog-2005 files that are the same, byte for byte, on every machine."""

import os
import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

from amaranth import Const, Fragment, Instance, Value
from amaranth.back import verilog
from amaranth.hdl._ir import PortDirection
from amaranth.lib import wiring

from utgen_hdl.memory.ram import RAM_INSTANCE, Ram, ram_module

_MODULE = re.compile(r"^module (\w+).*?^endmodule\n", re.MULTILINE | re.DOTALL)
_TRIGGER = re.compile(r"^  reg \\\$auto\$verilog_backend\S+  = 0;$", re.MULTILINE)
_TRIGGER_NAME = re.compile(r"\\\$auto\$verilog_backend\S+ ")
_INITIAL_VALUE = re.compile(r"^(  reg .*?) = \d+'\w+;$", re.MULTILINE)
_INITIAL_ATTRIBUTE = re.compile(r"^  \(\* init = .*\n", re.MULTILINE)


def convert(component: wiring.Component, name: str, *, initial_values: bool = True) -> dict[str, str]:
    """The text of each file, by its name: `NAME.v` for the top, and `NAME_engine.v` for its `engine`.

    Nested ports are joined by one underscore. Without `initial_values`, registers power up unknown, as they
    do in an ASIC.
    """
    fragment = Fragment.get(component, platform=None)
    rams = list(_name_rams(fragment, name))
    # Another Yosys on PATH would write other bytes.
    with mock.patch.dict(os.environ, AMARANTH_USE_YOSYS="builtin"):
        text, _ = verilog.convert_fragment(
            fragment, _ports(component), name, emit_src=False, strip_internal_attrs=True
        )
    text = _start_combinational_blocks(_plain_module_names(text))
    if not initial_values:
        text = _INITIAL_VALUE.sub(r"\1;", _INITIAL_ATTRIBUTE.sub("", text))

    modules = [(match[1], _drop_empty_wires(match[0])) for match in _MODULE.finditer(text)]
    modules += [(module, ram_module(ram, module, name)) for module, ram in rams]
    files = {f"{module}.v": source for module, source in sorted(modules)}
    if len(files) < len(modules):
        raise ValueError(f"Two submodules of {name} have the same name once their paths are joined")
    return files


def _ports(component: wiring.Component) -> dict[str, tuple[Value, PortDirection]]:
    return {
        "_".join(map(str, path)): (
            Value.cast(value),
            PortDirection.Input if member.flow == wiring.In else PortDirection.Output,
        )
        for path, member, value in component.signature.flatten(component)
        if not isinstance(value, Const)  # such as the ready of a stream that is always ready
    }


def _name_rams(fragment: Any, path: str) -> Iterator[tuple[str, Ram]]:
    """Point each RAM's instance at a module named after its place in the design."""
    for index, (child, child_name, _) in enumerate(fragment.subfragments):
        child_path = _identifier(f"{path}_{child_name or index}")
        if isinstance(child, Instance) and child.type == RAM_INSTANCE:
            child.type = child_path
            yield child_path, child.parameters.pop("ram")
        else:
            yield from _name_rams(child, child_path)


def _identifier(path: str) -> str:
    return re.sub(r"\W", "_", path)


def _plain_module_names(text: str) -> str:
    """Amaranth calls a submodule `\\top.engine `, which no file can be named after."""
    for path in re.findall(r"^module \\(\S+) ", text, re.MULTILINE):
        text = re.sub(rf"^(module | +)\\{re.escape(path)} ", rf"\g<1>{_identifier(path)}", text, flags=re.M)
    return text


def _drop_empty_wires(module: str) -> str:
    """Yosys declares a value of no bits as `[-1:0]`, and then has no use for it."""
    for declaration, wire in re.findall(r"^(  (?:wire|reg) \[-1:0\] (\S+) ?;\n)", module, re.MULTILINE):
        if len(re.findall(rf"(?<![\w\\]){re.escape(wire)}(?![\w$])", module)) == 1:
            module = module.replace(declaration, "")
    return module


def _start_combinational_blocks(text: str) -> str:
    """Make every `always @*` run once at time 0.

    Yosys has each of them read a register that is set in its declaration. In SystemVerilog that is no event,
    so under Icarus a block whose inputs stay still would never run. An `initial` statement is one.
    """
    text = _TRIGGER.sub("  reg time_zero;\n  initial time_zero = 0;", text)
    return _TRIGGER_NAME.sub("time_zero", text)
