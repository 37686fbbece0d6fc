"""The one kind of RAM in a core."""

from typing import NamedTuple

from amaranth import ClockSignal, Instance, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_hdl.isa.timing import RAM_LATENCY
from utgen_hdl.rtl.pipeline import ShapeLike

# The export points each instance of this type at a module that it writes for the RAM's form.
RAM_INSTANCE = "ram"

ASIC = "asic"  # the platform on which every RAM is a macro; an FPGA's is None


class Form(NamedTuple):
    """All that tells one RAM's module from another's. One that cannot be written has no `enables`.

    A macro has 1 or 2 `macro_ports`.
    """

    depth: int
    width: int
    enables: int
    image: str | None
    distributed: bool = False
    macro_ports: int = 0

    def members(self) -> dict[str, wiring.Member]:
        """The module's ports but the clock."""
        address = In(max(1, ceil_log2(self.depth)))
        members = {"read_enable": In(1)} if self.macro_ports else {}
        members["address" if self.macro_ports == 1 else "read_address"] = address
        members["read_data"] = Out(self.width)
        if self.enables:
            if self.macro_ports != 1:
                members["write_address"] = address
            members["write_data"] = In(self.width)
            members["write_enable"] = In(self.enables)
        return members


class Ram(wiring.Component):
    """A synchronous RAM with one read port and, if `writable`, one write port.

    `read_data` is the word at the previous cycle's `read_address`. It is undefined for a word that was never
    written or was being written in that cycle, so no target needs bypass logic. `write_enable` has a bit for
    each `granularity` bits of the word, or a single bit. With `image="weights"`, the initial contents are
    read from the file `NAME_weights.hex`; without, there are none. A `distributed` one asks to be in LUTs.

    `read_data` is also undefined after a cycle in which it was not `wanted` and, with a `single_port`, after
    any write. An ASIC's macro is therefore read only for a wanted word that it does not yet show.
    """

    latency = RAM_LATENCY

    read_address: Signal
    read_data: Signal
    write_address: Signal
    write_data: Signal
    write_enable: Signal

    def __init__(
        self,
        shape: ShapeLike,
        depth: int,
        *,
        granularity: int | None = None,
        writable: bool = True,
        image: str | None = None,
        distributed: bool = False,
        wanted: Value | int = 1,
        single_port: bool = False,
    ) -> None:
        self.word = shape
        self.width = Shape.cast(shape).width
        self.depth = depth
        self.granularity = granularity or self.width
        if self.width < 1 or depth < 1 or self.width % self.granularity:
            raise ValueError(f"No RAM has {depth} words of {self.width} bits in granules of {granularity}")
        if not writable and image is None:
            raise ValueError("A RAM that cannot be written needs an image")
        enables = self.width // self.granularity if writable else 0
        self.form = Form(depth, self.width, enables, image, distributed)
        self._wanted, self._single_port = wanted, single_port
        super().__init__(self.form.members())

    def elaborate(self, platform: object) -> Instance | Module:
        if platform != ASIC:
            return _instance(self)
        m = Module()
        ports = 1 if self._single_port else 2
        m.submodules.macro = macro = Macro(self.form._replace(distributed=False, macro_ports=ports))
        writing = self.write_enable.any()
        showing = Signal()
        shown_address = Signal.like(self.read_address, reset_less=True)
        m.d.comb += macro.read_enable.eq(self._wanted & ~writing if self._single_port else self._wanted)
        with m.If(showing & (shown_address == self.read_address)):  # So an unknown address is another one.
            m.d.comb += macro.read_enable.eq(0)
        with m.If(macro.read_enable):
            m.d.sync += [showing.eq(1), shown_address.eq(self.read_address)]
        with m.If(writing):
            m.d.sync += showing.eq(0)

        m.d.comb += [
            self.read_data.eq(macro.read_data),
            macro.write_data.eq(self.write_data),
            macro.write_enable.eq(self.write_enable),
        ]
        if self._single_port:
            m.d.comb += macro.address.eq(Mux(writing, self.write_address, self.read_address))
        else:
            m.d.comb += [macro.read_address.eq(self.read_address), macro.write_address.eq(self.write_address)]
        return m


class WritePort(NamedTuple):
    """One that several RAMs share, each of which takes as many of the bits as it has."""

    enable: Signal
    address: Signal
    data: Signal

    def join(self, m: Module, ram: Ram) -> None:
        m.d.comb += [
            ram.write_enable.eq(self.enable),
            ram.write_address.eq(self.address),
            ram.write_data.eq(self.data),
        ]


def write_port(bits: int, depth: int, name: str) -> WritePort:
    return WritePort(
        Signal(name=f"{name}_enable"),
        Signal(range(depth), name=f"{name}_address", reset_less=True),
        Signal(bits, name=f"{name}_data", reset_less=True),
    )


class Macro(wiring.Component):
    """An ASIC's RAM. `read_data` stands from a read until the next, or with one port until a write."""

    latency = Ram.latency

    read_enable: Signal
    address: Signal  # of a single port
    read_address: Signal
    read_data: Signal
    write_address: Signal
    write_data: Signal
    write_enable: Signal

    def __init__(self, form: Form) -> None:
        self.form = form
        super().__init__(form.members())

    def elaborate(self, platform: object) -> Instance:
        return _instance(self)


def _instance(ram: Ram | Macro) -> Instance:
    """Not an Amaranth memory, so that the ports are fixed and no weights pass through the generator."""
    ports = [
        ("i" if member.flow == In else "o", name, getattr(ram, name))
        for name, member in ram.signature.members.items()
    ]
    return Instance(RAM_INSTANCE, ("i", "clk", ClockSignal()), *ports, p_ram=ram)


def image_file(name: str, image: str) -> str:
    """The file from which the core called `name` reads `image`."""
    return f"{name}_{image}.hex"
