"""`utgen.decode`: a model's replies, from the golden models, the RTL or a board."""

import reprlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Unpack

from utgen.choices import On, RunChoices, takes_choices
from utgen.cores.decoding import at_threshold, default_backend, run_inputs, token_limit
from utgen.cores.drafts import Drafts, for_replay
from utgen.cores.inputs import Inputs, listed, parse_inputs, require_text
from utgen.cores.recordings import Recording, recordings
from utgen.cores.results import Decoded, workload_of
from utgen.cores.subject import ModelLike, Subject
from utgen.notebook import ShownList
from utgen.runtime.completion import Completion
from utgen.runtime.dialogue import chat_ids
from utgen.runtime.opening import open_backend
from utgen.runtime.scheduler import Scheduler
from utgen.runtime.transcription import Transcription
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import InputError
from utgen_hdl.perf.estimate import replay

_STATIC_CURE = "give --numbers dynamic, or samples like this input with --calibration"


@takes_choices()
def decode(
    model: ModelLike,
    inputs: Inputs,
    *,
    on: On | None = None,
    ids: bool = False,
    chat: bool = False,
    max_tokens: int | None = None,
    temperature: float = 0,
    top_k: int = 0,
    top_p: float = 1,
    min_p: float = 0,
    seed: int = 0,
    threshold: float | None = None,
    system: str | None = None,
    language: str | None = None,
    device: str | None = None,
    on_text: Callable[[str], object] | None = None,
    **choices: Unpack[RunChoices],
) -> list[Decoded]:
    """Decode each input, which is text, or with `ids` numbers in text, or a list of ids.

    It runs `on` the integer model, or given a `core` on Verilator, unless another is chosen.

    Decoding is greedy unless there is a `temperature`; `top_k`, `top_p` and `min_p` then cut ids out of the
    draw. On a simulator the replies come out of the RTL, and `CheckFailed` is raised unless they equal the
    integer model's. With a `device`, they come from the core on that board. `chat` wraps each input in the
    model's chat template, after any `system` message, and also ends a reply where that ends a turn. If the
    model has a tokenizer and runs on no simulator, `on_text` is given the text of each reply piece by piece,
    and then a line end. `threshold` replaces the model's own for halting.

    For a speech model each input is a sound file. Without a `language`, such as "en", the core detects it.
    """
    on = on or default_backend(choices, device)
    penalty = None
    if on != "float":  # It is a register, so the core stays the same.
        penalty, choices["repetition_penalty"] = choices["repetition_penalty"], None
    settings = Settings.sampling(
        temperature, seed, top_k=top_k, top_p=top_p, min_p=min_p, repetition_penalty=penalty
    )
    settings = replace(settings, token_limit=token_limit(max_tokens))
    subject, settings = at_threshold(
        Subject(model, **choices), settings, threshold, by_register=on != "float"
    )
    given = listed(inputs)
    on_text = on_text if subject.model.tokenizer and on in ("float", "integer") else None
    if subject.model.options.speech:
        sounds = recordings(subject.model, given, ids or chat or system is not None)
        return _transcribe(subject, sounds, on, device, settings, language, on_text)
    if language is not None:
        raise InputError("--language is for a model that takes speech; leave it out")
    require_text(subject.model, "decode")
    parsed = _parse(subject, given, ids, chat, system)
    if chat:
        subject = _ending_at_turns(subject)
    if (
        device is None
        and subject.choices["numbers"] == "auto"
        and not subject.model.options.needs_dynamic_numbers
    ):
        results = _run_in_numbers_that_fit(subject, parsed, on, settings)
        if on_text:  # No text could be shown while it might yet be taken back.
            on_text("".join(f"{result.text}\n" for result in results))
    elif on_text or device is not None:
        with open_backend(subject, on, device) as backend, Scheduler(backend) as scheduler:
            results = [_stream(scheduler, Completion(subject, each, settings), on_text) for each in parsed]
    else:
        results = run_inputs(subject, parsed, on, settings)
    _warn_of_saturation(subject, results)
    if on in ("integer", "icarus") and device is None:
        results = _with_predicted_drafts(subject, results, settings)
    if ids or subject.model.tokenizer is None:
        return ShownList(results)
    # Spelled from its ids, an input would come back with the template around it.
    return ShownList(
        replace(result, input=text) if isinstance(text, str) else result
        for text, result in zip(given, results, strict=True)
    )


