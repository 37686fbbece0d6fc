"""What passes between the engine and the buses around it."""

from dataclasses import dataclass

from amaranth import Signal, signed
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import Out

from utgen_golden.numbers import RANDOM_BITS, SHARE_FRACTION
from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Region

RESET_CYCLES = 4  # the shortest reset


@dataclass(frozen=True)
class Parameter:
    """A parameter of the top's Verilog, which is the constant value of its `outputs`."""

    name: str
    width: int
    default: int
    outputs: tuple[str, ...]
    meaning: str

    @property
    def literal(self) -> str:
        return f"{self.width}'b{self.default:0{self.width}b}"


def request_layout(id_bits: int) -> data.StructLayout:
    return data.StructLayout({"data": id_bits, "last": 1})


def received_layout(config: Config) -> data.StructLayout:
    """A beat that `closes` a request's frames brings no id. They may have ended in a `partial` position."""
    closing = {"closes": 1, "partial": 1} if config.bands else {}
    return data.StructLayout({**request_layout(config.id_bits).members, **closing})


def reply_layout(id_bits: int) -> data.StructLayout:
    return data.StructLayout({"token": id_bits, "probability": 16, "steps": 8, "last": 1})


# The fields of `utgen_golden.model.settings.Settings`.
SETTINGS = data.StructLayout(
    {
        "token_limit": 16,
        "step_limit": 8,
        "threshold": 16,
        "inverse_temperature": 16,
        "seed": RANDOM_BITS,
        "top_k": 16,
        "top_p": SHARE_FRACTION,
        "min_p": SHARE_FRACTION,
        "repetition_penalty": 16,
        "keep": 16,
        "conversation": 8,
    }
)


class Refusal(enum.Enum, shape=3):
    """Why a request got the error beat."""

    NONE = 0
    TOO_LONG = 1
    UNKNOWN_ID = 2
    PARTIAL_VECTOR = 3
    NOT_HELD = 4
    NO_CONVERSATION = 5
    NO_PENALTY = 6  # Its integers are an earlier release's, or a general core has too few marks.


class Fault(enum.Enum, shape=3):
    """Why a core with external memory gave a request up."""

    NONE = 0
    READ = 1  # SLVERR or DECERR
    WRITE = 2
    IMAGE = 3  # another core's, or none, or damaged
    ADDRESS = 4  # the window passes the port's last address
    MISFIT = 5  # a general core's image is for other lanes or slots, or needs more than the core has


# A pulse for each guess that is admitted or confirmed, and for each pass that works towards a token.
DRAFT_EVENTS = data.StructLayout({"guesses": 1, "guesses_kept": 1, "passes": 1})


def saturation_count(config: Config) -> range:
    """In one cycle: a group's, or all those of a guess that has just been confirmed."""
    return range(1 << 24 if config.slots.drafts else config.geometry.rows + 1)


def published_layout(config: Config) -> data.StructLayout:
    """A group of a region's elements. `first` marks its first. With drafts, several slots publish at once."""
    values = data.ArrayLayout(signed(config.formats.activation_bits), config.geometry.rows)
    whose = {"slot": range(config.slots.count)} if config.slots.drafts else {}
    return data.StructLayout({"region": Region, "first": 1, "values": values, **whose})


class AxiStream(wiring.PureInterface):
    """A core's request or reply. Only a reply has `tuser`."""

    tdata: Signal
    tuser: Signal
    tvalid: Signal
    tready: Signal
    tlast: Signal


class LoadPort(wiring.PureInterface):
    """The write ports of the RAMs that hold a model's numbers. `enable` has a bit for each."""

    enable: Signal
    address: Signal
    data: Signal
    narrow_address: Signal
    narrow_data: Signal


def load_signature(config: Config) -> wiring.Signature:
    widths, depths = zip(*config.image_sizes.values(), strict=True)
    address = Out(range(max(2, *depths)))
    members = {"enable": Out(len(widths)), "address": address, "data": Out(max(widths))}
    if narrow := [config.image_sizes[memory][0] for memory in config.narrow_rings]:
        members |= {"narrow_address": address, "narrow_data": Out(max(narrow))}
    return wiring.Signature(members)
