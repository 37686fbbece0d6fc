"""Proves of a mutant that no inputs can ever tell it from its core at the ports.

Two whole cores are too much for a prover. So the mutant shares the core's RAMs and registers, and ABC proves
that it would write to each what the core writes. A register for which that fails becomes the mutant's own,
and the proof starts again.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

from utgen_hdl.rtl.ports import RESET_CYCLES
from utgen_tb.signoff.aiger import FALSE, TRUE, Circuit, Copy, Listing, copied
from utgen_tb.signoff.faults import SELECTOR, Fault, Planted
from utgen_tb.tools import cache, toolchain

_REGISTER_SECONDS, _PORT_SECONDS = 4, 30
# `-t` leaves registers out until it needs them, which suits a claim about one unit of the core.
_QUICK_METHODS = ("pdr -t -T {}", "pdr -T {}")
# These find what the program's counters can reach. Each is quick on some claims and hopeless on others.
# `sat` is for a claim with no register left, which `pdr` leaves undecided. It refuses any other.
_PATIENT_METHODS = tuple(f"scorr; dc2; pdr -{flags} -T 60; sat" for flags in ("nc", "nctf"))
# Results may be anything, which keeps the arithmetic out of proofs about control.
_RESULTS = re.compile(r"engine\.(trace_values|datapath\.vector_stage\.powers)")
_PROVED = re.compile(r"Verification of invariant .* was successful.*\nProperty proved|UNSATISFIABLE")
_MOST_WORDS = 8  # A fault that spreads further is seldom harmless.
_PAYLOAD = re.compile(r"(m_axis_t|s_axil_[br]|m\d*_axi_(?:aw|ar|w))(?!valid|ready)")


class Prover:
    """The core powers up in reset with every register 0. Its inputs and its RAMs' contents are anything."""

    def __init__(self, planted: Planted) -> None:
        self._planted, self._circuit, self._listing = planted, Circuit(), Listing(planted.gates())
        circuit, inputs, registers = self._circuit, self._listing.inputs, self._listing.registers
        self._sources = {node: circuit.node() for nodes in (*inputs.values(), registers) for node in nodes}
        self._sources |= self._choosing(None)
        self._sources |= dict.fromkeys(inputs.get("rst", []), in_reset := self._long_reset())
        self._sources |= dict.fromkeys(inputs.get("rst_n", []), in_reset ^ 1)
        self._core = circuit.copy(self._listing, self._sources)
        self._delays = defaultdict[int, list[int]](list)  # the registers that only copy each
        for node, (names, following) in registers.items():
            self._delays[following] += [node] * (following != node)
            if not any(map(_RESULTS.match, names)):
                circuit.following[self._sources[node]] = copied(self._core, following)
        self._verdicts: dict[str, bool | None] = {}
        self._patient_until = 0.0

    def is_equivalent(self, fault: Fault, patience: float = 0) -> bool:
        """False says only that no proof was found. For `patience` seconds, hard claims get longer tries."""
        self._patient_until = time.monotonic() + patience
        own: dict[int, int] = {}
        for _ in range(_MOST_WORDS + 1):
            mutant = self._mutant(fault, own)
            unproved = (word for word in self._shared_words(mutant, own) if not self._stays(mutant, word))
            if (spread := next(unproved, None)) is None:
                return self._never(self._port_differences(mutant), _PORT_SECONDS)
            own |= {node: self._circuit.node() for node in self._with_delays(spread)}
        return False

    def _choosing(self, fault: Fault | None) -> Copy:
        return {
            self._listing.inputs[SELECTOR.format(number)][0]: TRUE if other == fault else FALSE
            for number, other in enumerate(self._planted.faults)
        }

    def _long_reset(self) -> int:
        """Any reset that is as long as the datasheet asks."""
        released = [self._circuit.node() for _ in range(RESET_CYCLES + 1)]
        self._circuit.following |= dict(zip(released[1:], released, strict=False))
        return self._circuit.any(bit ^ 1 for bit in released[1:])

    def _mutant(self, fault: Fault, own: Copy) -> Copy:
        sources = {**self._sources, **self._choosing(fault), **own}
        mutant = self._circuit.copy(self._listing, sources)
        if misread := dict(self._misread(mutant)):
            mutant = self._circuit.copy(self._listing, sources | misread)
        for node, register in own.items():
            self._circuit.following[register] = copied(mutant, self._listing.registers[node].following)
        return mutant

    def _misread(self, mutant: Copy) -> Iterator[tuple[int, int]]:
        """From another address, a RAM may give any word."""
        circuit = self._circuit
        for port, address in self._listing.outputs.items():
            if port.endswith(".RD_ADDR") and (strays := circuit.any(self._differences(mutant, address))):
                for node in self._listing.inputs[port.replace(".RD_ADDR", ".RD_DATA")]:
                    yield node, circuit.differ(self._sources[node], circuit.both(strays, circuit.node()))

    def _shared_words(self, mutant: Copy, own: Copy) -> Iterable[list[int]]:
        """Of each register, the bits that the fault reaches."""
        words = defaultdict(list)
        for node, (names, following) in self._listing.registers.items():
            if node not in own and copied(mutant, following) != copied(self._core, following):
                words[names[0].partition("[")[0]].append(node)
        return words.values()

    def _stays(self, mutant: Copy, word: list[int]) -> bool:
        following = (self._listing.registers[node].following for node in word)
        return self._never(self._differences(mutant, following), _REGISTER_SECONDS)

    def _with_delays(self, nodes: list[int]) -> Iterator[int]:
        for node in nodes:
            yield node
            yield from self._with_delays(self._delays[node])

    def _port_differences(self, mutant: Copy) -> Iterator[int]:
        for port, bits in self._listing.outputs.items():
            yield from map(self._circuit.both, self._matters(port), self._differences(mutant, bits))

    def _matters(self, port: str) -> list[int]:
        """When each bit does: a payload's while it is valid, and a RAM's while it is written."""
        outputs, (ram, _, pin) = self._listing.outputs, port.rpartition(".")
        if channel := _PAYLOAD.match(port):
            return [copied(self._core, *outputs[f"{channel[1]}valid"])] * len(outputs[port])
        if pin in ("WR_ADDR", "WR_DATA"):
            enables = [copied(self._core, enable) for enable in outputs[f"{ram}.WR_EN"]]
            return enables if pin == "WR_DATA" else [self._circuit.any(enables)] * len(outputs[port])
        return [FALSE if pin == "RD_ADDR" else TRUE] * len(outputs[port])

    def _differences(self, mutant: Copy, literals: Iterable[int]) -> list[int]:
        return [
            self._circuit.differ(copied(self._core, literal), copied(mutant, literal)) for literal in literals
        ]

    def _never(self, literals: Iterable[int], seconds: int) -> bool:
        if (fault := self._circuit.any(literals)) == FALSE:
            return True
        file = self._circuit.file(fault)
        verdicts = (self._verdict(file, method) for method in self._methods(seconds))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _methods(self, seconds: int) -> Iterator[str]:
        yield from (method.format(seconds) for method in _QUICK_METHODS)
        yield from (method for method in _PATIENT_METHODS if time.monotonic() < self._patient_until)

    def _verdict(self, file: bytes, method: str) -> bool | None:
        """None if ABC runs out of time, or crashes as it sometimes does under `-nc`."""
        if (key := cache.digest(file, method)) not in self._verdicts:
            abc = toolchain.companion(toolchain.find("yosys").path, "yosys-abc")
            with toolchain.scratch({"claim.aig": file}) as folder:
                log = toolchain.run([abc, "-c", f"read claim.aig; {method}"], folder).stdout
            self._verdicts[key] = True if _PROVED.search(log) else False if "was asserted" in log else None
        return self._verdicts[key]
