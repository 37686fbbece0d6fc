"""How long a straight run of instructions takes on the ideal memory, from a model of the streamer.

The model follows each beat and each burst, but no handshake, so it is near and not exact. Of a long
instruction it follows only the beginning, and takes the rest at the rate of whatever limits it.
"""

from bisect import bisect
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from utgen_hdl.config import Config
from utgen_hdl.isa import checksum
from utgen_hdl.isa.addresses import RINGS, SHARED_PORTS, TILE_PORTS, Port
from utgen_hdl.isa.codes import Action, Framing
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.instructions import Control, Instruction
from utgen_hdl.isa.timing import DECODER_LATENCY, QUEUE_LATENCY
from utgen_hdl.memory_port import OUTSTANDING, STORED_RESULTS
from utgen_hdl.perf.traffic import Traffic, run_starts

LATENCY = 60  # of the ideal memory, which gives one beat a cycle, reads and writes together
CYCLE_TOLERANCE = 0.03  # of a prediction on that memory

_FOLLOWED_BEATS = 2048  # of an instruction
# In cycles:
_GENERATOR_START, _GENERATOR_TURN = 4, 2  # to the first address, and between instructions
_ASKING = 4  # from the address that ends a run to the bus
_BURST_GAP = 3  # the least from one burst to the next
_STRIPING = 6  # through the striper, both ways
_STOCKING = 3  # from a word's last beat to the sequencer
_QUEUEING = 5  # from a result to the coalescer
_RESUMING = 4  # from the burst before a checksum to the next address that its framer takes
_ANSWERING = 7  # from a flush to the bus, and from the answer to the sequencer


class Backlog(NamedTuple):
    """What a run leaves to write: the beats of a burst that is still open, and the cycles before it."""

    open_beats: int = 0
    cycles: int = 0


def time_run(
    config: Config, turns: Sequence[tuple[int, Traffic]], last_one: Instruction, backlog: Backlog
) -> tuple[int, Backlog]:
    """The cycles that the run waits for memory. Each of its `turns` has the idle cycles before it."""
    work = [traffic for _, traffic in turns]
    bus = _Bus(config)
    reader, writer = _Reader(config, bus, work), _Writer(config, bus, backlog)
    now = waited = 0
    rest = 0.0
    for pause, traffic in turns:
        now += pause
        groups, start = _followed(traffic), now
        stores = writer.beats_of(traffic, groups)
        constants = [Port.CONSTANTS] if traffic.first == 0 else []
        now = max([now, *(reader.arrival(port) - traffic.period + 1 for port in constants)])
        for group in range(groups):
            takes = traffic.takes(group)
            for ports in takes[:-1]:
                now = (reader.take(ports, now) if ports else now) + 1
            now = reader.take(takes[-1], max(now, writer.has_room) if stores else now) + 1
            if stores:
                writer.store(stores[group], now)
        reader.take(constants, now - 1)
        waited += now - start - traffic.cycles_of(groups)
        if groups < traffic.groups:
            rest += (traffic.groups - groups) * (_steady_cycles(traffic, reader, stores) - traffic.period)
    if isinstance(last_one, Control):
        now += last_one.delay
        if last_one.action is Action.FLUSH:
            return round(waited + rest + writer.flush(now) - now), Backlog()
    return round(waited + rest), writer.backlog(now + config.timing.overheads.control)


def _followed(traffic: Traffic) -> int:
    return min(traffic.groups, ceiling(_FOLLOWED_BEATS, traffic.tiles))


