"""Chooses the instruction for each task."""

from collections import defaultdict
from dataclasses import replace

from utgen_golden.ir.fused import Decision, Feed, Fused, Scalar, Statistic
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Kind, Value
from utgen_golden.numbers import OPERAND_BITS, VECTOR_GUARD, WEIGHT_BITS, Formats
from utgen_hdl.compiler.activities import activities
from utgen_hdl.compiler.emitter import Branch, Fetch, Seal, Task
from utgen_hdl.compiler.executable import Constants
from utgen_hdl.compiler.layout import Layout, padded_size
from utgen_hdl.compiler.liveness import Activations, memory_of
from utgen_hdl.isa import codes
from utgen_hdl.isa.addresses import Address, Memory, Port, Strides
from utgen_hdl.isa.codes import Packing, Region, Scaling, Watch, Width
from utgen_hdl.isa.instructions import Instruction, Note, Work
from utgen_hdl.isa.timing import histogram_period

_DECIDERS = {
    Decision.NONE: Watch.NONE,
    Decision.HALT: Watch.HALT,
    Decision.BEST: Watch.BEST,
    Decision.DRAW: Watch.DRAW,
    Decision.REPLY: Watch.REPLY,
    Decision.FOLLOWER: Watch.FOLLOWER,
    Decision.TOP_K: Watch.SIFT,
    Decision.TOP_P: Watch.SIFT | Watch.SUM,
}


def _in_turn(task: Task) -> bool:
    return task.attention is not None and task.attention.turns > 1


def _stage(task: Task) -> str:
    return "tail" if task.in_tail else task.side.label


