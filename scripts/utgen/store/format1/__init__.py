"""Opens a core of format 1, which stored its integer model but not its program.

So this package is as much of the first release's compiler as finds that program again: its order, its delays
and where its tables lie. It describes Verilog that has already been written, and so it is frozen. Change it
only to follow today's classes, and share nothing with today's passes.
"""

import hashlib
from dataclasses import replace

from utgen.store.format1.lowering import Task, lower
from utgen.store.format1.memories import depths_and_tables
from utgen.store.format1.records import Network, Operation, read_network
from utgen.store.format1.schedule import Timing, delays
from utgen.store.format1.translation import translate
from utgen_golden.integer.model import IntegerModel
from utgen_hdl.compiler.executable import Constants, Executable
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry

_DATA_OPTIONS = ("embedding_scale", "norm_epsilon", "symbols", "separator")


def integer_model(data: bytes) -> IntegerModel:
    """`data` is the core's `integer.safetensors`."""
    return translate(read_network(data))


def executable(data: bytes, geometry: Geometry, host_encoder: bool) -> Executable:
    """Enough to count cycles, follow a trace and pack an image. Its instructions have no addresses."""
    network = read_network(data)
    items, per_position = lower(network, geometry, host_encoder)
    timing = Timing(geometry, centred=network.options["norm"] == "layer")
    tasks = [item for item in items if isinstance(item, Task)]
    depths, tables = depths_and_tables(network, geometry, tasks, per_position)
    depths[Memory.CONSTANTS] = len(items)  # The program's counter was also this memory's address.
    return Executable(
        instructions=tuple(
            replace(item.instruction, delay=delay)
            for item, delay in zip(items, delays(items, timing), strict=True)
        ),
        depths=depths,
        tables=tables,
        constants=tuple(item.constants if isinstance(item, Task) else Constants(0, 0) for item in items),
        overheads=timing.overheads,
        fingerprint=_fingerprint(network, geometry, host_encoder, depths),
    )


def _fingerprint(network: Network, geometry: Geometry, host_encoder: bool, depths: dict[Memory, int]) -> int:
    outline: dict[str, object] = {}
    for key, value in network.options.items():
        table = {f"{key}.{name}": value[name] for name in value} if isinstance(value, dict) else {key: value}
        outline |= {name: table[name] for name in table if name.rpartition(".")[2] not in _DATA_OPTIONS}
    outline |= {
        "the width": network.width,
        "the source vocabulary": network.source_vocabulary,
        "the vocabulary": network.vocabulary,
    }
    for stack in filter(None, (network.encoder, network.decoder)):
        outline |= {each.name: _form(each) for each in (*stack.embed, *stack.step, *stack.output)}
    images = [
        (8 * geometry.lanes, depths[Memory.WEIGHTS]),
        (16 * geometry.rows, depths[Memory.SCALES]),
        (16 * geometry.rows, depths[Memory.BIASES]),
        (32, depths[Memory.CONSTANTS]),
    ]
    facts = outline, (geometry.rows, geometry.columns, host_encoder), images
    return int.from_bytes(hashlib.sha256(repr(facts).encode()).digest()[:4])


def _form(operation: Operation) -> str:
    form = "present" if operation.weight is None else "{} x {}".format(*operation.weight.shape)
    return f"{form} after a norm" if operation.scalar == "ROOT" else form
