"""Registers that a host can only read, and that a unit of their own fills: counts, and the windows."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import wiring

from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Region
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.addresses import Contents, in_block, index_bits, word
from utgen_hdl.rtl.host.engine_port import EnginePort
from utgen_hdl.rtl.host.wait_counters import WaitCounters
from utgen_hdl.rtl.host.windows import ReplyWindow, VectorWindow
from utgen_hdl.rtl.pipeline import valid_after


def count_waits(m: Module, engine: EnginePort, stopped: Signal) -> Contents:
    m.submodules.wait_counters = waits = WaitCounters()
    request, reply = engine.request, engine.reply
    receiving = Signal()
    with m.If(request.valid & request.ready):
        m.d.sync += receiving.eq(~request.payload.last)
    with m.If(stopped):
        m.d.sync += receiving.eq(0)
    m.d.comb += [
        waits.busy.eq(engine.busy),
        waits.held_up.eq((receiving & ~request.valid) | (reply.valid & ~reply.ready)),
        waits.starved.eq(engine.starved),
    ]
    halves = waits.memory[:32], waits.memory[32:], waits.host[:32], waits.host[32:]
    return dict(zip(registers.WAIT_REGISTERS, halves, strict=True))


def count_guesses(m: Module, engine: EnginePort) -> Contents:
    was_busy = valid_after(m, engine.busy, "engine_was_busy")
    counts = {register: Signal(32, name=register.name) for register in registers.DRAFT_REGISTERS}
    for register, count in counts.items():
        with m.If(engine.busy & ~was_busy):
            m.d.sync += count.eq(0)
        with m.Elif(engine.draft_events[register.name]):
            m.d.sync += count.eq(count + 1)
    return dict(counts)


def reply_windows(
    m: Module, config: Config, engine: EnginePort, address: Signal, *, tokens: Signal, full: Signal
) -> Contents:
    """They hold the first `tokens` of the latest reply, and take no more while they are `full`."""
    m.submodules.reply_window = window = ReplyWindow(config)
    reply, steps = registers.reply_windows(config)
    token, index = window.token, address
    if config.is_wide:
        index = Mux(in_block(address, reply), address[1:], address)
        entry = Mux(address[0], token.probability, token.token)
    else:
        entry = word(reply, id=token.token, probability=token.probability)
    m.d.comb += [
        window.offered.eq(engine.reply.valid & ~full),
        window.beat.eq(engine.reply.payload),
        window.count.eq(tokens),
        window.index.eq(index),
    ]
    return {reply: entry, steps: token.steps}


def vector_windows(
    m: Module, config: Config, engine: EnginePort, address: Signal, *, readable: Value
) -> Contents:
    m.submodules.vector_window = window = VectorWindow(config)
    wiring.connect(m, wiring.flipped(engine.published), window.published)
    if config.slots.drafts:
        m.d.comb += window.shown.eq(engine.shown)
    element = Signal(signed(32))
    m.d.comb += [window.readable.eq(readable), element.eq(window.element)]

    contents = {}
    for region, register in registers.vector_windows(config).items():
        with m.If(in_block(address, register)):
            m.d.sync += [window.region.eq(region), window.index.eq(address[: index_bits(register)])]
        is_signed = region is not Region.DISTRIBUTION
        contents[register] = element.as_unsigned() if is_signed else window.element.as_unsigned()
    return contents
