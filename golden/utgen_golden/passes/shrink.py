"""Halves a large embedding, which beside weights of fewer bits would be up to an eighth of the image."""

from collections.abc import Iterator

import numpy as np

from utgen_golden.ir.operations import Lookup, Operation, Scale
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Index, Kind, Table
from utgen_golden.passes.builder import like

LARGE_EMBEDDING = 1 << 25  # elements


def shrink_embeddings(program: Program[Operation]) -> Program[Operation]:
    """A table that is looked up has 32 bits. As the gains of a vector of ones it has 16."""

    def rule(operation: Operation) -> Iterator[Operation]:
        match operation:
            case Lookup(result=row, table=Table(index=Index.TOKEN) as table) if _is_large(table):
                ones = like(row, f"{row.label}.ones", Kind.OWN)
                yield Lookup(ones, Table.of(np.ones(row.size)))
                yield Scale(row, ones, table)
            case _:
                yield operation

    return program.rewritten(rule)


def _is_large(table: Table) -> bool:
    return bool(np.prod(table.rows.shape) >= LARGE_EMBEDDING)
