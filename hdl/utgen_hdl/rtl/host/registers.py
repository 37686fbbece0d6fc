"""The register map. The hardware, the benches, the C header and the datasheet all read it from here.

It is public: offsets and fields may be added, but never moved.
"""

from dataclasses import asdict, dataclass
from typing import Literal

from utgen_golden.model.options import Options
from utgen_golden.model.settings import Settings
from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Region
from utgen_hdl.rtl.ports import SETTINGS

ADDRESS_BITS = 20
IDENTITY_VALUE = int.from_bytes(b"UTG\x01")

Access = Literal["read", "write", "read, write"]


@dataclass(frozen=True)
class Field:
    name: str
    low: int
    width: int
    meaning: str

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1 << self.low

    def of(self, word: int) -> int:
        return (word & self.mask) >> self.low


@dataclass(frozen=True)
class Register:
    """`words` consecutive 32-bit words. Without `fields`, each is one number."""

    name: str
    offset: int
    access: Access
    meaning: str
    fields: tuple[Field, ...] = ()
    words: int = 1


IDENTITY = Register("identity", 0x00, "read", 'The letters "UTG", then the version of this register map.')
FINGERPRINT = Register(
    "fingerprint",
    0x04,
    "read",
    "A digest of the shape, options and lanes, which an image must have too; or of a general core's sizes.",
)

BUSY = Field(
    "busy", 0, 1, "A request has begun and its reply has not all been taken, or an abort is not over."
)
LOADED = Field("loaded", 1, 1, "The weights are whole. Requests wait until they are.")
LOADING = Field("loading", 2, 1, "A load has begun and needs more words.")
REFUSAL = Field(
    "refusal",
    8,
    3,
    "Why the last refused request was refused: 0 none since a reset or an abort, 1 too long, "
    "2 an id outside the vocabulary, 3 not a whole number of vectors, 4 it keeps what is not held, "
    "5 there is no such conversation, 6 the model can have no repetition penalty.",
)
STATUS = Register("status", 0x08, "read", "The state of the core.", (BUSY, LOADED, LOADING, REFUSAL))

LOAD_START = Register(
    "load_start",
    0x10,
    "write",
    "Takes an image's fingerprint and begins a load. Refused while busy, or if it is not this core's.",
)
LOAD_DATA = Register(
    "load_data", 0x14, "write", "Takes the words that follow, in order. Refused unless loading."
)


def _setting(name: str, offset: int, meaning: str) -> Register:
    return Register(name, offset, "read, write", meaning, (Field("value", 0, SETTINGS[name].width, ""),))


SETTING_REGISTERS = (
    _setting("token_limit", 0x20, "The most tokens in a reply; 0 leaves that to the model."),
    _setting("step_limit", 0x24, "The most steps for each position; 0 leaves that to the model."),
    _setting(
        "threshold",
        0x28,
        "The halting threshold, where 32768 is 1. Larger values count as 32768, but on a general core 65535 "
        "takes the image's.",
    ),
    _setting("inverse_temperature", 0x2C, "256 divided by the sampling temperature; 0 decodes greedily."),
    _setting("seed", 0x30, "Where the random numbers of each request start."),
)
# A core of an earlier release has none of these.
CONVERSATION = _setting(
    "conversation",
    0x98,
    "Which of the core's rooms for K and V a request uses, from 1. With 0, one that keeps continues the "
    "latest conversation, and any other takes the next room.",
)
KEEP = _setting("keep", 0x94, "The positions whose K and V stay. The request's ids follow them.")
CONVERSATION_SETTINGS = (
    _setting("top_k", 0x34, "Sample from this many of the likeliest ids; 0 is all."),
    _setting("top_p", 0x38, "Sample from the likeliest ids that add up to this, in 65536ths; 0 is all."),
    _setting(
        "min_p",
        0x3C,
        "Sample from the ids that have at least so many 65536ths of the best one's probability.",
    ),
    _setting(
        "repetition_penalty",
        0x90,
        "The penalty in 8192ths, from 2049 to 32767. 8192 is none, and 0 takes the model's own.",
    ),
    KEEP,
    CONVERSATION,
)
HELD = Register("held", 0x9C, "read", "The positions of `conversation` whose K and V are complete.")
TAKEN = Register(
    "taken",
    0x78,
    "read, write",
    "The tokens of this reply that have been read from its windows. A request through the registers waits "
    "rather than overwrite any other. It is 0 when a request begins.",
    (Field("value", 0, 16, ""),),
)
CONVERSATION_REGISTERS = (*CONVERSATION_SETTINGS, HELD, TAKEN)

