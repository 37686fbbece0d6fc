"""What each operation is a part of, for the breakdown of a request's cycles."""

from utgen_golden.ir.fused import Decision, Feed, Fused, Scalar
from utgen_golden.ir.program import Block, Program, Side
from utgen_golden.ir.values import Value


def activities(program: Program[Fused]) -> dict[Value, str]:
    """By the operation's result."""
    found = {}
    for side in program.sides:
        for block in (block for region in side.regions.values() for block in region.blocks):
            transition = _start_of_transition(block)
            for index, operation in enumerate(block.operations):
                rest = (
                    "embedding"
                    if not block.is_layer
                    else "projections"
                    if index < transition
                    else "transition"
                )
                found[operation.result] = _particular(operation, side) or rest
    found |= {operation.result: "guessing" for operation in program.follower}
    choosing = (*program.decoder.output, *program.greedy, *program.sampled)
    return found | {operation.result: "output" for operation in choosing}


def _particular(operation: Fused, side: Side[Fused]) -> str | None:
    if operation.keys:
        return "attention"
    if operation.decision is Decision.HALT or operation.target in side.held[:1]:
        return "halting"
    return "norms" if operation.scalar in (Scalar.NORM, Scalar.NARROW) else None


def _start_of_transition(block: Block[Fused]) -> int:
    """It follows the last context's projection."""
    feeds = [operation.feed for operation in block.operations]
    contexts = [index for index, feed in enumerate(feeds) if feed is Feed.VALUES]
    if not (contexts and block.is_layer):
        return len(feeds)
    made = block.operations[contexts[-1]].result
    later = (index for index, operation in enumerate(block.operations) if operation.source is made)
    return feeds.index(Feed.WEIGHTS, next(later)) + 1
