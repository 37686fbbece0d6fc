"""Passes that move work from run time into constants. Fusing drops what they leave unread."""

from dataclasses import replace

import numpy as np

from utgen_golden.ir.operations import Add, Convert, Lookup, Normalize, Operation, Pick, Product, Scale, Weigh
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Index, Numeric, Table, Value


def fold_step_signal(program: Program[Operation]) -> Program[Operation]:
    """Products read the state without the step's signal, and get a bias for each step in its place.

    K and V get none, so they stop changing once their position halts. The signal would add the same to all
    of a query's scores, which the softmax drops, and the same to every V, which the output projection adds.
    That does not hold where K and V are reused, since those of different steps then meet, nor where a gate
    comes before the projection.
    """
    changes: dict[Operation, Operation] = {}

    def add_by_step(product: Operation, term: Constant) -> None:
        latest = changes.get(product, product)
        assert isinstance(latest, Product)
        bias = latest.bias.rows
        changes[product] = replace(latest, bias=Table(term.map(lambda rows: rows + bias()), Index.STEP))

    for stepped in program:
        match stepped:
            case Add(x=row, y=plain) if (signal := _step_signal(program, row)) is not None:
                pass
            case _:
                continue
        readers = program.readers[stepped.result]
        for product in (reader for reader in readers if isinstance(reader, Product)):
            changes[product] = replace(product, x=plain)
            term = _through(product.weight, signal)
            match program.readers[product.result]:
                case [Convert(result=cache)] if not (
                    program.options.reuses or program.options.attention_gate
                ):
                    for weigh in (reader for reader in program.readers[cache] if isinstance(reader, Weigh)):
                        [projection] = program.readers[weigh.result]
                        assert isinstance(projection, Product)
                        add_by_step(
                            projection, _through(projection.weight, _shared(term, cache, weigh.result))
                        )
                case _:
                    add_by_step(product, term)
        others = [reader for reader in readers if not isinstance(reader, Product)]
        if all(
            isinstance(reader, Add) and isinstance(program.makers[reader.x], Product) for reader in others
        ):
            for residual in others:
                changes[residual] = residual.reading(stepped.result, plain)
                add_by_step(program.makers[residual.inputs[0]], signal)
    return program.replacing(changes)


def fold_norms(program: Program[Operation]) -> Program[Operation]:
    """A norm that only products read needs no operation of its own: its gains and its bias go into theirs.

    A matrix that is also an embedding must stay as it is, and so must what the encoder hands over.
    """
    picked = {operation.weight for operation in program if isinstance(operation, Pick)}
    handed_over = {side.result for side in program.sides}
    changes: dict[Operation, Operation] = {}
    for scale in program:
        if isinstance(scale, Scale) and isinstance(program.makers[scale.x], Normalize):
            readers = program.readers[scale.result]
            products = [
                reader for reader in readers if isinstance(reader, Product) and reader.weight not in picked
            ]
            if len(products) == len(readers) and scale.result not in handed_over:
                changes |= {product: _after(product, scale) for product in products}
    return program.replacing(changes)


def share_heads(rows: Numeric, cache: Value, context: Value) -> Numeric:
    """From an element for each of V's to one for each of the context's."""
    by_head = rows.reshape(*rows.shape[:-1], cache.heads, -1)
    return np.repeat(by_head, context.heads // cache.heads, axis=-2).reshape(*rows.shape[:-1], -1)


def _step_signal(program: Program[Operation], value: Value) -> Constant | None:
    match program.makers[value]:
        case Lookup(table=Table(rows=rows, index=Index.STEP)):
            return rows
    return None


def _through(weight: Constant, rows: Constant) -> Constant:
    return rows.map(lambda x: x @ weight().T, (rows.shape[0], weight.shape[0]))


def _shared(rows: Constant, cache: Value, context: Value) -> Constant:
    return rows.map(lambda x: share_heads(x, cache, context), (rows.shape[0], context.size))


def _after(product: Product, scale: Scale) -> Product:
    assert scale.bias is not None
    moved = _through(product.weight, scale.bias.rows)
    weight = product.weight.map(lambda weight: weight * scale.gains.rows())
    return replace(product, x=scale.x, weight=weight, bias=product.bias.map(lambda bias: bias + moved()))