REQUESTS = Register("requests", 0x40, "read", "Requests begun since reset, modulo 65536.")
CYCLES = Register(
    "cycles",
    0x44,
    "read",
    "Clock edges from the latest request's first beat to its reply's last, both included, and stalls too. "
    "Requests that overlap count as one. This is bits 31 to 0 of the count.",
)
TOKENS = Register("tokens", 0x48, "read", "Tokens delivered in the latest reply.")
STEPS = Register("steps", 0x4C, "read", "The sum of those tokens' step counts.")
SATURATIONS = Register("saturations", 0x50, "read", "Elements that saturated during those cycles.")
BEATS = Register("beats", 0x54, "read", "Beats that the latest request has brought, modulo 65536.")
CYCLES_HIGH = Register(
    "cycles_high",
    0x58,
    "read",
    "Bits 63 to 32 of `cycles`. While the core is busy, read it before and after them, until the two agree.",
)
COUNTER_REGISTERS = (REQUESTS, CYCLES, TOKENS, STEPS, SATURATIONS, CYCLES_HIGH)

REQUEST = Register(
    "request",
    0x60,
    "write",
    "Takes a beat as `s_axis_tdata` would. A request's first is refused while busy or not loaded.",
)
REQUEST_LAST = Register(
    "request_last", 0x64, "write", "Takes a request's last beat. Its reply goes only to the windows."
)

NOW = Field("now", 0, 1, "Give up every open request, and forget the latest reply.")
CUT = Field("cut", 1, 1, "The rest of its packet will never come, so do not wait for it.")
ABORT = Register("abort", 0x68, "write", "Leaves the weights and the settings alone.", (NOW, CUT))

OFFERING = Field("offering", 0, 1, "`m_axis_tvalid` is high.")
ABORTING = Field("aborting", 1, 1, "An abort is not over.")
REPLACED = Field("replaced", 2, 1, "The weights came from a whole load.")
SATURATED = Field(
    "saturated",
    3,
    1,
    "One of `saturations` may have changed the reply. A K or V of less than twice its range does not count.",
)
PROBING = Field("probing", 4, 1, "A probe of external memory is not over.")
ACTIVITY = Register(
    "activity", 0x6C, "read", "More of the core's state.", (OFFERING, ABORTING, REPLACED, SATURATED, PROBING)
)

INTERRUPT_ENABLE = Register(
    "interrupt_enable",
    0x70,
    "read, write",
    "What raises `irq`.",
    (
        Field("done", 0, 1, "`irq` follows `interrupt.done`."),
        Field("token", 1, 1, "Each token sets `interrupt.token`, which `irq` follows."),
    ),
)
INTERRUPT = Register(
    "interrupt",
    0x74,
    "read, write",
    "What has happened. Write 1 to a bit to clear it.",
    (
        Field(
            "done", 0, 1, "Every reply, or an abort, is over; or a reply has filled its windows, and waits."
        ),
        Field("token", 1, 1, "A token has been delivered, while that was enabled."),
    ),
)

PROCESSOR_REGISTERS = (BEATS, REQUEST, REQUEST_LAST, ABORT, ACTIVITY, INTERRUPT_ENABLE, INTERRUPT)

BASE_LOW = Register(
    "base_low",
    0x80,
    "read, write",
    "Bits 31 to 0 of the image's address, from when `status.busy` next rises. Refused unless it is a "
    "multiple of 4096.",
)
BASE_HIGH = Register(
    "base_high", 0x84, "read, write", "Bits 63 to 32. Either is refused if it sets a bit that the port lacks."
)
FAULT = Register(
    "fault",
    0x88,
    "read",
    "Why the latest request ended in the error beat: 0 for no fault of memory's, 1 a read failed, 2 a write "
    "failed, 3 the image is missing, damaged or another core's, 4 the window passes the port's last address, "
    "5 the image does not fit a general core.",
)
MEMORY_REGISTERS = (BASE_LOW, BASE_HIGH, FAULT)

CLEARS = Field("clears", 31, 1, "Write 0 to that beat's first byte alone, and do not read.")
PROBE = Register(
    "probe",
    0xA0,
    "write",
    "Reads a beat of the window through the core's own port. Refused while busy or probing.",
    (Field("words", 0, 31, "The beat's offset from the base, in 32-bit words."), CLEARS),
)
PROBED = Register("probed", 0xA4, "read", "The first 32 bits of the beat that was read.")
PROBE_REGISTERS = (PROBE, PROBED)

MEMORY_WAITS = Register("memory_waits", 0xB0, "read", "Those of `cycles` that were spent waiting for memory.")
HOST_WAITS = Register(
    "host_waits",
    0xB8,
    "read",
    "The cycles spent waiting for a request's next beat, or for a token to be taken.",
)
WAIT_REGISTERS = (
    MEMORY_WAITS,
    Register("memory_waits_high", 0xB4, "read", "Bits 47 to 32 of `memory_waits`."),
    HOST_WAITS,
    Register("host_waits_high", 0xBC, "read", "Bits 47 to 32 of `host_waits`."),
)

