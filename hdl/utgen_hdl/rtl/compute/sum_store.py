"""The sums of many groups of rows at once, for products that come back to each."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import register


class SumStore(wiring.Component):
    """`so_far` has the sums at `address` 2 cycles later. If the beat was `adding`, `updated` replaces them.

    `latest` is the previous cycle's `updated`. Any address may follow any other.
    """

    latency = Ram.latency + 1

    address: Signal
    adding: Signal
    so_far: data.View
    updated: data.View
    latest: data.View

    def __init__(self, sums: data.ArrayLayout, depth: int) -> None:
        self._depth = depth
        super().__init__(
            {
                "address": In(counter(depth)),
                "adding": In(1),
                "so_far": Out(sums),
                "updated": In(sums),
                "latest": Out(sums),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sums = ram = Ram(self.so_far.shape(), self._depth)
        fetching = register(m, self.address, "fetching_address")
        latest = register(m, self.updated, "sums_before")
        m.d.comb += [
            ram.read_address.eq(self.address),
            ram.write_address.eq(register(m, fetching, "updated_address")),
            ram.write_enable.eq(register(m, self.adding, "updating", self.latency)),
            ram.write_data.eq(self.updated),
            self.latest.eq(latest),
        ]
        # The two beats before this one were too late for its read.
        is_stale = register(m, ram.write_enable & (ram.write_address == self.address), "is_stale")
        follows = register(m, ram.write_enable & (ram.write_address == fetching), "follows")
        fetched = register(m, Mux(is_stale, latest, ram.read_data), "fetched")
        m.d.comb += self.so_far.eq(Mux(follows, latest, fetched))
        return m
