"""The engine's way to external memory."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.control.sequencer import stream_signature
from utgen_hdl.rtl.dma.fetcher import Fetcher
from utgen_hdl.rtl.dma.master import transfer_signature
from utgen_hdl.rtl.dma.writer import Writer
from utgen_hdl.rtl.pipeline import broadcast
from utgen_hdl.rtl.ports import Ports

FETCHER_OUTPUTS = ("addresses", "load_enable", "load_address", "load_data")


class Streamer(wiring.Component):
    """Fetches what the program is about to read, and stores the `results` that do not stay on chip."""

    stream: Ports
    results: Ports
    wrong_image: Signal
    addresses: data.View
    load_enable: Signal
    load_address: Signal
    load_data: Signal
    transfers: Ports

    def __init__(
        self, config: Config, commands: Commands, slot_contexts: data.ArrayLayout, result: data.StructLayout
    ) -> None:
        assert config.window is not None
        self._fetcher, self._writer = Fetcher(config, commands, slot_contexts), Writer(config, result)
        self._ports = list(config.rings)
        super().__init__(
            {
                "stream": In(stream_signature(commands, slot_contexts)),
                "results": self._writer.signature.members["results"],
                "wrong_image": In(1),
                **{name: self._fetcher.signature.members[name] for name in FETCHER_OUTPUTS},
                "transfers": Out(transfer_signature(config.window)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fetcher, m.submodules.writer = fetcher, writer = self._fetcher, self._writer
        supply, transfers = self.stream.supply, self.transfers
        broadcast(m, supply.jump, fetcher.jump)
        broadcast(m, self.results, writer.results)
        wiring.connect(m, fetcher.bursts, wiring.flipped(transfers.read_bursts))
        wiring.connect(m, wiring.flipped(transfers.read_beats), fetcher.beats)
        wiring.connect(m, writer.bursts, wiring.flipped(transfers.write_bursts))
        wiring.connect(m, writer.beats, wiring.flipped(transfers.write_beats))
        m.d.comb += [
            *(getattr(self, name).eq(getattr(fetcher, name)) for name in FETCHER_OUTPUTS),
            *(fetcher.takes[port].eq(supply.takes[port]) for port in self._ports),
            *(supply.stocked[port].eq(fetcher.stocked[port]) for port in self._ports),
            fetcher.slot_contexts.eq(self.stream.slot_contexts),
            fetcher.active.eq(self.stream.active),
            fetcher.idle.eq(self.stream.idle),
            writer.promised.eq(supply.takes.store),
            writer.flush.eq(self.stream.flush),
            writer.unanswered.eq(transfers.unanswered),
            supply.stocked.store.eq(writer.has_room),
            self.stream.storing.eq(writer.storing),
            transfers.wrong_image.eq(self.wrong_image | fetcher.damaged),
        ]
        return m
