"""The rules of AXI4-Stream and AXI4-Lite, on the units that drive the core's ports."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring

from utgen_hdl.compiler.design import Design
from utgen_hdl.rtl.host.axi_lite import OKAY, READ_LATENCY, SLVERR, WRITE_LATENCY, AxiLiteSlave
from utgen_hdl.rtl.pipeline import register
from utgen_tb.formal.harness import Harness, Method
from utgen_tb.units.own import own_units


class Streams(Harness):
    name = "stream handshakes"
    claim = (
        "A reply beat stands unchanged until it is taken. Each request is started or refused, beats come "
        "only for a request that is owed a reply, and no other is taken meanwhile. "
        "Valid and ready are low in reset."
    )
    assumptions = (
        "The dispatcher starts a request only when it is there.",
        "The sequencer claims the reply's register only from then until the reply's last token.",
        "At most one token is selected for each claim.",
    )
    method = Method.PDR

    @staticmethod
    def applies(design: Design) -> bool:
        return not (design.slots.several or design.capacity)

    def monitor(self, m: Module) -> None:
        units = own_units(self.design)
        receiver, transmitter = (self.wrap(name, units[name]) for name in ("receiver", "transmitter"))
        request, reply = receiver.request, transmitter.reply
        m.d.comb += [
            receiver.replied.eq(transmitter.replied),
            transmitter.refused.eq(receiver.refused),
            transmitter.start.eq(receiver.started),
            transmitter.token_limit.eq(receiver.latched.token_limit),
        ]
        started, ending = receiver.started & receiver.requested, reply.valid & reply.payload.last
        serving = self.flag("serving", started, ending)
        due = self.flag("due", transmitter.claimed, transmitter.selected.valid)
        self.assume(receiver.started, receiver.requested)
        self.assume(transmitter.claim, serving & ~receiver.started)
        self.assume(transmitter.selected.valid, due)

        complete, taken = request.valid & request.ready & request.payload.last, reply.valid & reply.ready
        owed = self.flag("owed", complete, taken & ending)
        stalled = self.before(reply.valid & ~reply.ready)
        self.rule("reply_stands", stalled, reply.valid & self.steady(reply.payload))
        self.rule("reply_is_owed", reply.valid, owed)
        self.rule("one_request_at_a_time", owed, ~request.ready)
        self.rule(
            "started_or_refused",
            self.before(complete, receiver.latency),
            receiver.requested != receiver.refused,
        )
        self.rule("token_is_offered", self.before(transmitter.selected.valid), reply.valid)
        self.rule("refusal_is_offered", self.before(receiver.refused), ending & (reply.payload.steps == 0))
        self.rule("quiet_in_reset", register(m, self.reset, "was_reset"), ~reply.valid & ~request.ready)
        final = Signal()
        with m.If(transmitter.claimed):
            m.d.sync += final.eq(transmitter.final_position)
        self.rule("final_position_ends_the_reply", reply.valid & final, reply.payload.last)

        self.cover("token_stalled", stalled & taken & ~reply.payload.last)
        self.cover("refusal_stalled", stalled & taken & self.before(receiver.refused, 2))
        self.cover("second_request", self.flag("answered", taken & serving & ending, 0) & complete)


class AxiLite(Harness):
    name = "AXI4-Lite handshakes"
    claim = (
        "Each transfer gets one response, OKAY or SLVERR, which stands unchanged until it is taken. It comes "
        "a fixed time after the address and data or, for a write, as soon after that as the loader allows. "
        "Each write commits once. Valid and ready are low in reset."
    )
    assumptions = ()
    method = Method.PDR

    def monitor(self, m: Module) -> None:
        slave = self.wrap("slave", AxiLiteSlave())
        bus = slave.bus
        write_begins, written = self._transfer("write", bus, ("aw", "w"), "b", bus.bresp)
        read_begins, read = self._transfer("read", bus, ("ar",), "r", Cat(bus.rresp, bus.rdata))
        commit, stalled = slave.write.commit, slave.write.stalled
        waiting = self.flag("waiting", commit & stalled, ~stalled)
        self.rule("commits_once", 1, commit == self.before(write_begins, WRITE_LATENCY))
        self.rule(
            "write_response_comes", 1, self._rises(bus.bvalid) == self.before((commit | waiting) & ~stalled)
        )
        self.rule("read_response_comes", self.before(read_begins, READ_LATENCY + 1), bus.rvalid)
        handshakes = Cat(bus.awready, bus.wready, bus.bvalid, bus.arready, bus.rvalid)
        self.rule("quiet_in_reset", register(m, self.reset, "was_reset"), handshakes == 0)
        self.cover("read_and_write_together", written & read)
        self.cover("write_after_a_wait", written & self.before(waiting))
        self.cover("data_before_address", self.before(bus.wvalid & bus.wready) & bus.awvalid & bus.awready)

    def _rises(self, level: Any) -> Any:
        return level & ~self.before(level)

    def _transfer(
        self, kind: str, bus: wiring.PureInterface, asking: tuple[str, ...], answer: str, payload: Any
    ) -> tuple[Any, Any]:
        """Gives whether a transfer has just been asked for, and whether a response is being taken."""
        valid, ready, status = (getattr(bus, answer + part) for part in ("valid", "ready", "resp"))
        held = []
        for channel in asking:
            is_ready = getattr(bus, f"{channel}ready")
            held.append(
                self.flag(f"{channel}_held", getattr(bus, f"{channel}valid") & is_ready, valid & ready)
            )
            self.rule(f"{channel}_is_ready_when_empty", self.before(~self.reset), is_ready != held[-1])
        asked, stalled = Cat(held).all(), self.before(valid & ~ready)
        self.rule(f"{kind}_response_was_asked_for", valid, asked & status.matches(OKAY, SLVERR))
        self.rule(f"{kind}_response_stands", stalled, valid & self.steady(payload))
        self.cover(f"{kind}_error_stalled", stalled & valid & ready & (status == SLVERR))
        return self._rises(asked), valid & ready
