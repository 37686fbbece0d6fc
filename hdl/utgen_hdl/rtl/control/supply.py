"""External memory, as the controller sees it."""

from amaranth import Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.addresses import RINGS
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.layouts import counter, flags
from utgen_hdl.rtl.pipeline import Stream, flow

# What a beat can need: a word in each ring, and room for its result.
NEEDS = flags([*RINGS, "store"])


class Supply(wiring.PureInterface):
    jump: Stream[Signal]  # where each control instruction leads
    takes: data.View
    stocked: data.View
    starved: Signal  # The sequencer waits for that, or for its writes.


def supply_signature(commands: Commands) -> wiring.Signature:
    jump = flow(counter(len(commands.program)))
    return wiring.Signature({"jump": Out(jump), "takes": Out(NEEDS), "stocked": In(NEEDS), "starved": Out(1)})


class Prefetch(wiring.PureInterface):
    supply: Supply
    slot_contexts: data.View
    active: Signal
    idle: Signal
    flush: Signal
    storing: Signal
    # Of a general core:
    busy: Signal
    resting: Signal  # The sequencer waits for a request.


def prefetch_signature(commands: Commands) -> wiring.Signature:
    return wiring.Signature(
        {
            "supply": Out(supply_signature(commands)),
            "slot_contexts": Out(commands.contexts),
            "active": Out(commands.slots.count),
            "idle": Out(1),
            "flush": Out(1),
            "storing": In(1),
            **({"busy": Out(1), "resting": Out(1)} if commands.ram else {}),
        }
    )
