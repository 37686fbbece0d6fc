"""From format 1, which stored no layout: how its memories are filled follows from the shape and the lanes.

Tables lie in the order of their first use, and every activation has room of its own.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence

from amaranth.utils import ceil_log2

from utgen.store.migration.format1_records import Network, Operation, Stack, read_network
from utgen.store.migration.plain import Plain

_DATA_OPTIONS = ("embedding_scale", "norm_epsilon", "symbols", "separator")


def program(stored: Plain) -> Plain:
    """`stored` is the integer model's description, with `core.json` as its `core`."""
    network = read_network(stored)
    core = stored["core"]
    rows = core["rows"]
    columns = core["lanes"] // core["rows"]
    host_encoder = core["encoder"] == "host"
    constants = _Constants(network, host_encoder)
    memories = _Memories(network, rows, columns, constants)
    depths = {**memories.depths, "constants": len(constants.words)}
    return {
        "format": 3,
        "rows": rows,
        "columns": columns,
        "host_encoder": host_encoder,
        "slots": 1,
        "requests": 1,
        "interleaved": False,
        "fingerprint": _fingerprint(network, rows, columns, host_encoder, depths),
        "has_checksums": False,
        "has_interrupt": False,
        "has_cycles_high": False,
        "depths": depths,
        "tables": memories.tables,
        "constants": constants.words,
        "window": None,
        "code": None,
    }