class Selector:
    """`constants` gets a word for each instruction that is selected."""

    def __init__(
        self,
        program: Program[Fused],
        formats: Formats,
        layout: Layout,
        activations: Activations,
        *,
        has_histogram: bool = False,
    ) -> None:
        self.has_histogram = has_histogram
        self.layout, self.activations, self.geometry = layout, activations, layout.geometry
        self.formats, self.activities = formats, activities(program)
        self.widths = {
            OPERAND_BITS: Width.OPERAND,
            WEIGHT_BITS: Width.BYTE,
            formats.activation_bits: Width.ACTIVATION,
        }
        self.regions = dict(zip(program.shown, Region, strict=False))
        self.distribution = (
            Region.C if program.options.pooling and not program.options.embeds else Region.DISTRIBUTION
        )
        self.constants: list[Constants] = []
        self._resident = range(0)  # the words of the weights that were last copied to the chip
        # A softmax's vector is always read just after it is made, so these need not go by again.
        self.watched: dict[Value | None, Watch] = defaultdict(lambda: Watch.NONE)
        for operation in (*program, *program.greedy, *program.sampled):
            if (statistic := operation.scalar.statistic) in (Statistic.MAXIMUM, Statistic.SUM):
                self.watched[operation.measured] |= Watch[statistic.name]

    def select(self, item: Task | Branch | Seal | Fetch) -> Instruction:
        if isinstance(item, Fetch):
            return self._fetch(item.side)
        if isinstance(item, Branch):
            return replace(item.control, target=item.target.address if item.target else None)
        if isinstance(item, Seal):
            note = Note((), "request", "control")
            return Work(watch=Watch.SEAL, addresses={Port.CONSTANTS: Address(item.word)}, note=note)
        if item.accumulates:
            return self._accumulation(item)
        work = self._work(item)
        if item.attention and item.operation.feed is Feed.VALUES:
            return self._from_sums(work)
        return work

    def _work(self, item: Task) -> Work:
        operation, result = item.operation, item.operation.result
        watch = self.watched[result] | _DECIDERS[operation.decision]
        if operation.scalar in (Scalar.PENALTY, Scalar.TEMPERATURE):  # A search for a cutoff follows each.
            watch |= Watch.SIFT
        for statistic in item.measures:
            watch |= Watch[statistic.name]
        region = self.distribution if operation.decision is Decision.REPLY else self.regions.get(result)
        normalizes = item.measures.get(Statistic.MOMENTS)
        is_frame = operation.feed is Feed.FRAME
        cache = operation.cache or (
            operation.multiplier if self._scaling(operation) is Scaling.CACHE else None
        )
        return Work(
            heads=result.heads,
            rows=result.head_size,
            columns=self._columns(operation),
            keys=codes.Keys[operation.keys.name],
            feed=codes.Feed.VECTOR if is_frame else codes.Feed[operation.feed.name],
            shares=_in_turn(item) or (cache is not None and cache.heads < result.heads),
            in_turn=_in_turn(item),
            tap=operation.tap,
            swapped=operation.swapped,
            spilled=item.loads or is_frame,
            scalar=codes.Scalar[operation.scalar.name],
            keeps_mean=normalizes is not None and normalizes.keeps_mean,
            scaling=self._scaling(operation),
            # A probe's powers are found beside its result, which stays the logits.
            function=codes.Function.NONE if operation.is_probe else codes.Function[operation.function.name],
            width=Width.ACTIVATION if operation.is_probe else self.widths[result.kind.bits(self.formats)],
            counted=operation.counts_saturation,
            packing=self._packing(item),
            watch=watch,
            region=None if item.in_tail else region,
            addresses={Port.CONSTANTS: self._constants(item), **self._reads(item), **self._writes(item)},
            together=self.layout.slots.interleaved and self._shares_reads(item),
            note=self._note(item),
        )

    def _accumulation(self, task: Task) -> Work:
        """Spilled powers become its operand on their way, by the pass that would otherwise have made that."""
        operation, attention, layout = task.operation, task.attention, self.layout
        assert attention is not None and operation.cache is not None and operation.source is not None
        heads, cache, stages = operation.result.heads, operation.cache, attention.memory is Memory.SPILLS
        operand = self.activations.reads[task][operation.source, Memory.OPERANDS].address()
        addresses = {
            Port.CONSTANTS: Address(len(self.constants)),
            Port.MATRIX: layout.accumulated(cache),
            Port.OPERAND: operand,
            Port.SUMS: layout.sums(heads, Strides(self.geometry.groups(cache.head_size), 0, 1)),
        }
        scaling = attention.operations[-2] if stages and self.formats.dynamic else None
        self.constants.append(Constants(scaling.label if scaling else VECTOR_GUARD, 0))
        if stages:
            addresses[Port.BIAS] = layout.spill(attention.vectors[1], task.side, in_turn=_in_turn(task))
            addresses[Port.WORD_TARGET] = operand
        if scaling:
            addresses[Port.SCALE] = layout.cache_scales(cache)
        return Work(
            heads=heads,
            rows=0,
            columns=cache.head_size,
            keys=codes.Keys[operation.keys.name],
            feed=codes.Feed.ACCUMULATE,
            shares=cache.heads < heads,
            in_turn=_in_turn(task),
            spilled=stages,
            scaling=Scaling.CACHE if scaling else Scaling.NONE,
            addresses=addresses,
            together=layout.slots.interleaved and self._shares_reads(task),
            note=Note((), _stage(task), "attention", heads * cache.head_size),
        )

    def _from_sums(self, product: Work) -> Work:
        """What is left of a product with V after its accumulation. Its operand gives only an exponent."""
        sums = self.layout.sums(product.heads, Strides(self.geometry.groups(product.rows), 1))
        addresses = {port: address for port, address in product.addresses.items() if port is not Port.MATRIX}
        return replace(
            product,
            feed=codes.Feed.SUMS,
            columns=1,
            keys=codes.Keys.NONE,
            shares=False,
            in_turn=False,
            together=False,
            addresses=addresses | {Port.SUMS: sums},
            note=replace(product.note, products=0),
        )

    @staticmethod
    def _shares_reads(task: Task) -> bool:
        """The encoder's slots all serve one request, so they also see the same K and V, and their scales."""
        operation = task.operation
        if operation.feed is Feed.WEIGHTS or task.side.causal:
            return operation.feed is Feed.WEIGHTS
        if task.attention and not task.attention.lets_slots_share:
            return False
        if task.loads or task.stores or operation.is_cached:  # Each slot's own words make longer bursts.
            return operation.feed.is_product
        weighs = operation.multiplier is not None and operation.multiplier.kind is Kind.CACHED
        return operation.feed.is_product or weighs or operation.scalar is Scalar.NORM

    def _fetch(self, side: Side[Fused]) -> Work:
        """Weights get their places in the order of asking, so these lie together."""
        first = self.layout.depths[Memory.WEIGHTS]
        for operation in side.step:
            if operation.weight:
                self.layout.weights(operation, self.formats)
        self._resident = block = range(first, self.layout.depths[Memory.WEIGHTS])
        self.layout.depths[Memory.RESIDENT] = max(self.layout.depths[Memory.RESIDENT], len(block))
        self.constants.append(Constants(0, 0))
        return Work(
            rows=len(block) * self.geometry.rows,
            addresses={
                Port.CONSTANTS: Address(len(self.constants) - 1),
                Port.MATRIX: Address(first, strides=Strides(0, 1)),
                Port.RESIDENT: Address(0, strides=Strides(0, 1)),
            },
            together=self.layout.slots.interleaved,
            note=Note((), side.label, "fetching the block"),
        )

    def _columns(self, operation: Fused) -> int:
        if operation.is_probe and self.has_histogram:
            return histogram_period(self.geometry.rows) * self.geometry.columns
        if operation.source is None or not operation.feed.is_product:
            return 1
        return (
            padded_size(operation.source, self.geometry) if operation.weight else operation.source.head_size
        )

    @staticmethod
    def _scaling(operation: Fused) -> Scaling:
        if operation.multiplier is not None:
            return Scaling.CACHE if operation.multiplier.kind is Kind.CACHED else Scaling.VECTOR
        return Scaling.TABLE if operation.gains else Scaling.NONE

    def _packing(self, task: Task) -> Packing:
        if task.operation.is_cached:
            return Packing.VALUE if self.layout.kept[task.operation.result].is_value else Packing.KEY
        operand = self.activations.writes[task].get(Memory.OPERANDS)
        return Packing.BY_HEAD if operand and operand.by_head else Packing.PACKED

    def _constants(self, task: Task) -> Address:
        operation, normalizes = task.operation, task.measures.get(Statistic.MOMENTS)
        copies = task.makes_nothing or operation.source is operation.result
        self.constants.append(
            Constants(VECTOR_GUARD if copies else operation.label, normalizes.label if normalizes else 0)
        )
        return Address(len(self.constants) - 1)

    def _reads(self, task: Task) -> dict[Port, Address]:
        operation, layout, buffers = task.operation, self.layout, self.activations.reads[task]
        found: dict[Port, Address] = {}
        if operation.weight is not None:
            found |= layout.weights(operation, self.formats)
            if (base := found[Port.MATRIX].base) in self._resident:
                found[Port.RESIDENT] = replace(found.pop(Port.MATRIX), base=base - self._resident.start)
        if operation.cache is not None:
            found[Port.MATRIX] = layout.cache(operation.cache)
        if (source := operation.source) is not None and task.loads:
            found[Port.BIAS] = layout.spill(source, task.side, operation.tap, in_turn=_in_turn(task))
        elif source is not None:
            memory = memory_of(task, source)
            port = Port.OPERAND if memory is Memory.OPERANDS else Port.SOURCE
            found[port] = buffers[source, memory].address(operation.tap)
        if operation.feed is Feed.KEYS and _in_turn(task):  # Each head has its own query, and its own sums.
            strides = Strides(self.geometry.words(self._columns(operation)), 0, 1)
            found[Port.OPERAND] = replace(found[Port.OPERAND], strides=strides)
            found[Port.SUMS] = layout.sums(operation.result.heads, Strides(1, 0))
        if operation.feed is Feed.FRAME:
            found[Port.BIAS] = layout.frame(operation)
        if operation.gains is not None:
            found[Port.SCALE] = layout.table(Memory.SCALES, operation, operation.gains)
        if operation.bias is not None:
            found[Port.BIAS] = layout.table(Memory.BIASES, operation, operation.bias)
        if (second := operation.multiplier or operation.residual) is not None:
            if second.kind is Kind.CACHED:
                found[Port.SCALE] = layout.cache_scales(second)
            else:
                found[Port.RESIDUAL] = buffers[second, Memory.VECTORS].address()
        return found

    def _writes(self, task: Task) -> dict[Port, Address]:
        ports = {Memory.VECTORS: Port.VECTOR_TARGET, Memory.OPERANDS: Port.WORD_TARGET}
        found = {ports[memory]: buffer.address() for memory, buffer in self.activations.writes[task].items()}
        if task.operation.is_cached:
            found[Port.WORD_TARGET] = self.layout.cache_target(task.operation.result)
        if task.target is not task.operation.target:  # Every group goes to its first word.
            found[Port.WORD_TARGET] = replace(found[Port.WORD_TARGET], strides=Strides(0, 0))
        if task.stores:
            spill = self.layout.spill(task.operation.target, task.side, in_turn=_in_turn(task))
            found[Port.SPILL_TARGET] = spill
        if task.operation.scalar == Scalar.PEAK:
            found[Port.SCALE_TARGET] = self.layout.scale_target(task.operation.result)
        return found

    def _note(self, task: Task) -> Note:
        operation, stage = task.operation, _stage(task)
        if task.makes_nothing:
            return Note((), stage, "spills" if task.loads else "norms")
        if operation.is_probe or operation.decision is Decision.FOLLOWER:
            return Note((), stage, self.activities[operation.result])
        products = 0
        if operation.cache is not None:
            products = operation.result.heads * operation.cache.head_size
        elif operation.feed is Feed.WEIGHTS and operation.weight and operation.decision is not Decision.HALT:
            products = operation.weight.size
        return Note((operation.label,), stage, self.activities[operation.result], products)
