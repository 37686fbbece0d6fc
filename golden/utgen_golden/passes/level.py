"""Works out what equalisation takes from all of a position's logits alike.

No softmax sees that level, but the repetition penalty does, since it goes by a logit's sign.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from utgen_golden.ir.operations import Operation, Product
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Kind, Numeric, Table, Value
from utgen_golden.passes.equalisation.equalise import Equalised

LEVEL = "level"


def add_level(original: Program[Operation], canonical: Equalised) -> Equalised:
    """With one more row beside the head: any id's logit as it is now, less what it was."""
    program = canonical.program
    was, head = (each.makers[each.decoder.result] for each in (original, program))
    assert isinstance(was, Product) and isinstance(head, Product)
    factor, offset = (found.get(head.x) for found in (canonical.factors, canonical.offsets))

    @cache
    def row_and_bias() -> tuple[Numeric, Numeric]:
        id_ = int(head.bias.rows().argmax())  # A bias that rules an id out would drown the difference.
        old_row = was.weight()[[id_]]
        row = head.weight()[[id_]] - old_row / (factor() if factor else 1)
        lost = old_row @ offset() if offset else 0
        return row, np.reshape(head.bias.rows()[0, id_] - was.bias.rows()[0, id_] - lost, (1, 1))

    weight = Constant((1, head.x.size), lambda: row_and_bias()[0])
    bias = Table(Constant((1, 1), lambda: row_and_bias()[1]))
    level = replace(head, result=Value(LEVEL, 1, Kind.LOGIT), weight=weight, bias=bias)
    levelled = program.rewritten(lambda operation: [head, level] if operation is head else [operation])
    return replace(canonical, program=levelled)
