"""How deep a format-1 core's memories are, and where its tables lie in those that a load fills."""

from collections import Counter
from collections.abc import Sequence

from amaranth.utils import ceil_log2

from utgen.store.format1.lowering import Task
from utgen.store.format1.records import Network
from utgen_hdl.compiler.executable import Placed
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Keys
from utgen_hdl.isa.geometry import Geometry, ceiling


def depths_and_tables(
    network: Network, geometry: Geometry, tasks: Sequence[Task], per_position: set[str]
) -> tuple[dict[Memory, int], tuple[Placed, ...]]:
    """Tables lie in the order of their first use. Nothing was ever freed, so each tensor adds to a depth."""
    depths, tables = Counter[Memory](), []
    for operation, work in {task.operation: task.instruction for task in tasks}.items():
        groups = work.heads * work.groups(geometry, 1)
        sizes = {
            Memory.WEIGHTS: 0 if operation.weight is None else work.beats(geometry, 1),
            Memory.SCALES: 0 if operation.scale is None else groups,
            Memory.BIASES: 0 if operation.bias is None else len(operation.bias) * groups,
        }
        tables += [Placed(memory, depths[memory], operation.name) for memory in sizes if sizes[memory]]
        depths.update(sizes)
    return {**depths, **_Tensors(network, geometry, tasks, per_position).depths()}, tuple(tables)


class _Tensors:
    def __init__(
        self, network: Network, geometry: Geometry, tasks: Sequence[Task], per_position: set[str]
    ) -> None:
        self.network, self.geometry, self.per_position = network, geometry, per_position
        self.operations = [task.operation for task in tasks]
        self.makers = {task.operation.target: task for task in sorted(tasks, key=self.most_keys)}

    def depths(self) -> dict[Memory, int]:
        operands = {each.source for each in self.operations if each.is_product}
        vectors = {each.residual for each in self.operations}
        vectors |= {each.source for each in self.operations if not each.is_product}
        return {
            Memory.CACHE: sum(self.cache(task) for task in self.makers.values() if task.operation.is_cached),
            Memory.OPERANDS: sum(self.copies(name) * self.operand(name) for name in operands if name),
            Memory.VECTORS: sum(self.copies(name) * self.vector(name) for name in vectors if name),
        }

    def cache(self, maker: Task) -> int:
        work, limits = maker.instruction, self.network.options[maker.stack]
        rows, columns = limits["max_length"], work.rows
        rows, columns = (rows, columns) if maker.operation.role == "KEY" else (columns, rows)
        slots: int = limits["max_steps"] if maker.stack == "decoder" else 1
        return slots * work.heads * self.geometry.groups(rows) * self.geometry.words(columns)

    def operand(self, name: str) -> int:
        if (maker := self.makers.get(name)) is None:  # The host brings it.
            return self.geometry.words(self.network.width)
        runs = 1 if maker.operation.role == "CONTEXT" else maker.instruction.heads  # Each starts a word.
        return runs * ceiling(self.vector(name) // runs, self.geometry.banks)

    def vector(self, name: str) -> int:
        maker = self.makers[name]
        return maker.instruction.heads * maker.instruction.groups(self.geometry, self.most_keys(maker))

    def copies(self, name: str) -> int:
        """The input of a decoder's convolution has a ring of recent positions for each step."""
        options = self.network.options
        if reach := max((-each.tap for each in self.network.decoder.step if each.source == name), default=0):
            return int(options["decoder"]["max_steps"] << ceil_log2(reach + 1))
        return int(options["encoder"]["max_length"]) if name in self.per_position else 1

    def most_keys(self, task: Task) -> int:
        stack = {Keys.SOURCE: "encoder", Keys.PREFIX: "decoder"}.get(task.instruction.keys)
        return int(self.network.options[stack]["max_length"]) if stack else 1
