"""What passes between the host's side of a core and its engine."""

from amaranth import Signal
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.rtl.pipeline import Stream, flow, handshake
from utgen_hdl.rtl.ports import (
    DRAFT_EVENTS,
    SETTINGS,
    LoadPort,
    Refusal,
    load_signature,
    published_layout,
    reply_layout,
    request_layout,
    saturation_count,
)


class EnginePort(wiring.PureInterface):
    """The engine's ports, as the host sees them."""

    request: Stream[data.View]
    reply: Stream[data.View]
    settings: data.View
    hold: Signal
    busy: Signal
    refusal: enum.EnumView
    forget: Signal
    held: Signal
    saturations: Signal
    harmed: Signal
    published: Stream[data.View]
    load: LoadPort
    starved: Signal
    opening: Signal
    shown: Signal
    draft_events: data.View


def engine_signature(config: Config) -> wiring.Signature:
    members = {
        "request": Out(handshake(request_layout(config.id_bits))),
        "reply": In(handshake(reply_layout(config.id_bits))),
        "settings": Out(SETTINGS),
        "hold": Out(1),
        "busy": In(1),
        "refusal": In(Refusal),
        "forget": Out(1),
        "held": In(range(config.decoder.max_length + 1)),
        "saturations": In(saturation_count(config)),
        "harmed": In(1),
        "published": In(flow(published_layout(config))),
    }
    if config.window is None:
        members["load"] = Out(load_signature(config))
    else:
        members["starved"] = In(1)
    if config.capacity:
        members["opening"] = In(32)
    if config.slots.drafts:
        members |= {"shown": In(range(config.slots.count)), "draft_events": In(DRAFT_EVENTS)}
    return wiring.Signature(members)
