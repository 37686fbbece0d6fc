"""Gives every tensor and table its place in the memories, and every instruction its addresses.

    weights    a tile a word         read by the matrix engine
    cache      a tile a word         K and V, in the same layout
    operands   `columns` a word      tensors that a product reads
    vectors    `rows` a word         tensors that a pass or a residual reads
    scales, biases, `rows` a word

For K, a tile's rows are positions and its columns features; for V it is the other way round. So a new K
fills a row of tiles and a new V a column, and nothing is ever transposed.
"""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from amaranth.utils import ceil_log2

from utgen_golden.integer.model import IntegerModel
from utgen_golden.operations import Index, Keys, Operation, Role
from utgen_hdl.compiler.program import Program, Work
from utgen_hdl.geometry import Geometry, ceiling


class Loop(Enum):
    """A counter that addresses can follow."""

    TOKEN = auto()
    POSITION = auto()
    STEP = auto()
    GROUP = auto()  # position // rows
    WORD = auto()  # position // columns


@dataclass(frozen=True)
class Term:
    """`counter * stride`, or in a ring `(counter + tap) % ring * stride`."""

    loop: Loop
    stride: int
    ring: int = 0
    tap: int = 0


@dataclass(frozen=True)
class Address:
    """Where an instruction starts."""

    base: int
    terms: tuple[Term, ...] = ()


@dataclass(frozen=True)
class Placement:
    """One instruction's addresses. None: it does not use that port."""

    matrix: Address | None  # in the weights, or in the cache
    strides: tuple[int, int, int]  # of the matrix: to the next word of columns, group of rows and head
    operand: Address | None
    source: Address | None
    residual: Address | None
    scale: Address | None
    bias: Address | None
    vector_target: Address | None
    word_target: Address | None  # in the operands, or in the cache


_BIAS_LOOPS = {Index.TOKEN: Loop.TOKEN, Index.POSITION: Loop.POSITION, Index.STEP: Loop.STEP}


