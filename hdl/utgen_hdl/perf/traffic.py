"""What one instruction moves over the bus to external memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from utgen_golden.numbers import WEIGHT_BITS
from utgen_hdl.config import Config
from utgen_hdl.isa import checksum
from utgen_hdl.isa.addresses import RINGS, SHARED_PORTS, TILE_PORTS, Address, Counter, Port
from utgen_hdl.isa.codes import Feed, Framing, Packing
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.instructions import Work

Addresses = NDArray[np.int64]


class Occupant(NamedTuple):
    """Which request a slot serves, and at which step. Each request and step has K and V of its own."""

    request: int = 0
    step: int = 0


@dataclass(frozen=True, eq=False)
class Traffic:
    """With `keys` keys, and as if every loop's counter were 0.

    It is for the slots from `first` on, which take turns at each tile and hold neighbouring positions.
    Without `occupants`, all serve one request at one step.
    """

    config: Config
    work: Work
    keys: int
    slots: int = 1
    first: int = 0
    occupants: tuple[Occupant, ...] = ()

    @cached_property
    def turns(self) -> int:
        return self.work.turns(self.config.group_size)

    @cached_property
    def groups(self) -> int:
        """Of all heads. Those that take turns count as one."""
        return self.work.heads // self.turns * self.work.groups(self.config.geometry, self.keys)

    @cached_property
    def tiles(self) -> int:
        """Of a group."""
        return self.work.period(self.config.geometry, self.keys)

    @cached_property
    def period(self) -> int:
        """Of a whole group."""
        return self.cycles_of(1)

    @cached_property
    def cycles(self) -> int:
        return self.cycles_of(self.groups)

    def cycles_of(self, groups: int) -> int:
        """Of the first so many."""
        cycles = groups * self.tiles * self.slots * self.turns
        if self.work.stages:
            cycles += self._staged(groups) * self.turns + groups * self.config.timing.staging
        return cycles

    def _staged(self, words: int) -> int:
        """The groups of keys in the first so many words of them."""
        geometry = self.config.geometry
        heads, rest = divmod(words, geometry.words(self.keys))
        return heads * geometry.groups(self.keys) + rest * geometry.banks

    @cached_property
    def reads(self) -> list[Port]:
        return [
            port
            for port in RINGS
            if port in self.work.addresses and not (self.first and port is Port.CONSTANTS)
        ]

    def word_bytes(self, port: Port) -> int:
        return self.config.word_bytes[self.work.memory(port)]

    def copies(self, port: Port) -> int:
        return 1 if self.work.serves_all(port) else self.slots

    def turns_at(self, port: Port) -> int:
        """Of the heads that take turns, how many have a word of their own."""
        return 1 if port in SHARED_PORTS else self.turns

    def words(self, port: Port) -> int:
        if port in TILE_PORTS:
            return self.groups * self._words_used(port, self.tiles)
        groups = self._staged(self.groups) if self.work.stages else self.groups
        return 1 if port is Port.CONSTANTS else groups * self.copies(port) * self.turns_at(port)

    def _words_used(self, port: Port, tiles: int) -> int:
        return self.work.words_used(port, tiles, self.config.geometry, self.config.formats.weight_bits)

    def frame_ends(self, port: Port, words: int) -> range:
        """After how many of the port's words a checksum is read, if it reads `words` in all."""
        framing = self.work.addresses[port].framing
        if framing is Framing.EACH_WORD:
            return range(1, words + 1)
        return range(words, words + 1) if framing is Framing.ENDS else range(0)

    def takes(self, group: int) -> list[list[Port]]:
        """The ports whose words each cycle of a group uses up, but for the constants."""
        if not self.work.stages:
            return self._takes
        staged = self._staged(group + 1) - self._staged(group)
        rest: list[list[Port]] = [[]] * self.config.timing.staging
        tile = [[Port.MATRIX], *[[]] * (self.turns - 1)]
        narrow: list[Port] = [port for port in self.reads if port in (Port.SCALE, Port.BIAS)]
        return [*[narrow, *[[Port.BIAS]] * (self.turns - 1)] * staged, *rest, *tile * self.tiles]

    @cached_property
    def _takes(self) -> list[list[Port]]:
        tiled = [port for port in TILE_PORTS if port in self.reads]
        early: list[list[Port]] = [
            [port for port in tiled if self._words_used(port, beat + 1) > self._words_used(port, beat)]
            for beat in range(1, self.tiles)
        ]
        last: list[Port] = [port for port in self.reads if port is not Port.CONSTANTS]
        own = [port for port in last if self.copies(port) * self.turns_at(port) > 1]
        others = self.slots * self.turns - 1
        spread = [beat for ports in early for beat in (ports, *[[]] * others)]
        return [*spread, last, *[own] * others]

    @property
    def bytes_read(self) -> int:
        frames = sum(len(self.frame_ends(port, self.words(port))) for port in self.reads)
        return sum(self.words(port) * self.word_bytes(port) for port in self.reads) + frames * checksum.BYTES

    @property
    def bytes_needed(self) -> int:
        """Each matrix once, and each K and V once, however many heads share it."""
        if Port.RESIDENT in self.work.addresses:
            return self.words(Port.MATRIX) * self.config.geometry.lanes if Port.MATRIX in self.reads else 0
        group_size = self.config.group_size if self.work.shares else 1
        bits = self.config.formats.weight_bits if Port.BLOCK_SCALE in self.work.addresses else WEIGHT_BITS
        return self.work.note.products * self.keys // group_size * bits // WEIGHT_BITS

    @property
    def scale_bytes(self) -> int:
        """Of the rows and blocks of a matrix."""
        ports = (
            {Port.SCALE, Port.BLOCK_SCALE}.intersection(self.reads) if self.work.feed is Feed.WEIGHTS else ()
        )
        return sum(self.words(port) * self.word_bytes(port) for port in ports)

    def bytes_written(self, port: Port, slot: int) -> range:
        """Of a word, by one group of one slot."""
        geometry = self.config.geometry
        if port is Port.SPILL_TARGET:
            return range(self.word_bytes(port))
        if port is Port.WORD_TARGET and self.work.packing is Packing.VALUE:
            return range(0, geometry.lanes, geometry.columns)
        row = slot % geometry.rows
        if port is Port.WORD_TARGET:
            return range(row * geometry.columns, row * geometry.columns + geometry.rows)
        return range(2 * row, 2 * row + 2)

    def addresses(self, port: Port, groups: int) -> Addresses:
        """In words, for the first `groups` groups."""
        work, geometry, address = self.work, self.config.geometry, self.work.addresses[port]
        if port is Port.CONSTANTS:
            return np.array([address.base])
        head_groups = work.groups(geometry, self.keys)
        if work.stages and port is not Port.MATRIX:
            groups, head_groups = self._staged(groups), geometry.groups(self.keys)
        index = np.arange(groups * self.turns_at(port))
        together, turn = np.divmod(index, self.turns_at(port))
        head, group = np.divmod(together, head_groups)
        head = head * self.turns + turn
        if address.strides is not None:
            shared = work.shares and port in SHARED_PORTS
            offsets = head // (self.config.group_size if shared else 1) * address.strides.head
            offsets += group * address.strides.group
            if port is Port.MATRIX:
                offsets = (offsets[:, None] + np.arange(self.tiles) * address.strides.word).ravel()
        elif port in TILE_PORTS and Port.BLOCK_SCALE in work.addresses:
            offsets = np.arange(self.words(port) // self.groups * groups)
        elif port is Port.MATRIX or (port is Port.WORD_TARGET and work.packing is Packing.KEY):
            offsets = head * ceiling(head_groups, geometry.banks) + group // geometry.banks
        else:
            offsets = index
        starts = [self._start(address, self.first + copy) for copy in range(self.copies(port))]
        return np.ravel(offsets[:, None] + starts)

    def _start(self, address: Address, slot: int) -> int:
        geometry, own = self.config.geometry, self.occupants[slot] if self.occupants else Occupant()
        counts = {
            Counter.SLOT: slot,
            Counter.POSITION: slot,
            Counter.GROUP: slot // geometry.rows,
            Counter.WORD: slot // geometry.columns,
            Counter.RING_GROUP: slot // geometry.rows,
            Counter.RING_WORD: slot // geometry.columns,
            Counter.REQUEST: own.request,
            Counter.STEP: own.step,
        }
        return address.base + sum(term.stride * counts.get(term.counter, 0) for term in address.terms)


def run_starts(addresses: Addresses, longest: int) -> Addresses:
    """The indices at which a coalescer begins a run."""
    return np.flatnonzero((np.diff(addresses, prepend=-2) != 1) | (addresses % longest == 0))
