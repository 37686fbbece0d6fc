"""The registers themselves: what each address reads, and what a write to it does."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.config import Config
from utgen_hdl.rtl.dma.master import PAGE_BITS, MasterControl, control_signature
from utgen_hdl.rtl.dma.prober import PROBE, Probe
from utgen_hdl.rtl.host import readings, registers
from utgen_hdl.rtl.host.addresses import Contents, answer, covers, decode, word
from utgen_hdl.rtl.host.axi_lite import AXI_LITE, AxiLitePort, AxiLiteSlave, WriteAccess
from utgen_hdl.rtl.host.counters import Counters
from utgen_hdl.rtl.host.engine_port import EnginePort, engine_signature
from utgen_hdl.rtl.host.loader import Loader
from utgen_hdl.rtl.host.stream_switch import StreamSwitch
from utgen_hdl.rtl.pipeline import Stream, valid_after
from utgen_hdl.rtl.ports import (
    SETTINGS,
    Fault,
)


class HostInterface(wiring.Component):
    """Everything between a core's ports and its engine, whose reset is `stopped`.

    It adds no cycle to the streams. The slave's description gives the registers' timing.
    """

    latency = 0

    bus: AxiLitePort
    request: Stream[data.View]
    reply: Stream[data.View]
    engine: EnginePort
    stopped: Signal
    irq: Signal
    memory: MasterControl
    probe: Probe

    def __init__(self, config: Config, builtin: bool) -> None:
        self._config, self._builtin = config, builtin
        self._slave = AxiLiteSlave()
        self._switch = StreamSwitch(config.id_bits, config.slots.requests)
        self._loaded = Signal(name="loaded")
        self._loading = Signal(name="loading")
        self._replaced = Signal(name="replaced")
        self._counters = Counters(config)
        self._busy = Signal(name="busy")
        self._spoiling = Signal(name="spoiling")  # Something that K and V depend on is changing.
        self._waiting = Signal(name="waiting")  # for room in the reply's windows
        engine = engine_signature(config)
        members = {
            "bus": In(AXI_LITE),
            "request": engine.members["request"].flip(),
            "reply": engine.members["reply"].flip(),
            "engine": Out(engine),
            "stopped": Out(1),
            "irq": Out(1),
        }
        if config.window:
            members["memory"] = Out(control_signature(config.window))
            members["probe"] = Out(PROBE)
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.slave = self._slave
        m.submodules.stream_switch = self._switch
        m.submodules.counters = self._counters
        self._connect(m)

        write, read = self._slave.write, self._slave.read
        contents = self._fixed_contents()
        asks_for_rest = Signal()  # to load or to probe
        asks_to_send = Signal()
        accepted = [self._write_settings(m, write, contents)]
        if self._config.window:
            accepted += [self._write_base(m, write, contents), self._write_probe(m, write, asks_for_rest)]
            contents |= readings.count_waits(m, self.engine, self.stopped)
        else:
            accepted.append(self._write_weights(m, write, asks_for_rest))
        if self._config.slots.drafts:
            contents |= readings.count_guesses(m, self.engine)
        accepted += [
            self._write_request(m, write, asks_to_send),
            self._write_abort(m, write),
            self._write_taken(m, write, contents),
            self._write_interrupt(m, write, contents),
        ]
        m.d.comb += write.accepted.eq(Cat(accepted).any())

        # A write that needs an idle engine first holds requests back, then looks whether one got in just
        # before. Counting from the write's first cycle: it asks in 1, `hold` is 2, the last chance for `busy`
        # to rise is 3, and the commit is 4.
        hold = Signal(init=not self._builtin)
        holds = asks_for_rest | self._probing | (asks_to_send & ~self._switch.owned) | ~self._loaded
        # A request that follows an abort must not join those that it ends.
        if self._config.slots.requests > 1:
            holds |= self._switch.abort | self._switch.aborting
        m.d.sync += hold.eq(holds)
        m.d.comb += self.engine.hold.eq(hold)
        self._forget(m)

        answer(m, read, contents | self._windows(m, read.address))
        return m

    def _connect(self, m: Module) -> None:
        engine, switch, counters = self.engine, self._switch, self._counters
        wiring.connect(m, wiring.flipped(self.bus), self._slave.bus)
        wiring.connect(m, wiring.flipped(self.request), switch.request)
        wiring.connect(m, switch.reply, wiring.flipped(self.reply))
        wiring.connect(m, switch.to_engine, wiring.flipped(engine.request))
        wiring.connect(m, wiring.flipped(engine.reply), switch.from_engine)
        m.d.comb += [
            self.stopped.eq(switch.stopped),
            self._busy.eq(engine.busy | switch.aborting),
            counters.busy.eq(engine.busy),
            counters.stopped.eq(switch.stopped),
            counters.received.eq(engine.request.valid & engine.request.ready),
            counters.delivered.eq(engine.reply.valid & engine.reply.ready),
            counters.request_ends.eq(engine.request.payload.last),
            counters.reply_ends.eq(engine.reply.payload.last),
            counters.token_steps.eq(engine.reply.payload.steps),
            counters.saturated.eq(engine.saturations),
            counters.harmed.eq(engine.harmed),
        ]

    def _forget(self, m: Module) -> None:
        """A reset forgets every conversation too. So do the requests that are under way, when they end."""
        spoiled = Signal(init=1)
        lingering = Signal()
        m.d.sync += [spoiled.eq(self._spoiling), lingering.eq((spoiled | lingering) & self.engine.busy)]
        m.d.comb += self.engine.forget.eq(spoiled | lingering)

    @property
    def _probing(self) -> Value:
        return self.probe.busy if self._config.window else Const(0, 1)

    def _fixed_contents(self) -> Contents:
        """Of the registers that can only be read."""
        counters = self._counters
        status = {"busy": self._busy, "loaded": self._loaded, "loading": self._loading}
        activity = {
            "offering": self.reply.valid,
            "aborting": self._switch.aborting,
            "replaced": self._replaced,
            "probing": self._probing,
        }
        return {
            **({registers.PROBED: self.probe.word} if self._config.window else {}),
            registers.HELD: self.engine.held,
            registers.IDENTITY: Const(registers.IDENTITY_VALUE, 32),
            registers.FINGERPRINT: Const(self._config.fingerprint, 32),
            registers.STATUS: word(registers.STATUS, refusal=self.engine.refusal.as_value(), **status),
            registers.BEATS: counters.beats,
            registers.ACTIVITY: word(registers.ACTIVITY, saturated=counters.any_harmed, **activity),
            registers.REQUESTS: counters.requests,
            registers.CYCLES: counters.cycles[:32],
            registers.CYCLES_HIGH: counters.cycles[32:],
            registers.TOKENS: counters.tokens,
            registers.STEPS: counters.steps,
            registers.SATURATIONS: counters.saturations,
        }

    def _windows(self, m: Module, address: Signal) -> Contents:
        config, engine, tokens = self._config, self.engine, self._counters.tokens
        replies = readings.reply_windows(m, config, engine, address, tokens=tokens, full=self._switch.full)
        readable = ~self._busy & tokens.any()
        return replies | readings.vector_windows(m, config, engine, address, readable=readable)

    # Each of these gives whether the write is one of its own, and allowed.

    def _write_settings(self, m: Module, write: WriteAccess, contents: Contents) -> Value:
        settings = Signal(SETTINGS, init={"threshold": self._config.threshold})
        chosen = []
        m.d.comb += self.engine.settings.eq(settings)
        for register in registers.setting_registers():
            chosen.append(decode(m, "write", write.address, register))
            contents[register] = setting = settings[register.name]
            for byte in range(len(setting) // 8):
                with m.If(write.commit & chosen[-1] & write.strobes[byte]):
                    m.d.sync += setting.word_select(byte, 8).eq(write.data.word_select(byte, 8))
            if register.name in self._depth_settings:
                self._spoil_if(m, write.commit & chosen[-1] & (write.data[: len(setting)] != setting))
        return Cat(chosen).any()

    @property
    def _depth_settings(self) -> list[str]:
        """Those that a conversation's K and V depend on."""
        config = self._config
        looped = config.decoder.max_steps > 1 and (config.encoder is None or config.capacity)
        return ["step_limit", *(["threshold"] if config.halting else [])] if looped else []

    def _spoil_if(self, m: Module, condition: Value) -> None:
        with m.If(condition):
            m.d.comb += self._spoiling.eq(1)

    def _write_taken(self, m: Module, write: WriteAccess, contents: Contents) -> Value:
        chosen = decode(m, "write", write.address, registers.TAKEN) & write.strobes[:2].all()
        ring, tokens = self._config.reply_ring, self._counters.tokens
        contents[registers.TAKEN] = taken = Signal.like(tokens, name="taken")
        with m.If(write.commit & chosen):
            m.d.sync += taken.eq(write.data)
        with m.If(self.engine.request.valid & self.engine.request.ready):
            m.d.sync += taken.eq(0)
        if ring < self._config.decoder.max_length:
            levels = exact_log2(ring)
            is_full = (tokens[:levels] == taken[:levels]) & (tokens[levels:] != taken[levels:])
            m.d.comb += self._switch.full.eq(is_full & self._switch.owned)
            m.d.comb += self._waiting.eq(self._switch.full & self.engine.reply.valid)
        return chosen

    def _write_probe(self, m: Module, write: WriteAccess, asks: Signal) -> Value:
        may_probe = Signal()
        m.d.sync += [
            asks.eq(write.pending & covers(write.address, registers.PROBE)),
            may_probe.eq(asks & write.strobes.all() & ~self._busy & ~self.probe.busy),
        ]
        m.d.comb += [
            self.probe.order.valid.eq(write.commit & may_probe),
            self.probe.order.payload.eq(write.data),
        ]
        return may_probe

    def _write_weights(self, m: Module, write: WriteAccess, asks: Signal) -> Value:
        m.submodules.loader = loader = Loader(self._config, self._builtin)
        whole_word = write.strobes.all()
        fits = Signal()
        may_start = Signal()
        may_push = Signal()
        m.d.sync += [
            asks.eq(write.pending & covers(write.address, registers.LOAD_START)),
            fits.eq(whole_word & (write.data == self._config.fingerprint)),
            may_start.eq(asks & fits & ~self._busy),
            may_push.eq(decode(m, "write", write.address, registers.LOAD_DATA) & whole_word & loader.loading),
        ]
        m.d.comb += [
            # These go all over the chip. The word stands for 2 more cycles.
            loader.start.eq(valid_after(m, write.commit & may_start, "starting_load")),
            loader.push.eq(valid_after(m, write.commit & may_push, "pushing")),
            loader.word.eq(write.data),
            self._loaded.eq(loader.loaded),
            self._loading.eq(loader.loading),
            self._replaced.eq(loader.sealed),
        ]
        self._spoil_if(m, loader.start)
        wiring.connect(m, loader.rams, wiring.flipped(self.engine.load))
        return may_start | may_push

    def _write_base(self, m: Module, write: WriteAccess, contents: Contents) -> Value:
        """With external memory, whose faults abort the request."""
        memory = self.memory
        base = Signal(64)
        fault = Signal(Fault)
        allowed = []
        writable = (1 << len(memory.base_page)) - 1 << PAGE_BITS
        for half, register in enumerate((registers.BASE_LOW, registers.BASE_HIGH)):
            mask = writable >> 32 * half & 0xFFFF_FFFF
            may_write = Signal(name=f"may_write_{register.name}")
            fits = write.strobes.all() & ~(write.data & (mask ^ 0xFFFF_FFFF)).any()
            m.d.sync += may_write.eq(decode(m, "write", write.address, register) & fits)
            with m.If(write.commit & may_write):
                m.d.sync += base.word_select(half, 32).eq(write.data & mask)
            contents[register] = base.word_select(half, 32)
            self._spoil_if(m, write.commit & may_write & (write.data != contents[register]))
            allowed.append(may_write)
        with m.If(memory.fault != Fault.NONE):
            m.d.sync += fault.eq(memory.fault)
            m.d.comb += self._spoiling.eq(1)
        with m.Elif((self.engine.request.valid & self.engine.request.ready) | self.probe.order.valid):
            m.d.sync += fault.eq(Fault.NONE)
        m.d.comb += [
            memory.base_page.eq(base[PAGE_BITS:]),
            memory.running.eq(self.engine.busy),
            memory.stopped.eq(self.stopped),
            self._switch.draining.eq(~memory.quiet),
            self._loaded.eq(1),
        ]
        contents[registers.FAULT] = Value.cast(fault)
        if self._config.capacity:
            contents[registers.OPENING] = self.engine.opening
        return Cat(allowed).any()

    def _write_request(self, m: Module, write: WriteAccess, asks: Signal) -> Value:
        """The write's answer waits until the engine has taken the beat."""
        written = self._switch.written
        may_send = Signal()
        unfinished = Signal()
        is_last = decode(m, "write", write.address, registers.REQUEST_LAST)
        is_beat = covers(write.address, registers.REQUEST) | covers(write.address, registers.REQUEST_LAST)
        has_turn = Mux(unfinished, ~self._switch.aborting, ~self._busy & self._loaded)
        sending = write.commit & may_send
        m.d.sync += [
            asks.eq(write.pending & is_beat),
            may_send.eq(asks & write.strobes.all() & has_turn),
            written.valid.eq(sending | (written.valid & ~written.ready)),
        ]
        with m.If(self.stopped):
            m.d.sync += [unfinished.eq(0), written.valid.eq(0)]  # A frame's beat may be waiting for memory.
        with m.Elif(sending):
            m.d.sync += unfinished.eq(~is_last)
        m.d.comb += [
            written.payload.data.eq(write.data),
            written.payload.last.eq(is_last),
            write.stalled.eq(sending | written.valid),
        ]
        return may_send

    def _write_abort(self, m: Module, write: WriteAccess) -> Value:
        chosen = decode(m, "write", write.address, registers.ABORT)
        asked = write.commit & chosen & write.strobes[0] & write.data[registers.NOW.low]
        failed = self.memory.fault != Fault.NONE if self._config.window else 0
        m.d.comb += [
            self._switch.abort.eq(asked | failed),
            self._switch.cut.eq(asked & write.data[registers.CUT.low]),
        ]
        return chosen

    def _write_interrupt(self, m: Module, write: WriteAccess, contents: Contents) -> Value:
        enables = decode(m, "write", write.address, registers.INTERRUPT_ENABLE)
        clears = decode(m, "write", write.address, registers.INTERRUPT)
        enabled = Signal(2)
        happened = Signal(2)
        done, token = happened[0], happened[1]
        was_busy = Signal()
        was_waiting = Signal()
        with m.If(write.commit & write.strobes[0]):
            with m.If(enables):
                m.d.sync += enabled.eq(write.data)
            with m.If(clears):
                m.d.sync += happened.eq(happened & ~write.data)
        with m.If((was_busy & ~self._busy) | (self._waiting & ~was_waiting)):
            m.d.sync += done.eq(1)
        with m.If(enabled[1] & self._counters.delivered & self._counters.token_steps.any()):
            m.d.sync += token.eq(1)
        m.d.sync += [
            was_busy.eq(self._busy),
            was_waiting.eq(self._waiting),
            self.irq.eq((enabled & happened).any()),
        ]
        contents |= {registers.INTERRUPT_ENABLE: enabled, registers.INTERRUPT: happened}
        return enables | clears