class Allocation:
    """`depths` counts each memory's words. `tables` lists, in order, whose tables the loaded ones hold."""

    def __init__(self, model: IntegerModel, program: Program, geometry: Geometry) -> None:
        self.model, self.program, self.geometry = model, program, geometry
        self.depths: Counter[str] = Counter()
        self.tables: dict[str, list[Work]] = {"weights": [], "scales": [], "biases": []}
        self._bases: dict[tuple[str, object], int] = {}
        self._head_size = model.width // model.options.heads

        work = program.work
        self._makers = {each.operation.target: each for each in sorted(work, key=self._most_keys)}
        self._operands = {each.operation.source for each in work if each.operation.is_product}
        self._vectors = {each.operation.residual for each in work}
        self._vectors |= {each.operation.source for each in work if not each.operation.is_product}
        self._reach = Counter[str | None]()  # how far back the decoder's convolutions read
        for operation in model.decoder.step:
            self._reach[operation.source] = max(self._reach[operation.source], -operation.tap)
        self.placements = {each: self._place(each) for each in work}

    def operand(self, name: str) -> Address:
        if (maker := self._makers.get(name)) is None:  # The host brings it.
            return self._tensor("operands", name, self.geometry.words(self.model.width))
        heads, banks = maker.operation.heads, self.geometry.banks
        groups = maker.groups(self.geometry, self._most_keys(maker))
        words = heads * ceiling(groups, banks) if maker.aligns_heads else ceiling(heads * groups, banks)
        return self._tensor("operands", name, words)

    def _place(self, work: Work) -> Placement:
        operation, target = work.operation, work.operation.target
        matrix, strides = self._matrix(work)
        is_pass = not operation.is_product
        word_target = self.operand(target) if target in self._operands else None
        return Placement(
            matrix=matrix,
            strides=strides,
            operand=self.operand(operation.source) if operation.source and not is_pass else None,
            source=self._vector(operation.source, operation.tap) if operation.source and is_pass else None,
            residual=self._vector(operation.residual) if operation.residual else None,
            scale=None if operation.scale is None else self._table("scales", work, self._groups(work)),
            bias=self._bias(work),
            vector_target=self._vector(target) if target in self._vectors else None,
            word_target=self._cache_target(operation) if operation.is_cached else word_target,
        )

    def _matrix(self, work: Work) -> tuple[Address | None, tuple[int, int, int]]:
        operation, geometry = work.operation, self.geometry
        period = work.period(geometry, 1)
        if operation.weight is not None:
            strides = 1, period, work.groups(geometry, 1) * period
            return self._table("weights", work, work.beats(geometry, 1)), strides
        if operation.cache is None:
            return None, (0, 0, 0)
        address, term = self._cache(operation.cache)
        if operation.role == Role.SCORES:
            return address, (1, term.stride, period)
        return address, (term.stride, 1, work.groups(geometry, 1))

    def _cache(self, name: str) -> tuple[Address, Term]:
        """The slot of this step, and the term that leads from there to this position's tiles."""
        operation, geometry = self._makers[name].operation, self.geometry
        stack = self._makers[name].stack
        limits = self.model.options.of(stack)
        if operation.role == Role.KEY:
            term = Term(Loop.GROUP, operation.heads * geometry.words(self._head_size))
            slot = geometry.groups(limits.max_length) * term.stride
        else:
            term = Term(Loop.WORD, operation.heads * geometry.groups(self._head_size))
            slot = geometry.words(limits.max_length) * term.stride
        if stack == "encoder":  # Its positions step together, so one slot serves every step.
            return Address(self._reserve("cache", name, slot)), term
        return Address(self._reserve("cache", name, limits.max_steps * slot), (Term(Loop.STEP, slot),)), term

    def _cache_target(self, operation: Operation) -> Address:
        slot, term = self._cache(operation.target)
        return Address(slot.base, (*slot.terms, term))

    def _vector(self, name: str, tap: int = 0) -> Address:
        groups = self._groups(self._makers[name])
        if reach := self._reach[name]:  # A convolution's history: for each step, a ring of recent positions.
            ring = 1 << ceil_log2(reach + 1)
            base = self._reserve("vectors", name, self.model.options.decoder.max_steps * ring * groups)
            return Address(base, (Term(Loop.STEP, ring * groups), Term(Loop.POSITION, groups, ring, tap)))
        address = self._tensor("vectors", name, groups)
        return Address(address.base + tap * groups, address.terms)

    def _tensor(self, memory: str, name: str, size: int) -> Address:
        if name not in self.program.per_position:
            return Address(self._reserve(memory, name, size))
        base = self._reserve(memory, name, self.model.options.of("encoder").max_length * size)
        return Address(base, (Term(Loop.POSITION, size),))

    def _bias(self, work: Work) -> Address | None:
        if (bias := work.operation.bias) is None:
            return None
        base = self._table("biases", work, len(bias) * self._groups(work)).base
        loop = _BIAS_LOOPS.get(work.operation.bias_index)
        return Address(base, (Term(loop, self._groups(work)),) if loop else ())

    def _table(self, memory: str, work: Work, size: int) -> Address:
        if (memory, work.operation) not in self._bases:  # The tail shares its tables with the step.
            self.tables[memory].append(work)
        return Address(self._reserve(memory, work.operation, size))

    def _reserve(self, memory: str, owner: object, size: int) -> int:
        if (memory, owner) not in self._bases:
            self._bases[memory, owner] = self.depths[memory]
            self.depths[memory] += size
        return self._bases[memory, owner]

    def _groups(self, work: Work) -> int:
        return work.operation.heads * work.groups(self.geometry, self._most_keys(work))

    def _most_keys(self, work: Work) -> int:
        if not work.operation.keys:
            return 1
        return self.model.options.of(
            "encoder" if work.operation.keys == Keys.SOURCE else "decoder"
        ).max_length
