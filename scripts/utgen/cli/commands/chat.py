"""`utgen chat`."""

import io
import re
import sys
from collections.abc import Iterator
from typing import Annotated, Unpack

import utgen
from utgen.choices import SamplingChoices
from utgen.cli.arguments import DEVICE, MaxTokensOption, ModelArgument, OnOption, SeedOption, SystemOption
from utgen.cli.display import show_error, tell, write
from utgen.cli.outcome import JsonSwitch, Outcome
from utgen_golden.support.errors import InputError

_NEW = "/new"
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ENDINGS = {
    "end": "",
    "limit": "; stopped at --max-tokens",
    "context": f"; the context is full, and cut the reply short: {_NEW} begins again",
    "interrupted": "; interrupted",
}


def chat(
    model: ModelArgument,
    on: OnOption = "integer",
    device: Annotated[str | None, DEVICE] = None,
    system: SystemOption = None,
    max_tokens: MaxTokensOption = None,
    seed: SeedOption = 0,
    as_json: JsonSwitch = False,
    **choices: Unpack[SamplingChoices],
) -> Outcome:
    """Hold a conversation in the terminal, or with each line of standard input."""
    turns = []
    with utgen.chat(
        model,
        on=on,
        device=device,
        seed=seed,
        system=system,
        max_tokens=max_tokens,
        **choices,
    ) as conversation:
        is_typed = sys.stdin.isatty()
        for message in filter(str.strip, _typed() if is_typed else _piped()):
            if message.strip() == _NEW:
                conversation.clear()
                continue
            try:
                turns.append(conversation.say(message, None if as_json else _show))
            except InputError as error:
                if not is_typed:
                    raise
                show_error(f"{error}. That message was not sent; {_NEW} begins again.")
                continue
            if not as_json:
                write(sys.stdout, "\n")
            tell(_summary(turns[-1]))
    return Outcome({"turns": turns}, [])


def _typed() -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    tell(f"Ctrl-C stops a reply, {_NEW} begins again, and Ctrl-D leaves.")
    session = PromptSession[str](output=create_output(sys.stderr))
    while True:
        try:
            yield session.prompt("> ")
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _piped() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
    try:
        yield from (line.removesuffix("\n") for line in sys.stdin)
    except UnicodeDecodeError:
        raise InputError("standard input is not UTF-8 text; save it as UTF-8") from None


def _show(text: str) -> None:
    """A model's words must not drive the terminal."""
    write(sys.stdout, _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text))


def _summary(turn: "utgen.Turn") -> str:
    counts = (
        f"{turn.prompt_tokens - turn.kept:,} tokens in after {turn.kept:,} kept, {len(turn.tokens):,} out"
    )
    cycles = (
        "" if turn.cycles is None else f", {turn.cycles:,} cycles{' predicted' if turn.predicted else ''}"
    )
    drafts = f", {turn.drafts.tokens_per_pass:.2f} tokens a pass" if turn.drafts else ""
    harm = "; the integers saturated, so it may be wrong" if turn.saturations else ""
    return f"[{counts}{cycles}{drafts}{_ENDINGS[turn.finish]}{harm}]"
