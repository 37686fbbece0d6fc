"""Between the integer model and its file, by which a core keeps the very numbers that it was built from."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from utgen_golden.formats import integer_schema as schema
from utgen_golden.formats.integer_schema import stored_name
from utgen_golden.formats.tensor_file import file_pieces, read_metadata, view_tensors
from utgen_golden.integer.model import IntegerModel, Sampler
from utgen_golden.ir.fused import Decision, Feed, Fused, Rounding, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.program import Block, Program, Region, Side
from utgen_golden.ir.values import Constant, Index, Keys, Kind, Numeric, Table, Value
from utgen_golden.model.options import Options
from utgen_golden.numbers import FORMATS
from utgen_golden.support.large import Contents

METADATA_KEY = "integer_model"

Listed = TypeVar("Listed")


def to_pieces(model: IntegerModel) -> Iterator[bytes]:
    """The file's bytes, some at a time."""
    writer = _Writer()
    text = writer.model(model).model_dump_json(exclude_defaults=True)
    yield from file_pieces(writer.tensors, {METADATA_KEY: text})


def to_bytes(model: IntegerModel) -> bytes:
    return b"".join(to_pieces(model))


def from_bytes(data: Contents) -> IntegerModel:
    """`data` has to be what `to_bytes` gave. The model reads its integers where they lie."""
    stored = schema.IntegerModel.model_validate_json(read_metadata(data)[METADATA_KEY])
    return from_schema(stored, view_tensors(data))


def from_schema(stored: schema.IntegerModel, tensors: Mapping[str, Numeric]) -> IntegerModel:
    return _Reader(stored, tensors).model()


class _Writer:
    """Gives each value, constant and operation its place when it first meets it."""

    def __init__(self) -> None:
        self.tensors: dict[str, Numeric] = {}
        self.values: dict[Value, int] = {}
        self.constants: dict[Constant, int] = {}
        self.operations: dict[Fused, int] = {}

    def model(self, model: IntegerModel) -> schema.IntegerModel:
        program = model.program
        encoder = self.side(program.encoder) if program.encoder else None
        decoder = self.side(program.decoder)
        greedy = self.region(program.greedy)
        sampled = self.region(program.sampled)
        follower = self.region(program.follower)
        operations = [self.operation(operation) for operation in self.operations]
        shown = [_optional_place(self.values, value) for value in program.shown]
        return schema.IntegerModel(
            format=3,
            options=program.options.model_dump(mode="json", exclude_none=True),
            numbers=model.formats.name,
            weight_bits=model.formats.weight_bits,
            sampler=stored_name(model.sampler),
            width=program.width,
            source_vocabulary=program.source_vocabulary,
            values=[self.value(value) for value in self.values],
            constants=[self.array(constant()) for constant in self.constants],
            operations=operations,
            encoder=encoder,
            decoder=decoder,
            shown=shown,
            greedy=greedy,
            sampled=sampled,
            follower=follower,
        )

    def side(self, side: Side[Fused]) -> schema.Side:
        return schema.Side(
            label=side.label,
            causal=side.causal,
            max_length=side.max_length,
            max_steps=side.max_steps,
            before=self.region(side.before),
            step=self.region(side.step),
            after=self.region(side.after),
            output=self.region(side.output),
            held=[_place(self.values, value) for value in side.held],
            result=_place(self.values, side.result),
            tail=self.region(side.tail),
            repeat=self.region(side.repeat),
        )

    def region(self, region: Region[Fused]) -> list[schema.Block]:
        return [
            schema.Block(
                operations=[_place(self.operations, operation) for operation in block.operations],
                is_layer=block.is_layer,
            )
            for block in region.blocks
        ]

    def operation(self, operation: Fused) -> schema.Operation:
        rounding = operation.rounding
        return schema.Operation(
            result=_place(self.values, operation.result),
            feed=stored_name(operation.feed),
            source=_optional_place(self.values, operation.source),
            tap=operation.tap,
            frame=operation.frame,
            keeps_mean=operation.keeps_mean,
            swapped=operation.swapped,
            weight=_optional_place(self.constants, operation.weight),
            block_scales=_optional_place(self.constants, operation.block_scales),
            cache=_optional_place(self.values, operation.cache),
            score_scale=operation.score_scale,
            scalar=stored_name(operation.scalar),
            measured=_optional_place(self.values, operation.measured),
            gains=self.table(operation.gains),
            multiplier=_optional_place(self.values, operation.multiplier),
            bias=self.table(operation.bias),
            residual=_optional_place(self.values, operation.residual),
            function=stored_name(operation.function),
            decision=stored_name(operation.decision),
            variable=_optional_place(self.values, operation.variable),
            shift=rounding.shift,
            epsilon=rounding.epsilon,
            scale=None if rounding.scale is None else self.array(rounding.scale),
            zero_point=None if rounding.zero_point is None else self.array(rounding.zero_point),
        )

    def value(self, value: Value) -> schema.Value:
        return schema.Value(
            label=value.label,
            size=value.size,
            kind=stored_name(value.kind),
            heads=value.heads,
            keys=stored_name(value.keys),
            variable=value.variable,
        )

    def table(self, table: Table | None) -> schema.Table | None:
        if table is None:
            return None
        return schema.Table(rows=_place(self.constants, table.rows), index=stored_name(table.index))

    def array(self, array: Numeric) -> schema.Array:
        """One whose elements are all alike, as most scales and absent biases are, is kept as one of them."""
        name = f"{len(self.tensors):05}"
        self.tensors[name] = np.ascontiguousarray(array.ravel()[:1] if array.min() == array.max() else array)
        return schema.Array(tensor=name, shape=list(array.shape))


