"""From format 1: its files' digests, and its integers under the same labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from utgen.store.integrity import digest
from utgen.store.manifest import MANIFEST, Manifest
from utgen.store.migration.format1_records import Array, Network, Operation, Stack, read_network
from utgen.store.migration.plain import Plain
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import RECORD, read_record

# These three are by role.
_FEEDS = {"SCORES": "keys", "CONTEXT": "values"}
_DECISIONS = {"HALTING": "halt", "LOGITS": "best", "DRAW": "draw", "DISTRIBUTION": "reply"}
_KINDS = {
    "KEY": "cached",
    "VALUE": "cached",
    "SCORES": "logit",
    "HALTING": "logit",
    "LOGITS": "logit",
    "TEMPERED": "logit",
    "EXPONENTIAL": "probability",
    "DRAW": "probability",
    "DISTRIBUTION": "probability",
}
_NO_DIGEST = ""  # which no file matches


def digests(folder: Path, manifest: Manifest) -> dict[str, str]:
    """They lay in `.utgen`. If a copy has lost that, a text file that ends as it should is trusted."""
    if (folder / RECORD).is_file():
        with suppress(InputError):
            _, recorded = read_record(folder)
            return {path: recorded[path] for path in recorded if path != MANIFEST}
    top = manifest.top
    endings = {
        "DATASHEET.md": rb"\n",
        f"{top}.f": rb"\.v\s+",
        f"{top}.core": rb"\n",
        manifest.waivers: rb'"\s+',
        f"driver/{top}.h": rb"#endif.*\s+",
        f"driver/{top}.c": rb"\n}\s+",
        f"driver/{top}_symbols.c": rb"\n",
        f"testbench/{top}_testbench.v": rb"endmodule\s+",
        f"testbench/{top}_vectors.txt": rb"\nend 0 0 0\s+",
    }
    found = {}
    for path, ending in endings.items():
        file = folder / path
        is_whole = file.is_file() and re.search(ending + rb"\Z", file.read_bytes())
        found[path] = digest(file) if is_whole else _NO_DIGEST
    return found


def integers(stored: Plain) -> Plain:
    return _Converter(read_network(stored)).model()


class _Converter:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.values: list[Plain] = []
        self.constants: list[Plain] = []
        self.operations: list[Plain] = []
        self.places: dict[str, int] = {}  # of each operation, by its name
        self.latest: dict[str | None, int] = {}  # the value that each activation's name stands for by now
        self.scales: dict[str, Array | None] = {}  # by activation

    def model(self) -> Plain:
        network = self.network
        encoder = self.side(network.encoder) if network.encoder else None
        decoder = self.side(network.decoder)
        greedy = self.region(network.softmax(tempered=False))
        # Its own sampler does without a draw, but a core that is generated from these integers needs one.
        tempered, powers, distribution = network.softmax(tempered=True)
        draw = Operation("draw", "draw", network.vocabulary, "DRAW", source="tempered", scalar="MAXIMUM")
        sampled = self.region([tempered, powers, draw, distribution])
        return {
            "format": 3,
            "options": network.options,
            "numbers": "static",
            "weight_bits": 8,
            "sampler": "distribution",
            "width": network.width,
            "source_vocabulary": network.source_vocabulary,
            "values": self.values,
            "constants": self.constants,
            "operations": self.operations,
            "encoder": encoder,
            "decoder": decoder,
            "shown": self.shown(),
            "greedy": greedy,
            "sampled": sampled,
        }

    def shown(self) -> list[int | None]:
        """What fills the windows a, b and c. Without an encoder there is no b."""
        *_, last = (old.name for old in self.network.decoder.step if old.name.endswith(".transition"))
        names = (
            last.replace("transition", part) for part in ("self_attention", "cross_attention", "transition")
        )
        return [
            self.operations[self.places[name]]["result"] if name in self.places else None for name in names
        ]

    def side(self, stack: Stack) -> Plain:
        causal = stack is self.network.decoder
        state = self.variable(f"{stack.name}.state")
        mixed = self.variable(f"{stack.name}.mixed")
        self.scales = {old.target: old.unit for old in stack.step}
        before = self.region(stack.embed)
        step = self.region(stack.step)
        after = self.region(() if causal else stack.output)
        output = self.region(stack.output if causal else self.network.bridge)
        held = []
        if stack.tail:
            held = [mixed] if stack.evolves else [mixed, state]
        tail = _within(step, {self.places[old.name]: self.places[old.name] for old in stack.tail})
        repeated = [self.places[old.name] for old in stack.tail if old.is_cached and stack.tail_settles]
        return {
            "label": stack.name,
            "causal": causal,
            "max_length": self.network.options[stack.name]["max_length"],
            "max_steps": self.network.options[stack.name]["max_steps"],
            "before": before,
            "step": step,
            "after": after,
            "output": output,
            "held": held,
            "result": self.latest["logits" if causal else self.network.memory],
            "tail": tail,
            "repeat": _within(step, {place: self.copy_of(place) for place in repeated}),
        }

    def region(self, operations: Sequence[Operation]) -> list[Plain]:
        """The halting unit's product stands just before the last layer's end, and so goes with that layer."""
        layers: dict[Operation, str] = {}
        layer = ""
        for old in operations:
            if old.role != "HALTING":
                layer = old.name.partition(".layers.")[2].partition(".")[0]
            layers[old] = layer
        return [
            {"operations": [self.operation(old) for old in block], "is_layer": bool(layer)}
            for layer, block in groupby(operations, layers.get)
        ]

    def variable(self, name: str) -> int:
        value = {"label": name, "size": self.network.width, "kind": "stream", "variable": True}
        self.latest[name] = _listed(self.values, value)
        return self.latest[name]

    def copy_of(self, place: int) -> int:
        result = self.operations[place]["result"]
        return _listed(self.operations, {"result": result, "feed": "vector", "source": result, "shift": 14})

    def operation(self, old: Operation) -> int:
        source = self.latest.get(old.source)
        target = self.latest.get(old.target)
        variable = target if target is not None and self.values[target].get("variable") else None
        value = {
            "label": old.name,
            "size": old.size,
            "kind": _KINDS.get(old.role, "own"),
            "heads": old.heads,
            "keys": "none" if old.size else old.keys.lower(),
        }
        result = _listed(self.values, value)
        operation = {
            "result": result,
            "feed": _feed(old, source),
            "source": source,
            "tap": old.tap,
            "weight": _listed(self.constants, old.weight._asdict()) if old.weight else None,
            "cache": self.latest.get(old.cache),
            "scalar": "step_weight" if old.scalar == "GATE" else old.scalar.lower(),
            "measured": None if old.scalar in ("ONE", "GATE") else source,
            "gains": self.table(Array(old.scale.tensor, [1, *old.scale.shape])) if old.scale else None,
            "bias": self.table(old.bias, old.bias_index) if old.bias else None,
            "residual": self.latest.get(old.residual),
            "function": _function(old),
            "decision": _DECISIONS.get(old.role, "none"),
            "variable": variable,
            "shift": old.shift,
            "epsilon": old.epsilon,
            **self.meaning(old),
        }
        self.latest[old.target] = result if variable is None else variable
        self.places[old.name] = _listed(self.operations, operation)
        return self.places[old.name]

    def table(self, rows: Array, index: str = "NONE") -> Plain:
        return {"rows": _listed(self.constants, rows._asdict()), "index": index.lower()}

    def meaning(self, old: Operation) -> Plain:
        """The result's scale and zero point. With a zero point for each step, neither can be told."""
        if old.origin and old.origin.shape[0] > 1:
            return {}
        scale = old.unit or self.scales.get(old.target)  # Clearing had none of its own.
        return {
            "scale": scale._asdict() if scale else None,
            "zero_point": {"tensor": old.origin.tensor, "shape": old.origin.shape[1:]}
            if old.origin
            else None,
        }


def _listed(items: list[Plain], item: Plain) -> int:
    items.append(item)
    return len(items) - 1


def _within(region: list[Plain], kept: dict[int, int]) -> list[Plain]:
    """The region's blocks with only the operations that are keys of `kept`, each replaced by its value."""
    blocks = []
    for block in region:
        if operations := [kept[place] for place in block["operations"] if place in kept]:
            blocks.append(block | {"operations": operations})
    return blocks


def _feed(old: Operation, source: int | None) -> str:
    if old.is_product:
        return _FEEDS.get(old.role, "weights")
    return "nothing" if source is None else "vector"


def _function(old: Operation) -> str:
    if old.role in ("EXPONENTIAL", "DRAW"):
        return "exponential"
    return "relu" if old.relu else "none"