def _transcribe(
    subject: Subject,
    sounds: list[Recording],
    on: On,
    device: str | None,
    settings: Settings,
    language: str | None,
    on_text: Callable[[str], object] | None,
) -> list[Decoded]:
    transcriptions = [
        Transcription(subject, sound, settings, language, exact=on == "float") for sound in sounds
    ]
    results: list[Decoded] = []
    with open_backend(subject, on, device) as backend, Scheduler(backend) as scheduler:
        for transcription in transcriptions:
            results.append(transcription.run(scheduler, on_text))
            if on_text:
                on_text("\n")
    _warn_of_saturation(subject, results)
    return ShownList(results)


def _parse(
    subject: Subject,
    inputs: Sequence[str | PathLike[str] | Sequence[int]],
    ids: bool,
    chat: bool,
    system: str | None,
) -> list[list[int]]:
    if system is not None and not chat:
        raise InputError("--system goes into the chat template; give --chat too")
    parsed = parse_inputs(subject.model, inputs, ids, chat)
    if system is None:
        return parsed
    opening = {"role": "system", "content": system}
    return [chat_ids(subject.model, [opening, {"role": "user", "content": str(text)}]) for text in inputs]


def _stream(scheduler: Scheduler, completion: Completion, on_text: Callable[[str], object] | None) -> Decoded:
    completion.run(scheduler, on_text)
    if on_text:
        on_text("\n")
    return completion.result()


def _ending_at_turns(subject: Subject) -> Subject:
    """A stored core keeps the end ids that it was built with, so its replies are cut afterwards."""
    chatting = subject.for_chat()
    ends = chatting.model.options.decoder.ends
    if subject.has_built_in_ends and ends != subject.model.options.decoder.ends:
        warnings.warn(
            "the core does not stop where the chat template ends a turn, so its replies are cut there, and a "
            f"host must do the same, as its datasheet says. For a core that stops, set eos_token_id to "
            f"{list(ends)} in the model's generation_config.json",
            stacklevel=1,
        )
    return chatting


def _run_in_numbers_that_fit(
    subject: Subject, inputs: list[list[int]], on: On, settings: Settings
) -> list[Decoded]:
    """`auto` knows only the samples. An input that its static ranges do not hold gets dynamic ones."""
    results = run_inputs(subject, inputs, on, settings)
    places = [place for place, result in enumerate(results) if result.saturations]
    if places and subject.numbers == "static":
        warnings.warn(
            f"static numbers saturate on {_inputs([results[place] for place in places])}, so dynamic ones "
            f"were taken there. A core that `generate` writes would have static ones; {_STATIC_CURE}",
            stacklevel=1,
        )
        dynamic = Subject(subject.model, **subject.choices | {"numbers": "dynamic"})
        again = run_inputs(dynamic, [inputs[place] for place in places], on, settings)
        for place, result in zip(places, again, strict=True):
            results[place] = result
    return results


def _with_predicted_drafts(subject: Subject, results: list[Decoded], settings: Settings) -> list[Decoded]:
    """Only a reply of several tokens can gain anything."""
    if all(len(result.tokens) == 1 for result in results) or not subject.may_draft:
        return results
    try:
        design = subject.design()
    except InputError:  # The integer model runs even what no core could hold.
        return results

    def drafts(result: Decoded) -> Drafts:
        workload = workload_of(subject.model, result)
        estimate = replay(for_replay(subject, design, workload), workload, settings, waits=False)
        return Drafts.replayed(len(result.tokens), estimate)

    return (
        [replace(result, drafts=drafts(result)) for result in results] if design.config.guesses else results
    )


def _warn_of_saturation(subject: Subject, results: list[Decoded]) -> None:
    if saturated := [result for result in results if result.saturations]:
        is_static = subject.choices["numbers"] == "static"
        cure = _STATIC_CURE if is_static else "compare it with the reply from --on float"
        warnings.warn(
            f"the integers saturate on {_inputs(saturated)}, so the reply may be wrong; {cure}", stacklevel=1
        )


def _inputs(results: list[Decoded]) -> str:
    others = f" and {len(results) - 1} more" if len(results) > 1 else ""
    return f"input {reprlib.repr(results[0].input)}{others}"