def _steady_cycles(traffic: Traffic, reader: "_Reader", stores: list[list[int]]) -> float:
    """For each group, by the lanes, the bus, the bursts that may be on their way, or a ring's room."""
    groups, limits = _followed(traffic), [float(traffic.period)]
    written = np.array([beat for store in stores for beat in store], np.int64)
    written = written[np.diff(written, prepend=-1) != 0]
    busy, aside, bursts = len(written) / groups, 0.0, 0.0
    for port in set(traffic.reads) - {Port.CONSTANTS}:
        ring, words = reader.rings[port], traffic.words(port) / traffic.groups
        cycles_a_word = ceiling(ring.size, reader.bus.port.read_bytes)
        runs = len(run_starts(traffic.addresses(port, groups), ring.longest)) / groups
        if traffic.work.addresses[port].framing is Framing.EACH_WORD:  # A run and a checksum each
            runs, busy = 2 * words, busy + words
            limits.append(words * 2 * _BURST_GAP)
        if ring.is_narrow:
            aside += words
            busy += runs * ceiling(round(words / runs) * ring.size, reader.bus.port.read_bytes)
        else:
            busy += words * cycles_a_word
        bursts += runs
        latency = reader.bus.latency(ceiling(ring.longest * ring.size, reader.bus.port.read_bytes))
        round_trip = latency + _STOCKING + reader.held + ring.longest * cycles_a_word
        limits += [words + runs, words * round_trip / (ring.depth - ring.longest / 2)]
    write_bursts = len(run_starts(written, reader.bus.longest)) / groups
    for count, outstanding in ((bursts, reader.bus.port.outstanding_reads), (write_bursts, OUTSTANDING)):
        limits.append(count * max(_BURST_GAP, (LATENCY + _BURST_GAP) / outstanding))
    return max(*limits, busy, aside, len(written) / groups + 2 * write_bursts)


