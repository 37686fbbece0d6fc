"""Takes out of a vector's constants what all its elements share, where only layer norms would see it."""

from dataclasses import replace

import numpy as np

from utgen_golden.ir.operations import Add, Assign, Lookup, Normalize, Operation, Product
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Numeric, Table, Value

_DOMINANT = 4  # A host can read the stream, so a mean stays unless it is this many times the rest.


def centre_writers(program: Program[Operation]) -> Program[Operation]:
    if program.options.norm != "layer":
        return program
    handed_over = {side.result for side in program.sides}

    def is_only_normalized(value: Value, seen: set[Value]) -> bool:
        seen.add(value)
        return value not in handed_over and all(
            reader.result.heads == 1 and not reader.keeps_mean
            if isinstance(reader, Normalize)
            else isinstance(reader, Add | Assign)
            and (reader.result in seen or is_only_normalized(reader.result, seen))
            for reader in program.readers[value]
        )

    def rule(operation: Operation) -> list[Operation]:
        match operation:
            case Lookup(table=Table() as table) if is_only_normalized(operation.result, set()):
                return [replace(operation, table=table.map(_centred))]
            case Product(weight=weight, bias=bias) if is_only_normalized(operation.result, set()):
                return [
                    replace(operation, weight=weight.map(lambda x: _centred(x.T).T), bias=bias.map(_centred))
                ]
        return [operation]

    return program.rewritten(rule)


def _centred(rows: Numeric) -> Numeric:
    means = rows.mean(axis=1, keepdims=True)
    shared = np.square(means).sum() * rows.shape[1]
    rest = np.einsum("ij,ij->", rows, rows) - shared
    return rows - means if shared > _DOMINANT**2 * rest else rows
