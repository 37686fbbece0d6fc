"""Holds back a guess's saturations until it is known to be a real position's."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.pipeline import one_hot_mux
from utgen_hdl.rtl.slots import for_each


class Ledger(wiring.Component):
    """What is `tentative` goes to its `slot`'s account, and out when that is `confirmed`.

    `admitting` a position clears the account. No result is on its way when a guess is confirmed.
    """

    latency = 1

    saturated: Signal
    harmful: Signal
    tentative: Signal
    slot: Signal
    admitting: Signal
    confirmed: Signal
    saturations: Signal
    harmed: Signal

    def __init__(self, slots: int, rows: int, count: range) -> None:
        super().__init__(
            {
                "saturated": In(range(rows + 1)),
                "harmful": In(1),
                "tentative": In(1),
                "slot": In(range(slots)),
                "admitting": In(slots),
                "confirmed": In(slots),
                "saturations": Out(count),
                "harmed": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        accounts = for_each(self.saturations.shape(), len(self.confirmed), "account")
        harms = Signal.like(self.confirmed, name="harms")
        for slot, account in enumerate(accounts):
            with m.If(self.admitting[slot]):
                m.d.sync += [account.eq(0), harms[slot].eq(0)]
            with m.Elif(self.tentative & (self.slot == slot)):
                m.d.sync += [account.eq(account + self.saturated), harms[slot].eq(harms[slot] | self.harmful)]
        m.d.sync += [
            self.saturations.eq(
                Mux(self.tentative, 0, self.saturated) | one_hot_mux(self.confirmed, accounts)
            ),
            self.harmed.eq((self.harmful & ~self.tentative) | (harms & self.confirmed).any()),
        ]
        return m
