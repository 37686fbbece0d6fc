"""Samples as prompts. A language model's are often windows of running text, which leave no room to reply."""

from utgen_golden.reference.model import Model

SHORTEST_REPLY = 16  # tokens; or half of a short context
ROOM_MADE = 48  # tokens; or three quarters of a short context


def as_prompt(model: Model, ids: list[int]) -> list[int]:
    """`ids`, or only their opening if the context would cut the reply to them short."""
    context = model.decoder.max_length
    room = model.longest_input - len(ids) + 1
    if model.encoder or room >= min(SHORTEST_REPLY, context // 2) or _is_whole_request(model, ids, room):
        return ids
    return ids[: model.longest_input + 1 - min(ROOM_MADE, 3 * context // 4)]


def _is_whole_request(model: Model, ids: list[int], room: int) -> bool:
    """A long question may have a short answer, which then ends by itself."""
    ends = model.options.decoder.ends
    return room > 1 and bool(ends) and model.decode(ids).tokens[-1] in ends
