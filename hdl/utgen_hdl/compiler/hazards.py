"""Tests a finished program. It knows only the core's config, with its encoded words, and the instruction set.

From the end of each instruction it follows every path, for as long as anything that the instruction writes is
still on its way, and at several lengths. Nothing on such a path may read that thing too soon.
"""

from collections.abc import Sequence
from functools import cache

from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Counter, Port
from utgen_hdl.isa.codes import Watch
from utgen_hdl.isa.effects import Access, Effects, distinct_layers, is_shared, layer_counts, successors
from utgen_hdl.isa.instructions import Instruction, Work


class Hazard(Exception):
    """A fault of the compiler: an instruction would read something that is not there, or not its own."""


def check_hazards(config: Config) -> None:
    geometry = config.geometry
    _check_loop_counts(config.instructions)
    for keys in {min(length, config.max_length) for length in (1, geometry.rows + 1, geometry.columns + 1)}:
        effects = Effects(geometry, config.timing, config.group_size, config.formats.dynamic, keys)
        _Paths(config.instructions, effects).check()


def _check_loop_counts(instructions: Sequence[Instruction]) -> None:
    """Each instruction has a word of the constants for each of its layers, and those lie in a row.

    So a loop with a turn too many runs into the next instruction's, and one with too few leaves a gap.
    """
    readers: dict[int, int] = {}
    for address, (work, count) in enumerate(zip(instructions, layer_counts(instructions), strict=True)):
        if not isinstance(work, Work) or Watch.SEAL in work.watch:
            continue
        constants = work.addresses[Port.CONSTANTS]
        for layer in range(count):
            word = constants.base + layer * constants.stride(Counter.LAYER)
            if word in readers:
                raise Hazard(
                    f"instructions {readers[word]} and {address} read the same constants, "
                    "so a loop over layers has too many turns"
                )
            readers[word] = address
    for word in range(min(readers), max(readers)):
        if word not in readers:
            raise Hazard(
                f"nothing reads the constants after those of instruction {readers[word - 1]}, "
                "so a loop over layers has too few turns"
            )


class _Paths:
    def __init__(self, instructions: Sequence[Instruction], effects: Effects) -> None:
        self.instructions, self.effects = instructions, effects
        self.layers = list(map(distinct_layers, instructions, layer_counts(instructions)))
        self.reads = cache(self._reads)

    def check(self) -> None:
        for address, work in enumerate(self.instructions):
            end, layers = self.effects.cycles(work), self.layers[address]
            for layer in layers:
                if due := _after(list(self.effects.writes(work, layer)), end):
                    self._follow(address, address + 1, due, layer if len(layers) > 1 else None)

    def _follow(self, writer: int, address: int, due: list[Access], layer: int | None) -> None:
        """The cycles in `due` count from the moment at which the sequencer turns to `address`.

        `layer` is the turn of a loop over layers that it is in. After a branch, it may be any.
        """
        instruction = self.instructions[address]
        for write in due:
            # Another slot may have written it, later than this one would have.
            waited = instruction.delay if is_shared(instruction, write.resource) else instruction.pause
            for read in self.reads(address, layer):
                meet = (read.resource, read.part) == (write.resource, write.part)
                if meet and (short := write.cycle - waited - read.cycle) > 0:
                    raise Hazard(
                        f"instruction {address} reads {read.resource} {short} cycles before instruction "
                        f"{writer} has written it, with {self.effects.keys} keys"
                    )
        if due := _after(due, instruction.pause + self.effects.cycles(instruction)):
            for successor in successors(address, instruction):
                self._follow(writer, successor, due, layer if isinstance(instruction, Work) else None)

    def _reads(self, address: int, layer: int | None) -> list[Access]:
        layers = self.layers[address] if layer is None else [layer]
        return [read for turn in layers for read in self.effects.reads(self.instructions[address], turn)]


def _after(writes: list[Access], cycles: int) -> list[Access]:
    """Those that are still on their way by then."""
    return [write._replace(cycle=write.cycle - cycles) for write in writes if write.cycle > cycles]
