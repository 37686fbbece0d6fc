"""The choices that make a core. Each is declared here alone, and becomes a keyword and a flag.

A command says which it takes with `**choices: Unpack[SomeChoices]`. Nothing heavy is imported here, since
`utgen --help` reads this.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Literal, ParamSpec, TypedDict, TypeVar, cast, get_args, get_origin

from utgen_golden.support.errors import InputError, flag
from utgen_golden.support.output import PathLike

Encoder = Literal["chip", "host"]
Weights = Literal["builtin", "loadable"]
Reset = Literal["high", "low"]
Platform = Literal["fpga", "asic"]
Numbers = Literal["auto", "static", "dynamic"]
Memory = Literal["chip", "external"]
On = Literal["float", "integer", "verilator", "icarus"]
Draft = Literal["auto", "off"]
WeightBits = Literal[8, 6, 5, 4]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Choice:
    """A `default` of None leaves the choice to the given core, or else to what suits the model."""

    help: str
    default: object = None
    metavar: str | None = None


class NumberChoices(TypedDict, total=False):
    """Those on which tokens, steps and probabilities depend, and whether they must follow float."""

    calibration: Annotated[
        PathLike | None, Choice("Sample inputs, one a line, in place of the model's own.", metavar="FILE")
    ]
    numbers: Annotated[
        Numbers, Choice("Ranges fixed by calibration (static), or found as the core runs (dynamic).", "auto")
    ]
    context: Annotated[
        int | None,
        Choice(
            "The most positions: by default the model's own, but for a published one at most 512, or "
            "4,096 in `chat` and `serve`.",
            metavar="N",
        ),
    ]
    weight_bits: Annotated[WeightBits | None, Choice("By default 8. With fewer, the output layer keeps 8.")]
    repetition_penalty: Annotated[
        float | None,
        Choice("Penalise repeated ids by this, and not as the model says; 1 is none.", metavar="P"),
    ]
    allow_drift: Annotated[bool, Choice("Go on even if the integers do not follow the float model.", False)]


class PortChoices(TypedDict, total=False):
    """The fields of a `MemoryPort`, which has their defaults."""

    ports: Annotated[
        int | None, Choice("AXI4 masters that read together: 1, 2, 4 and so on to 32.", metavar="N")
    ]
    bus_bits: Annotated[
        int | None,
        Choice("A memory port's data width: 32, 64 and so on to 1024; by default 128.", metavar="N"),
    ]
    address_bits: Annotated[
        int | None, Choice("A port's address width: 16 to 64; by default 64.", metavar="N")
    ]
    burst_beats: Annotated[
        int | None,
        Choice("The longest burst: up to 256 beats; by default 32, or 8 times --ports.", metavar="N"),
    ]
    buffer: Annotated[
        int | None,
        Choice(
            "Room on chip for weights that are fetched ahead; by default 512 for each lane. A looped block "
            "that fits is fetched only once a request.",
            metavar="BYTES",
        ),
    ]


class DraftChoices(TypedDict, total=False):
    draft: Annotated[
        Draft | None,
        Choice("Guess the next tokens in spare slots, where memory limits the speed; by default auto."),
    ]


class SlotChoices(DraftChoices, total=False):
    slots: Annotated[
        int | None,
        Choice(
            "Positions that share each pass over the weights, up to 16: by default 1 on chip, and with "
            "external memory as many as the lanes can serve.",
            metavar="N",
        ),
    ]


class GeneralChoices(TypedDict, total=False):
    general: Annotated[
        bool, Choice("Make a core that runs any model from its image, up to its --context.", False)
    ]
    max_width: Annotated[
        int | None,
        Choice("A general core's widest model: by default the larger of 1,024 and this one.", metavar="N"),
    ]
    max_instructions: Annotated[
        int | None,
        Choice(
            "A general core's longest program: by default the larger of 512 and this model's.", metavar="N"
        ),
    ]


class PlacementChoices(NumberChoices, PortChoices, SlotChoices, GeneralChoices, total=False):
    """All of those, and what lies on the chip."""

    encoder: Annotated[Encoder | None, Choice("Where the encoder runs. With host, see `utgen encode`.")]
    memory: Annotated[
        Memory | None,
        Choice("Where weights, K and V lie: by default external for a published model, else chip."),
    ]


class LaneChoices(NumberChoices, SlotChoices, GeneralChoices, total=False):
    lanes: Annotated[
        int | None, Choice("Multipliers for matrix work; the default suits the model.", metavar="N")
    ]


class StepChoices(TypedDict, total=False):
    steps: Annotated[
        int | None, Choice("The most steps for each position, in place of a looped model's own.", metavar="N")
    ]


class PackChoices(NumberChoices, StepChoices, DraftChoices, total=False):
    """All that an image depends on, besides its core."""


class DesignChoices(LaneChoices, PlacementChoices, StepChoices, total=False):
    """All that a core's cycles and cost depend on."""