DRAFT_REGISTERS = (
    Register("guesses", 0xC0, "read", "The guesses that were given a slot during those `cycles`."),
    Register("guesses_kept", 0xC4, "read", "The guesses that a token then confirmed."),
    Register("passes", 0xC8, "read", "The passes over the decoder's weights in which a token was under way."),
)

OPENING_ID = Field("id", 0, 31, "The start id.")
OPENING = Register(
    "opening",
    0x8C,
    "read",
    "What the model of the latest reply wants before a prompt. It is 0 after a reset, an abort or a fault.",
    (OPENING_ID, Field("present", 31, 1, "A request must begin with that id.")),
)

REGISTERS = (
    IDENTITY,
    FINGERPRINT,
    STATUS,
    LOAD_START,
    LOAD_DATA,
    *SETTING_REGISTERS,
    *COUNTER_REGISTERS,
    *PROCESSOR_REGISTERS,
)

TOKEN_ID = Field("id", 0, 16, "The token.")
TOKEN_PROBABILITY = Field("probability", 16, 16, "Its probability, where 65535 is 1.")
REPLY_OFFSET = 0x10000
REPLY_STEPS_OFFSET = 0x20000
REGION_OFFSETS = {Region.A: 0x40000, Region.B: 0x50000, Region.C: 0x60000, Region.DISTRIBUTION: 0x80000}

_REGION_MEANINGS = {
    Region.A: "The newest symbol's state after self-attention, as signed numbers.",
    Region.B: "The newest symbol's state after cross-attention, as signed numbers.",
    Region.C: "The newest symbol's state after the transition, as signed numbers; or an encoder's vector.",
    Region.DISTRIBUTION: "The probability of each id as the newest token, where 32768 is 1.",
}


def reply_windows(config: Config) -> tuple[Register, Register]:
    """Rings: token n of the latest reply is entry n modulo their length. An entry is 0 until its first."""
    token = (TOKEN_ID, TOKEN_PROBABILITY)
    config = config.machine
    length = config.reply_ring
    reply = Register("reply", REPLY_OFFSET, "read", "The tokens of the latest reply.", token, length)
    if config.is_wide:
        meaning = "The latest reply, two words a token: the id, then its probability, where 65535 is 1."
        reply = Register("reply", REPLY_OFFSET, "read", meaning, (), 2 * length)
    return reply, Register("reply_steps", REPLY_STEPS_OFFSET, "read", "The step count of each.", (), length)


def vector_window(region: Region, length: int) -> Register:
    return Register(region.name.lower(), REGION_OFFSETS[region], "read", _REGION_MEANINGS[region], (), length)


def vector_windows(config: Config) -> dict[Region, Register]:
    """A word for each element. They read as 0 while the core is busy, and until a reply has had a token."""
    return {region: vector_window(region, length) for region, length in config.machine.regions.items()}


def register_map(config: Config) -> tuple[Register, ...]:
    """A core has the registers of a load, or else those of external memory."""
    plain = list(REGISTERS)
    if config.window:
        plain = [register for register in plain if register not in (LOAD_START, LOAD_DATA)]
        plain += MEMORY_REGISTERS
    if config.capacity:
        plain.append(OPENING)
    if config.slots.drafts:
        plain += DRAFT_REGISTERS
    if config.has_conversations:
        plain += [*CONVERSATION_REGISTERS, *(PROBE_REGISTERS + WAIT_REGISTERS if config.window else ())]
    plain.sort(key=lambda register: register.offset)
    return (*plain, *reply_windows(config), *vector_windows(config).values())


def reset_values(config: Config) -> dict[str, int]:
    """Of each register that does not read 0 after reset, the status apart."""
    machine = config.machine
    return {"identity": IDENTITY_VALUE, "fingerprint": machine.fingerprint, "threshold": machine.threshold}


def setting_registers(*, has_conversations: bool = True) -> tuple[Register, ...]:
    return (*SETTING_REGISTERS, *(CONVERSATION_SETTINGS if has_conversations else ()))


def setting_writes(
    settings: Settings, options: Options, *, has_conversations: bool = True
) -> list[tuple[int, int]]:
    """The offset and the word for each setting that the core has."""
    values = asdict(settings)
    if settings.threshold is None:
        values["threshold"] = settings.halting_threshold(options)
    present = setting_registers(has_conversations=has_conversations)
    return [(register.offset, values[register.name]) for register in present]