class _Bus:
    def __init__(self, config: Config) -> None:
        assert config.window is not None
        self.port = config.window.port
        self.longest = self.port.longest_burst
        self.free = self.narrow_free = 0  # from when
        self.rings: list[_Ring] = []
        self._writes = deque[range]()
        self._ports_free, self._striped = [0] * self.port.ports, 0

    def latency(self, beats: int) -> int:
        """From asking for a burst to its first beat. One of several ports brings a part of each a cycle."""
        others = self.port.ports - 1
        return _ASKING + LATENCY + (others and _STRIPING + others * beats + others // 2)

    def _answer(self, asked: int, beats: int) -> int:
        """As `latency`, but the burst may wait for others on the port that the striper gives it to."""
        if (ports := self.port.ports) > 1:
            owner = self._striped * ports // self.longest % ports
            asked = max(asked, self._ports_free[owner])
            self._ports_free[owner] = asked + beats * ports
            self._striped += beats
        return asked + self.latency(beats)

    def bring(self, asked: int, ring: "_Ring", words: int, size: int) -> range:
        """When each word of a burst has come."""
        beats, step = ceiling(words * size, self.port.read_bytes), ceiling(size, self.port.read_bytes)
        start = max(self._answer(asked, beats), self.free)
        while self._writes and self._writes[0].start < start + beats:
            write = self._writes.popleft()
            start = max(start, min(write.start, start) + len(write))
        if not ring.is_narrow:
            self.free = start + words * step
            return range(start + step - 1 + _STOCKING, self.free + _STOCKING, step)
        self.free, start = start + beats, max(start + QUEUE_LATENCY, self.narrow_free)
        self.narrow_free = start + words
        return range(start + _STOCKING, self.narrow_free + _STOCKING)

    def lend(self, start: int, beats: int) -> None:
        """To a write, which puts off the reads that are on their way."""
        if self.free > start:
            self.free += beats
        elif self.port.ports == 1:  # Reads are modelled only when they are needed, which may be later.
            self._writes.append(range(start, start + beats))
        for ring in self.rings:
            first = bisect(ring.arrivals, start, len(ring.takes))
            ring.arrivals[first:] = [arrival + beats for arrival in ring.arrivals[first:]]


@dataclass
class _Ring:
    """`starts` are the words at which runs begin, and `walked` when each is addressed, if unhindered.

    A checksum is read before each of the `frame_starts`, and the word before it arrives only with that.
    """

    size: int  # of a word, in bytes
    is_narrow: bool
    depth: int
    longest: int
    starts: list[int]
    walked: list[int]
    frame_starts: set[int]
    closing: int | None = None  # when it asked for a frame's last run, until it has asked for the checksum
    asked: int = 0  # runs
    late: int = 0  # how far the address generator has fallen behind
    arrivals: list[int] = field(default_factory=list)
    takes: list[int] = field(default_factory=list)


class _Reader:
    def __init__(self, config: Config, bus: _Bus, work: Sequence[Traffic]) -> None:
        self.bus, self.held = bus, config.timing.command + 2
        self.rings = {port: self._ring(config, port, work) for port in reversed(config.rings)}
        self._diverts = bool(config.narrow_rings)
        bus.rings = list(self.rings.values())
        outstanding = bus.port.outstanding_reads
        self.last_asked, self.ends = -_BURST_GAP, deque([0] * outstanding, outstanding)

    @property
    def _route_free(self) -> int:
        """With a diverter, no burst is chosen until the oldest that is outstanding has been unpacked."""
        return self.ends[0] if self._diverts else 0

    def _ring(self, config: Config, port: Port, work: Sequence[Traffic]) -> _Ring:
        size, depth = config.word_bytes[RINGS[port]], config.ram_depths[RINGS[port]]
        addresses: list[int] = []
        walked: list[int] = []
        frame_starts: set[int] = set()
        now = _GENERATOR_START + config.timing.address - DECODER_LATENCY
        for traffic in work:
            if traffic.first:  # It goes from one slot to the next with no turn.
                now -= _GENERATOR_TURN
            own = traffic.addresses(port, _followed(traffic)).tolist() if port in traffic.reads else []
            if own:
                frame_starts.update(len(addresses) + end for end in traffic.frame_ends(port, len(own)))
            addresses += own
            beats = _followed(traffic) * traffic.tiles if own and port in TILE_PORTS else len(own)
            beats *= traffic.turns if port in SHARED_PORTS else 1
            walked += (now + (word + 1) * beats // len(own) - 1 for word in range(len(own)))
            now += beats + _GENERATOR_TURN
        longest = self.bus.port.run_words(size, depth)
        starts = {*run_starts(np.array(addresses, np.int64), longest).tolist(), len(addresses), *frame_starts}
        is_narrow = RINGS[port] in config.narrow_rings
        return _Ring(size, is_narrow, depth, longest, sorted(starts), [*walked, now], frame_starts)

    def arrival(self, port: Port) -> int:
        """Of the next word to be taken."""
        ring = self.rings[port]
        while len(ring.arrivals) == len(ring.takes):
            ready = {
                asker: time for asker in self.rings if (time := self._ready(self.rings[asker])) is not None
            }
            choosing = max(self.last_asked + 2, self._route_free)
            first = min(ready, key=lambda asker: max(ready[asker], choosing))
            self._ask(self.rings[first], ready[first])
        return ring.arrivals[len(ring.takes)]

    def take(self, ports: Sequence[Port], now: int) -> int:
        for port in ports:
            now = max(now, self.arrival(port))
        for port in ports:
            self.rings[port].takes.append(now)
        return now

    def _ready(self, ring: _Ring) -> int | None:
        """When the next run ends, if there is one and the ring has room for it."""
        if ring.closing is not None:
            return ring.closing + 1
        if ring.asked + 1 == len(ring.starts):
            return None
        end, total = ring.starts[ring.asked + 1], ring.starts[-1]
        last = end - 1 if end in ring.frame_starts else end  # Any other run is ended by the address after it.
        if (replaced := min(last, total - 1) - ring.depth) >= len(ring.takes):
            return None
        room = ring.takes[replaced] + self.held if replaced >= 0 else 0
        return max(ring.walked[last] + ring.late, room) + end - last

    def _ask(self, ring: _Ring, ready: int) -> None:
        chosen = max(ready, self.last_asked, self._route_free - 1)
        self.last_asked = max(ready, self.last_asked + _BURST_GAP, self.ends[0] - 1, self._route_free + 1)
        if ring.closing is not None:
            ring.late = max(ring.late, chosen + _RESUMING - ring.walked[ring.starts[ring.asked]])
            ring.closing = None
            ring.arrivals += self.bus.bring(self.last_asked, ring, 1, checksum.BYTES)
        else:
            first, end = ring.starts[ring.asked : ring.asked + 2]
            ring.asked += 1
            ring.arrivals += self.bus.bring(self.last_asked, ring, end - first, ring.size)
            if end in ring.frame_starts:
                ring.closing = chosen
                ring.arrivals.pop()
            else:
                ring.late = chosen + 1 - ring.walked[end]
        self.ends.append(self.bus.narrow_free - QUEUE_LATENCY if ring.is_narrow else self.bus.free)


class _Writer:
    def __init__(self, config: Config, bus: _Bus, backlog: Backlog) -> None:
        self.bus, self.result = bus, config.timing.result
        self.open_beats, self.address = backlog.open_beats, -2
        self.gathered = 0  # when the newest beat was
        self.sent = self.begun = backlog.cycles  # of the newest burst
        self.answers = deque([0] * OUTSTANDING, OUTSTANDING)
        self.dequeued = deque([0] * (STORED_RESULTS - 2), STORED_RESULTS - 2)

    def beats_of(self, traffic: Traffic, groups: int) -> list[list[int]]:
        """The addresses of each group's beats."""
        if (port := traffic.work.store_port) is None:
            return []

        def beats(target: Port, address: int, slot: int = traffic.first) -> list[int]:
            """One that is left out still takes a cycle, as if it joined the one before."""
            size, bus = traffic.word_bytes(target), self.bus.port.bus_bytes
            written = {(address * size + byte) // bus for byte in traffic.bytes_written(target, slot)}
            return [*sorted(written), *[max(written)] * (ceiling(size, bus) - len(written))]

        targets = traffic.addresses(port, groups).reshape(groups, -1).tolist()
        stores = [
            [beat for slot, address in enumerate(group, traffic.first) for beat in beats(port, address, slot)]
            for group in targets
        ]
        if Port.SCALE_TARGET in traffic.work.addresses:
            scales = traffic.addresses(Port.SCALE_TARGET, groups)
            head_groups = traffic.groups // traffic.work.heads
            for group in range(head_groups - 1, groups, head_groups):
                stores[group] += beats(Port.SCALE_TARGET, int(scales[group]))
        return stores

    @property
    def has_room(self) -> int:
        return self.dequeued[0]

    def store(self, beats: Sequence[int], issued: int) -> None:
        for address in beats:
            self.gathered = max(self.gathered + 1, issued + self.result + _QUEUEING)
            if address != self.address:
                if address != self.address + 1 or address % self.bus.longest == 0:
                    self.gathered = max(self.gathered, self.begun) + bool(self.open_beats)
                    self._send(self.gathered)
                self.open_beats, self.address = self.open_beats + 1, address
        self.dequeued.append(self.gathered)

    def _send(self, now: int) -> None:
        if self.open_beats:
            self.begun = max(now, self.sent, self.answers[0])
            self.sent = self.begun + self.open_beats + 2
            self.answers.append(self.sent + LATENCY + 1)
            self.bus.lend(self.begun + _BURST_GAP, self.open_beats)
            self.open_beats = 0

    def flush(self, now: int) -> int:
        """When the sequencer may go on."""
        if not self.open_beats:
            return now
        self._send(max(now + 2, self.gathered + 1))
        return self.sent + LATENCY + _ANSWERING - 4

    def backlog(self, now: int) -> Backlog:
        return Backlog(self.open_beats, max(0, self.sent - now, self.gathered - now))
