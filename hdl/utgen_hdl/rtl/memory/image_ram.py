"""The RAMs that hold a model's numbers. With external memory, each is the RAM of a FIFO."""

from amaranth import Module, Value

from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.ports import LoadPort


def add_image_ram(
    m: Module, config: Config, memory: Memory, load: LoadPort, wanted: Value, *, builtin: bool
) -> Ram:
    """Its write port is joined to `load`, and its read port is the caller's."""
    width, depth = config.image_sizes[memory]
    on_chip = config.window is None
    m.submodules[f"{memory}_ram"] = ram = Ram(
        width,
        depth,
        image=memory.value if builtin and on_chip else None,
        wanted=wanted,
        single_port=on_chip,  # No request runs during a load.
    )
    m.d.comb += [
        ram.write_enable.eq(load.enable[list(config.image_sizes).index(memory)]),
        ram.write_address.eq(load.narrow_address if memory in config.narrow_rings else load.address),
        ram.write_data.eq(load.narrow_data if memory in config.narrow_rings else load.data),
    ]
    return ram
