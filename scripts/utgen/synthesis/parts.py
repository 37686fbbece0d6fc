"""Whether a core's multipliers and memories fit common FPGAs, estimated without synthesis."""

from typing import NamedTuple

from utgen_hdl.compiler.design import Design, MemorySize
from utgen_hdl.export.rams import ULTRA_DEPTH
from utgen_hdl.isa.addresses import Port
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.timing import MARKS_A_WORD
from utgen_hdl.memory_port import STRIPED_BEATS
from utgen_hdl.rtl.memory.fifo import SHALLOW
from utgen_hdl.rtl.ports import reply_layout

# The depths and widths of an 18 Kbit block RAM, which are the same in ECP5 and Xilinx parts.
BLOCK_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
NARROW_BLOCK = BLOCK_SHAPES[2]
_PROGRAM_BITS = 1500  # of an instruction, over all of a general core's field RAMs, with their padding
_ULTRA_SHAPE = (4096, 72)


class Part(NamedTuple):
    name: str
    dsps: int
    block_rams: int  # of 18 Kbit
    ultra_rams: int = 0

    def lacks(self, design: Design) -> list[str]:
        """What the design needs more of than the part has. LUTs are not counted."""
        blocks, spare = block_rams(design), self.ultra_rams
        for memory in design.memories:
            if memory.depth >= ULTRA_DEPTH and (count := _ultra_rams_for(memory)) <= spare:
                blocks, spare = blocks - blocks_for(memory), spare - count
        needs = {"DSPs": design.multipliers - self.dsps, "block RAMs": blocks - self.block_rams}
        return [f"{short:,} {resource}" for resource, short in needs.items() if short > 0]


PARTS = (
    Part("Lattice ECP5 LFE5U-25F", 28, 56),
    Part("Lattice ECP5 LFE5U-45F", 72, 108),
    Part("Lattice ECP5 LFE5U-85F", 156, 208),
    Part("AMD Artix 7 XC7A35T", 90, 100),
    Part("AMD Artix 7 XC7A100T", 240, 270),
    Part("AMD Artix 7 XC7A200T", 740, 730),
    Part("AMD Zynq 7000 XC7Z020", 220, 280),
    Part("AMD Kintex 7 XC7K325T", 840, 890),
    Part("AMD Zynq UltraScale+ XCK26", 1248, 288, 64),
    Part("AMD Virtex UltraScale+ XCU50", 5952, 2688, 640),
)


def block_rams(design: Design) -> int:
    return sum(map(blocks_for, design.memories)) + other_blocks(design)


def other_blocks(design: Design) -> int:
    """One for the constants and for each of three function tables, and the host's window on the vectors."""
    config = design.config.machine
    words = sum(map(config.geometry.groups, config.regions.values())) * config.vector_banks
    window = blocks_for(MemorySize("", "", config.geometry.rows * config.formats.activation_bits, words))
    optional = _blocks_for_slots, _blocks_for_marks, _blocks_for_programs, _blocks_for_ports
    return 4 + window + sum(blocks(design) for blocks in optional)


def _blocks_for_ports(design: Design) -> int:
    """The striper's banks."""
    if design.window is None or (port := design.window.port).ports == 1:
        return 0
    return blocks_for(MemorySize("", "", port.bus_bits, STRIPED_BEATS, port.ports))


def _blocks_for_programs(design: Design) -> int:
    """A general core's fields, its displacements, and each row's table for the activation."""
    if (capacity := design.capacity) is None:
        return 0
    fields = blocks_for(MemorySize("", "", _PROGRAM_BITS, capacity.instructions))
    return fields + len(Port) + design.geometry.rows


def _blocks_for_slots(design: Design) -> int:
    """Each further slot's sigmoid, and each request's ids and reply, unless those fit in LUTs."""
    slots, length = design.slots, design.config.machine.max_length
    sigmoids = slots.count - 1 if design.config.machine.halting else 0
    if slots.requests == 1 or length <= SHALLOW:
        return sigmoids
    sizes = (design.id_bits, length), (reply_layout(design.id_bits).size, design.config.reply_ring)
    return sigmoids + sum(
        blocks_for(MemorySize("", "", bits, depth, slots.requests)) for bits, depth in sizes
    )


def _blocks_for_marks(design: Design) -> int:
    """The repetition penalty has a bit for each id."""
    words = ceiling(design.config.marks, MARKS_A_WORD)
    has_blocks = design.config.has_conversations and words > SHALLOW
    return blocks_for(MemorySize("", "", MARKS_A_WORD, words)) if has_blocks else 0


def blocks_for(memory: MemorySize) -> int:
    # A write enable covers 9 bits of a block, of which the K/V buffer's bytes use 8.
    width = memory.width * 9 // 8 if memory.name == "cache" else memory.width
    shapes = [NARROW_BLOCK] if takes_narrow_blocks(memory.depth) else BLOCK_SHAPES
    return memory.copies * min(ceiling(width * ceiling(memory.depth, depth), bits) for depth, bits in shapes)


def _ultra_rams_for(memory: MemorySize) -> int:
    depth, width = _ULTRA_SHAPE
    return memory.copies * ceiling(memory.depth, depth) * ceiling(memory.width, width)


def takes_narrow_blocks(depth: int) -> bool:
    """Whether narrow blocks, which need far fewer wires than a stack of wide ones, cost at most 15% more."""
    narrow, wide = (ceiling(depth, words) / bits for words, bits in (NARROW_BLOCK, BLOCK_SHAPES[0]))
    return narrow <= 1.15 * wide


def part_named(code: str) -> Part:
    [part] = [part for part in PARTS if part.name.endswith(code)]
    return part


def fitting(design: Design) -> list[str]:
    return [part.name for part in PARTS if not part.lacks(design)]
