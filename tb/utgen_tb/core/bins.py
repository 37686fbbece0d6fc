"""Functional coverage: the cases that a core must have been through, judged by what came out of it."""

from collections.abc import Iterator
from itertools import pairwise

from utgen_golden.model.options import Options
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.rtl.ports import Fault, Refusal
from utgen_tb.core.harness import events

DEEP_AFTER_SHALLOW = "depth: deep after shallow"
SHORTEST_INPUT = "length: the shortest input"
LONGEST_INPUT = "length: the longest input"
END_SYMBOL = "length: ended by the end symbol"
LAST_POSITION = "length: ended by the last position"
TOKEN_LIMIT = "length: ended by the token limit"
SATURATION = "numbers: saturation"
TIE = "numbers: a tie for the greatest logit"
SAMPLED = "numbers: a sampled token"
KEPT_ALL = "keep: all that is held"
KEPT_SOME = "keep: less than is held"
RIGHT_GUESS = "drafts: a guess is kept"
WRONG_GUESS = "drafts: a guess is squashed"
ANOTHER_MODEL = "general: another model, with no reset"
FRAMES = "speech: a request of frames"
FLIPPED_BIT, SWAPPED_WORDS, STALE_PART = "a flipped bit", "swapped words", "a stale part"


def depth(steps: int) -> str:
    return f"depth: {steps}"


def refusal(cause: Refusal) -> str:
    return f"refusal: {cause.name.lower().replace('_', ' ')}"


def fault(cause: Fault) -> str:
    return f"fault: {cause.name.lower()}"


def damage(kind: str) -> str:
    return f"image: refused with {kind}"


def sampler(setting: str) -> str:
    return f"samplers: {setting} changes a reply"


def of_reply(options: Options, given: int, settings: Settings, reply: Reply) -> Iterator[str]:
    """The bins that the core hit with this `reply` to an input of `given` ids."""
    yield from map(depth, reply.steps)
    positions = len(reply.tokens) + (0 if options.encoder else given - (options.decoder.start is None))
    ended = reply.tokens[-1] in options.decoder.ends
    full = positions == options.decoder.max_length
    lengths = input_lengths(options)
    cases = {
        DEEP_AFTER_SHALLOW: any(before < after for before, after in pairwise(reply.steps)),
        SHORTEST_INPUT: given == lengths[0],
        LONGEST_INPUT: given == lengths[-1],
        END_SYMBOL: ended,
        LAST_POSITION: full and not ended,
        TOKEN_LIMIT: not (full or ended),
        SAMPLED: settings.inverse_temperature > 0,
        FRAMES: options.speech is not None,
    }
    yield from (name for name, hit in cases.items() if hit)


def input_lengths(options: Options) -> range:
    if options.encoder is None and options.decoder.start is not None:
        return range(options.decoder.max_length)
    return range(1, (options.encoder or options.decoder).max_length + 1)


def possible(design: Design, *others: Design) -> list[str]:
    """Every bin that a core of this shape can hit. A general core may be given `others` too."""
    model, config = design.model, design.config
    talks, keeps = config.has_conversations, config.has_conversations and config.traits.keeps
    limits = design.model.options.decoder
    several_tokens = limits.max_length > 1
    conditions = {
        **dict.fromkeys(map(depth, range(1, limits.max_steps + 1)), True),
        DEEP_AFTER_SHALLOW: model.options.halting is not None and limits.max_steps > 1 and several_tokens,
        **dict.fromkeys((SHORTEST_INPUT, LONGEST_INPUT, LAST_POSITION), True),
        END_SYMBOL: bool(limits.ends),
        TOKEN_LIMIT: several_tokens,
        **dict.fromkeys((SATURATION, TIE, SAMPLED, refusal(Refusal.TOO_LONG)), True),
        refusal(Refusal.UNKNOWN_ID): not design.host_encoder
        and model.source_vocabulary < 1 << design.id_bits,
        refusal(Refusal.PARTIAL_VECTOR): design.position_beats > 1,
        **dict.fromkeys(events(design), True),
        "stall: a later token": several_tokens,
        **dict.fromkeys(map(sampler, ("top_k", "top_p", "min_p")), talks),
        sampler("repetition_penalty"): talks and config.penalty,
        refusal(Refusal.NO_PENALTY): talks and not all(each.config.penalty for each in (design, *others)),
        **dict.fromkeys(map(refusal, (Refusal.NOT_HELD, Refusal.NO_CONVERSATION)), talks),
        KEPT_ALL: keeps and several_tokens,
        KEPT_SOME: keeps and several_tokens and config.traits.rewinds,
        **dict.fromkeys((RIGHT_GUESS, WRONG_GUESS), config.guesses),
        **dict.fromkeys(
            map(damage, (FLIPPED_BIT, SWAPPED_WORDS, STALE_PART)), design.executable.has_checksums
        ),
        **dict.fromkeys(map(fault, (Fault.READ, Fault.WRITE, Fault.IMAGE)), design.window),
        fault(Fault.MISFIT): design.capacity,
        ANOTHER_MODEL: others,
        FRAMES: any(each.model.options.speech for each in (design, *others)),
    }
    return [name for name, condition in conditions.items() if condition]
