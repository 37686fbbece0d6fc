"""All that a slot's addresses follow. It stands still from one control instruction to the next."""

from amaranth import Module, Value
from amaranth.lib import data

from utgen_hdl.config import Slots
from utgen_hdl.isa.timing import picking_latency
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import flow, register, valid_after
from utgen_hdl.rtl.ports import Parts, Ports


def slot_contexts_layout(place: data.StructLayout, tokens: int, slots: Slots) -> data.ArrayLayout:
    one = data.StructLayout({"place": place, "token": counter(tokens), "length": place["prefix"].shape})
    return data.ArrayLayout(one, slots.count)


def pick(m: Module, beats: Ports, slot_contexts: data.View, slots: Slots) -> tuple[Ports, Parts, Value]:
    """The beats, late enough for each one's slot context to come first; and if any is on its way."""
    if not slots.several:
        return beats, slot_contexts[0], beats.valid
    late, picking = (
        flow(beats.payload.shape()).create(path=("picked",)),
        valid_after(m, beats.valid, "picking"),
    )
    m.d.sync += late.valid.eq(picking)
    m.d.comb += late.payload.eq(register(m, beats.payload, "picked_beat", picking_latency(slots.count)))
    return late, register(m, slot_contexts[beats.payload.slot], "picked_context"), picking | late.valid