class _Constants:
    """The memory of shifts and epsilons. It has a word for each use of an operation, and gaps at branches."""

    def __init__(self, network: Network, host_encoder: bool) -> None:
        self.network = network
        self.words: list[Plain] = []
        self.users: dict[Operation, str] = {}  # the side of each operation, in the order of first use
        self.per_position: set[str] = set()  # the source's activations that are kept for every position
        self._measured: str | None = None  # the activation whose epsilon was given last
        self._makers: dict[str, Plain] = {}  # since then, the word of the last to make each activation
        self._gap(1)
        if network.encoder:
            self._encoder(network.encoder, host_encoder)
        self._decoder(network.decoder)

    def _encoder(self, stack: Stack, on_host: bool) -> None:
        self._side = "encoder"
        if on_host:
            self._over_the_source(self.network.bridge)
        else:
            self._over_the_source(stack.embed)
            for phase in _phases(stack.step):
                if self._has_tail(stack):
                    self._tail_of_phase(stack, phase)
                self._over_the_source(phase)
            self._gap(1)
            self._over_the_source(stack.output + self.network.bridge)
        self._gap(1)

    def _tail_of_phase(self, stack: Stack, phase: Sequence[Operation]) -> None:
        self._gap(1)
        if tail := [operation for operation in phase if operation in stack.tail]:
            if stack.tail_settles:
                self._gap(1)
            self._add(tail)
            self._gap(1)

    def _over_the_source(self, operations: Sequence[Operation]) -> None:
        self._new_run()
        self._add(operations)
        self._gap(1)
        self._new_run()
        for index, operation in enumerate(operations):
            self.per_position |= operation.reads - {earlier.target for earlier in operations[:index]}

    def _decoder(self, stack: Stack) -> None:
        self._side = "decoder"
        self._add(stack.embed)
        if self.network.options["decoder"]["max_steps"] > 1:
            self._new_run()
        self._add(stack.step)
        self._gap(2 if self.network.encoder else 3)
        self._add(stack.output)
        self._gap(1)
        self._add(self.network.softmax(tempered=False))
        self._gap(1)
        self._new_run()
        if self._has_tail(stack):
            self._gap(1)
            self._add(stack.tail)
            self._gap(1)
            if stack.tail_settles:
                for operation in stack.tail:
                    if operation.is_cached:  # It is copied for the later steps.
                        self._read_again(operation.target, epsilon=0)
                self._gap(1)
        self._gap(1)
        self._add(self.network.softmax(tempered=True))
        self._gap(2)

    def _has_tail(self, stack: Stack) -> bool:
        return bool(stack.tail) and self.network.options[stack.name]["max_steps"] > 1

    def _gap(self, words: int) -> None:
        self.words += [{"shift": 0, "epsilon": 0} for _ in range(words)]

    def _new_run(self) -> None:
        """A branch leads here, so no earlier word can give an epsilon for what follows."""
        self._measured = None
        self._makers = {}

    def _add(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            if operation.scalar in ("NORM", "ROOT") and operation.source:
                self._give_epsilon(operation.source, operation.name)
            self.words.append({"shift": operation.name, "epsilon": 0})
            self.users.setdefault(operation, self._side)
            self._makers[operation.target] = self.words[-1]
            if operation.target == self._measured:
                self._measured = None

    def _give_epsilon(self, source: str, norm: str) -> None:
        """A norm's epsilon is in the word of what made its input, or else in a word of its own."""
        if self._measured != source:
            if source in self._makers:
                self._makers[source]["epsilon"] = norm
            else:
                self._read_again(source, epsilon=norm)
        self._measured = source
        self._makers = {}

    def _read_again(self, activation: str, epsilon: str | int) -> None:
        reader = Operation("", "", self.network.width, source=activation)
        self.words.append({"shift": reader.shift, "epsilon": epsilon})
        self.users[reader] = self._side


def _phases(operations: Sequence[Operation]) -> Iterator[list[Operation]]:
    """An encoder's step is split wherever it reads other positions' results."""
    phase: list[Operation] = []
    for operation in operations:
        from_others = operation.source if operation.tap else operation.cache
        if any(earlier.target == from_others for earlier in phase):
            yield phase
            phase = []
        phase.append(operation)
    yield phase


class _Memories:
    """The other memories' depths in words, and where the tables lie."""

    def __init__(self, network: Network, rows: int, columns: int, constants: _Constants) -> None:
        self.network = network
        self.rows = rows
        self.columns = columns
        self.sides = constants.users
        self.per_position = constants.per_position
        # Of those that make one activation, the largest counts.
        self.makers = {operation.target: operation for operation in sorted(self.sides, key=self._most_keys)}
        self.depths = Counter[str]()
        self.tables: list[Plain] = []
        for operation in self.sides:
            self._place_tables(operation)
        self._reserve_activations()

    def _place_tables(self, operation: Operation) -> None:
        groups = self._groups(operation)
        sizes = {}
        if operation.weight:
            inputs = operation.weight.shape[1]
            if operation.source and operation.source.endswith(".context"):  # Each head fills whole groups.
                heads = self.network.options["heads"]
                inputs = heads * _parts(self.network.width // heads, self.rows) * self.rows
            sizes["weights"] = groups * _parts(inputs, self.columns)
        if operation.scale:
            sizes["scales"] = groups
        if operation.bias:
            sizes["biases"] = groups * operation.bias.shape[0]
        for memory, size in sizes.items():
            self.tables.append({"memory": memory, "address": self.depths[memory], "label": operation.name})
            self.depths[memory] += size

    def _reserve_activations(self) -> None:
        operands = {operation.source for operation in self.sides if operation.is_product}
        vectors = {operation.source for operation in self.sides if not operation.is_product}
        vectors |= {operation.residual for operation in self.sides}
        for maker in self.makers.values():
            if maker.is_cached:
                self.depths["cache"] += self._cache_words(maker)
        for name in filter(None, operands):
            self.depths["operands"] += self._copies(name) * self._operand_words(name)
        for name in filter(None, vectors):
            self.depths["vectors"] += self._copies(name) * self._groups(self.makers[name])

    def _groups(self, operation: Operation) -> int:
        head_size = operation.size // operation.heads or self._most_keys(operation)
        return operation.heads * _parts(head_size, self.rows)

    def _cache_words(self, maker: Operation) -> int:
        limits = self.network.options[self.sides[maker]]
        head_size = maker.size // maker.heads
        if maker.role == "KEY":
            tiles = _parts(limits["max_length"], self.rows) * _parts(head_size, self.columns)
        else:
            tiles = _parts(head_size, self.rows) * _parts(limits["max_length"], self.columns)
        steps: int = limits["max_steps"] if self.sides[maker] == "decoder" else 1
        return steps * maker.heads * tiles

    def _operand_words(self, name: str) -> int:
        if (maker := self.makers.get(name)) is None:  # The host brings it.
            return _parts(self.network.width, self.columns)
        runs = 1 if maker.role == "CONTEXT" else maker.heads  # Each starts a word.
        return runs * _parts(self._groups(maker) // runs, self.columns // self.rows)

    def _copies(self, name: str) -> int:
        """The input of a decoder's convolution has a ring of recent positions for each step."""
        options = self.network.options
        taps = [operation.tap for operation in self.network.decoder.step if operation.source == name]
        if reach := -min(taps, default=0):
            return int(options["decoder"]["max_steps"] << ceil_log2(reach + 1))
        return int(options["encoder"]["max_length"]) if name in self.per_position else 1

    def _most_keys(self, operation: Operation) -> int:
        side = {"SOURCE": "encoder", "PREFIX": "decoder"}.get(operation.keys)
        return int(self.network.options[side]["max_length"]) if side else 1


def _parts(count: int, size: int) -> int:
    return -(-count // size)


def _fingerprint(
    network: Network, rows: int, columns: int, host_encoder: bool, depths: dict[str, int]
) -> int:
    outline: dict[str, object] = {}
    for key, value in network.options.items():
        table = {f"{key}.{name}": value[name] for name in value} if isinstance(value, dict) else {key: value}
        outline |= {name: table[name] for name in table if name.rpartition(".")[2] not in _DATA_OPTIONS}
    outline |= {
        "the width": network.width,
        "the source vocabulary": network.source_vocabulary,
        "the vocabulary": network.vocabulary,
    }
    for stack in filter(None, (network.encoder, network.decoder)):
        for operation in (*stack.embed, *stack.step, *stack.output):
            form = "{} x {}".format(*operation.weight.shape) if operation.weight else "present"
            outline[operation.name] = f"{form} after a norm" if operation.scalar == "ROOT" else form
    images = [
        (8 * rows * columns, depths["weights"]),
        (16 * rows, depths["scales"]),
        (16 * rows, depths["biases"]),
        (32, depths["constants"]),
    ]
    facts = outline, (rows, columns, host_encoder), images
    return int.from_bytes(hashlib.sha256(repr(facts).encode()).digest()[:4])
