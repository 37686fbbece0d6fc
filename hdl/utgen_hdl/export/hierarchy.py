"""Takes a design apart into modules whose ports are their components' signatures.

Amaranth would give each instance a module of its own, with whichever nets happen to cross its edge as ports.
Here each is converted alone, so like instances come out alike. No other part of the export uses Amaranth's
internals, and its version is pinned.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from amaranth import Fragment, Instance, Signal, Value
from amaranth.back import rtlil
from amaranth.hdl import MemoryInstance
from amaranth.hdl._ast import SignalDict, SignalSet
from amaranth.hdl._ir import Design, PortDirection
from amaranth.lib import wiring

from utgen_hdl.export.names import Names
from utgen_hdl.rtl.memory.ram import RAM_INSTANCE, Form

Path = tuple[str, ...]


@dataclass(eq=False)
class Unit:
    """One module. Its RTLIL calls it `self`, and calls the units in it by their `label`. A RAM has a form."""

    label: str
    component: wiring.Component | None
    rtlil: str = ""
    ports: dict[str, str] = field(default_factory=dict)  # "input" or "output", by name
    children: dict[str, "Unit"] = field(default_factory=dict)
    passed_on: set[str] = field(default_factory=set)  # the wires of clocks, and of its children's ports
    paths: list[Path] = field(default_factory=list)  # of its instances
    form: Form | None = None


def units(top: wiring.Component, platform: object = None) -> list[Unit]:
    """Each distinct module once, after those that it instantiates."""
    with _no_collection():
        return _Splitter(top, platform).split()


@contextmanager
def _no_collection() -> Iterator[None]:
    """Amaranth makes millions of objects that stay alive, and searching them takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Splitter:
    def __init__(self, top: wiring.Component, platform: object) -> None:
        ports = [(name, signal, None) for name, _, signal in _members(top)]
        self.design = Fragment.get(top, platform).prepare(ports)
        self.found: dict[object, Unit] = {}
        self._pins: dict[Fragment, dict[str, tuple[Signal, str]]] = {}

    def split(self) -> list[Unit]:
        self.visit(self.design.fragment, ())
        return list(self.found.values())

    def visit(self, fragment: Fragment, path: Path) -> Unit:
        if isinstance(fragment, Instance):
            ram = fragment.parameters["ram"]
            key: object = ram.form
            unit = Unit(f"unit{len(self.found)}", ram, form=ram.form)
        else:
            unit = self._convert(fragment, path)
            key = type(unit.component), unit.rtlil
        unit = self.found.setdefault(key, unit)
        unit.paths.append(path)
        return unit

    def _convert(self, fragment: Fragment, path: Path) -> Unit:
        self._pins[fragment] = ports = self._ports(fragment)
        alone = Fragment()
        children = {}
        alone.statements, alone.domains = fragment.statements, fragment.domains
        names = Names(ports)
        wires = SignalDict((signal, port) for port, (signal, _) in ports.items())
        inner = SignalDict()
        for index, (child, given, _) in enumerate(fragment.subfragments):
            name = names.add(given or f"part_{index}")
            if type(child) is Fragment or (isinstance(child, Instance) and child.type == RAM_INSTANCE):
                children[name] = self.visit(child, (*path, name))
                pins = child.ports if isinstance(child, Instance) else self._pins[child]
                child = Instance(children[name].label, *((way, pin, net) for pin, (net, way) in pins.items()))
            for pin, (net, _) in child.ports.items() if isinstance(child, Instance) else ():
                if isinstance(net, Signal) and pin not in _CLOCKING:
                    inner[net] = f"{name}_{pin}"
            alone.add_subfragment(child, name)

        design = Design(
            alone, [(name, net, _WAYS[way]) for name, (net, way) in ports.items()], hierarchy=("self",)
        )
        own = [signal for signal in design.fragments[alone].used_signals if signal not in inner]
        for signal in [*own, *inner]:
            if signal not in wires and signal.name and len(signal):
                wires[signal] = names.add(inner.get(signal, signal.name))
        design.fragments[alone].signal_names = SignalDict(_makers_first(alone, ports, wires, inner))
        text, _ = rtlil.convert_fragment(design, emit_src=False)
        clocking = [signal for domain in alone.domains.values() for signal in (domain.clk, domain.rst)]
        passed_on = {wires[signal] for signal in [*inner, *clocking] if signal in wires} - set(ports)
        ways = {name: _WAYS[way].value for name, (_, way) in ports.items()}
        return Unit(f"unit{len(self.found)}", _component(fragment), text, ways, children, passed_on)

    def _ports(self, fragment: Fragment) -> dict[str, tuple[Signal, str]]:
        """The clock and reset, then the signature, then anything else that crosses the fragment's edge."""
        place, driven = self.design.fragments[fragment], SignalSet(_driven(fragment))
        if place.parent is None:
            outside = SignalSet(signal for _, signal, _ in self.design.ports)
        else:
            outside = self.design.fragments[place.parent].used_signals
        crossing = SignalDict((signal, signal.name) for signal in place.used_signals if signal in outside)
        wanted = [
            (name, False, signal)
            for domain in fragment.domains.values()
            for name, signal in zip(_CLOCKING, (domain.clk, domain.rst), strict=True)
            if signal is not None and signal in crossing
        ]
        wanted += _members(_component(fragment))
        wanted += [(name, False, signal) for signal, name in crossing.items()]
        names = Names()
        seen = SignalSet()
        ports = {}
        for name, is_output, signal in wanted:
            if signal not in seen and len(signal):
                seen.add(signal)
                ports[names.add(name)] = signal, "o" if is_output or signal in driven else "i"
        return ports


_CLOCKING = ("clk", "rst")
_WAYS = {"i": PortDirection.Input, "o": PortDirection.Output}


def _component(fragment: Fragment) -> wiring.Component | None:
    return next((origin for origin in fragment.origins or () if isinstance(origin, wiring.Component)), None)


def _members(component: wiring.Component | None) -> Iterator[tuple[str, bool, Signal]]:
    for path, member, value in component.signature.flatten(component) if component else ():
        if isinstance(signal := Value.cast(value), Signal):  # The ready of a stream may be a constant.
            yield "_".join(map(str, path)), member.flow == wiring.Out, signal


def _driven(fragment: Fragment) -> Iterator[Signal]:
    if isinstance(fragment, Instance):
        values = [value for value, way in fragment.ports.values() if way == "o"]
    elif isinstance(fragment, MemoryInstance):
        values = [port._data for port in fragment._read_ports]
    else:
        values = list(fragment.statements.values())
    for value in values:
        yield from value._lhs_signals()
    for child, _, _ in fragment.subfragments:
        yield from _driven(child)


def _makers_first(
    alone: Fragment, ports: dict[str, tuple[Signal, str]], wires: SignalDict, inner: SignalDict
) -> list[tuple[Signal, str]]:
    """A net goes by the first of its names, which should be the one that it has where it is made."""
    copies = SignalSet(alone.statements["comb"]._lhs_signals() if "comb" in alone.statements else ())
    return sorted(wires.items(), key=lambda wire: (wire[0] in copies, wire[1] not in ports, wire[0] in inner))