class _Reader:
    def __init__(self, stored: schema.IntegerModel, tensors: Mapping[str, Numeric]) -> None:
        self.stored = stored
        self.tensors = tensors
        self.values = [self.value(value) for value in stored.values]
        self.constants = [Constant.of(self.array(array)) for array in stored.constants]
        self.operations = [self.operation(operation) for operation in stored.operations]

    def model(self) -> IntegerModel:
        stored = self.stored
        program = Program(
            options=Options.parse(stored.options),
            width=stored.width,
            source_vocabulary=stored.source_vocabulary,
            encoder=self.side(stored.encoder) if stored.encoder else None,
            decoder=self.side(stored.decoder),
            shown=tuple(_at(self.values, place) for place in stored.shown),
            greedy=self.region(stored.greedy),
            sampled=self.region(stored.sampled),
            follower=self.region(stored.follower),
        )
        formats = replace(FORMATS[stored.numbers], weight_bits=stored.weight_bits)
        return IntegerModel(program, formats, Sampler[stored.sampler.upper()])

    def side(self, stored: schema.Side) -> Side[Fused]:
        return Side(
            label=stored.label,
            causal=stored.causal,
            max_length=stored.max_length,
            max_steps=stored.max_steps,
            before=self.region(stored.before),
            step=self.region(stored.step),
            after=self.region(stored.after),
            output=self.region(stored.output),
            held=tuple(self.values[place] for place in stored.held),
            result=self.values[stored.result],
            tail=self.region(stored.tail),
            repeat=self.region(stored.repeat),
        )

    def region(self, stored: list[schema.Block]) -> Region[Fused]:
        blocks = (
            Block(tuple(self.operations[place] for place in block.operations), block.is_layer)
            for block in stored
        )
        return Region(tuple(blocks))

    def operation(self, stored: schema.Operation) -> Fused:
        return Fused(
            result=self.values[stored.result],
            feed=Feed[stored.feed.upper()],
            source=_at(self.values, stored.source),
            tap=stored.tap,
            frame=stored.frame,
            keeps_mean=stored.keeps_mean,
            swapped=stored.swapped,
            weight=_at(self.constants, stored.weight),
            block_scales=_at(self.constants, stored.block_scales),
            cache=_at(self.values, stored.cache),
            score_scale=stored.score_scale,
            scalar=Scalar[stored.scalar.upper()],
            measured=_at(self.values, stored.measured),
            gains=self.table(stored.gains),
            multiplier=_at(self.values, stored.multiplier),
            bias=self.table(stored.bias),
            residual=_at(self.values, stored.residual),
            function=Function[stored.function.upper()],
            decision=Decision[stored.decision.upper()],
            variable=_at(self.values, stored.variable),
            rounding=Rounding(
                shift=stored.shift,
                epsilon=stored.epsilon,
                scale=self.array(stored.scale) if stored.scale else None,
                zero_point=self.array(stored.zero_point) if stored.zero_point else None,
            ),
        )

    def value(self, stored: schema.Value) -> Value:
        return Value(
            label=stored.label,
            size=stored.size,
            kind=Kind[stored.kind.upper()],
            heads=stored.heads,
            keys=Keys[stored.keys.upper()],
            variable=stored.variable,
        )

    def table(self, stored: schema.Table | None) -> Table | None:
        return Table(self.constants[stored.rows], Index[stored.index.upper()]) if stored else None

    def array(self, stored: schema.Array) -> Numeric:
        tensor = self.tensors[stored.tensor]
        return (
            np.broadcast_to(tensor.ravel(), stored.shape)
            if tensor.size == 1
            else tensor.reshape(stored.shape)
        )


def _place(places: dict[Listed, int], item: Listed) -> int:
    return places.setdefault(item, len(places))


def _optional_place(places: dict[Listed, int], item: Listed | None) -> int | None:
    return None if item is None else _place(places, item)


def _at(items: list[Listed], place: int | None) -> Listed | None:
    return None if place is None else items[place]