class CoreChoices(DesignChoices, total=False):
    """Those, and how the core is written."""

    weights: Annotated[
        Weights, Choice("Whether weights on chip are there at power-up, or a host must load them.", "builtin")
    ]
    reset: Annotated[Reset, Choice("The level that resets: high on the port rst, or low on rst_n.", "high")]
    platform: Annotated[
        Platform,
        Choice("With asic, each RAM is a macro with a read enable, and weights are loadable.", "fpga"),
    ]
    name: Annotated[
        str, Choice("The top module, and the prefix of every module and file.", "utgen_core", "NAME")
    ]


class TargetChoices(TypedDict, total=False):
    core: Annotated[
        PathLike | None,
        Choice("A core that exists, such as a general one, on which to run MODEL.", metavar="CORE"),
    ]


class RunChoices(DesignChoices, TargetChoices, total=False):
    """For a command that runs a model, on a core of its own or on one that exists."""


class SamplingChoices(RunChoices, total=False):
    """Those, and the flags for a draw. Each Python function has its own defaults for these."""

    temperature: Annotated[float, Choice("Sample at this temperature; 0 is greedy.", metavar="T")]
    top_k: Annotated[int, Choice("Draw from the K likeliest ids; 0 is all.", metavar="K")]
    top_p: Annotated[
        float, Choice("Draw from the likeliest ids whose probabilities add up to P.", metavar="P")
    ]
    min_p: Annotated[
        float, Choice("Draw from the ids that are at least P times as likely as the best.", metavar="P")
    ]


class SocChoices(LaneChoices, TargetChoices, total=False):
    pass


class AllChoices(CoreChoices, TargetChoices, total=False):
    pass


def keywords(choices: type) -> list[tuple[inspect.Parameter, Choice]]:
    """A keyword for each key of one of the classes above."""
    declared = {name: get_args(annotation) for name, annotation in choices.__annotations__.items()}
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    return [
        (keyword(name, default=choice.default, annotation=kind), choice)
        for name, (kind, choice) in declared.items()
    ]


def split_signature(function: Callable[..., object]) -> tuple[list[inspect.Parameter], type]:
    """A function's own parameters, and the class of its `**choices`."""
    *own, choices = inspect.signature(function).parameters.values()
    return own, get_args(choices.annotation)[0]


def takes_choices(
    **defaults: object,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Spell a function's `**choices` out in its signature and its help, some perhaps with other defaults."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        own, choices = split_signature(function)
        declared = keywords(choices)
        added = [
            keyword.replace(default=defaults.get(keyword.name, keyword.default)) for keyword, _ in declared
        ]
        signature = inspect.signature(function).replace(parameters=[*own, *added])

        @functools.wraps(function)
        def command(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            if named.get("platform") == "asic":  # Its RAMs have no initial contents.
                named.setdefault("weights", "loadable")
            bound = signature.bind(*arguments, **named)
            bound.apply_defaults()
            return function(*bound.args, **bound.kwargs)

        command.__signature__ = signature  # type: ignore[attr-defined]
        helps = (f"{keyword.name}: {choice.help}" for keyword, choice in declared)
        command.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *helps])
        return command

    return decorate


def checked(choices: Mapping[str, object]) -> AllChoices:
    """Every choice: as given, if it is of its kind, or else its default."""
    values = {}
    for keyword, _ in keywords(AllChoices):
        value = values[keyword.name] = choices.get(keyword.name, keyword.default)
        if value is not None or keyword.default is not None:
            _check(keyword.name, value, keyword.annotation)
        if isinstance(value, Integral) and keyword.annotation is not bool:  # NumPy's too
            values[keyword.name] = int(value)
    return cast(AllChoices, values)


def _check(name: str, value: object, kind: type) -> None:
    kinds = (kind, *get_args(kind))
    if allowed := [value for part in kinds if get_origin(part) is Literal for value in get_args(part)]:
        fits = value in allowed
        cure = " or ".join(map(repr, allowed))
    elif kind is bool:
        fits = value in (True, False)
        cure = "True or False"
    elif int in kinds:
        fits = isinstance(value, Integral) and int(value) >= 1
        cure = "a whole number from 1"
    elif float in kinds:
        fits = isinstance(value, Real) and 0 < float(value) < math.inf
        cure = "a number above 0"
    elif kind is str:
        fits = isinstance(value, str)
        cure = "text"
    else:
        fits = hasattr(value, "__fspath__") or isinstance(value, str)
        cure = "the path of a file"
    if not fits:
        raise InputError(f"{flag(name)} is {value!r:.60}; give {cure}")
