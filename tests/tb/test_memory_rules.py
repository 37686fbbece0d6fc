"""The model of external memory names each rule that a master breaks, and lets a lawful one be."""

import re
from pathlib import Path

from utgen_hdl.memory_port import OUTSTANDING
from utgen_tb.dram.model import CONTROLS, IMAGE_FILE, MODEL_FILE, model_text
from utgen_tb.tools.simulator import simulate

BENCH = Path(__file__).with_name("memory_rules_bench.py")
BASE, IMAGE_BYTES, BYTES, LONGEST, BEAT = 1 << 40, 256, 8192, 8, 16
ROOM = BASE + IMAGE_BYTES

ADDRESS = {"id": 0, "addr": ROOM, "len": 0, "size": 4, "burst": 1, "valid": 0}
IDLE = {channel + field: value for channel in ("ar", "aw") for field, value in ADDRESS.items()}
IDLE |= {"wdata": 0, "wstrb": 0, "wlast": 1, "wvalid": 0, "rready": 1, "bready": 1, "rst": 0}
IDLE |= dict.fromkeys(CONTROLS, 0) | {"base": BASE, "latency": 100}


def offer(channel, **fields):
    """One cycle. A field that is None is unknown."""
    return {channel + field: value for field, value in ({"valid": 1} | fields).items()}


def on_both_channels(*changes):
    return [[offer(channel, **fields)] for channel in ("ar", "aw") for fields in changes]


def changed_while_waiting(channel, *changes):
    """The memory is not ready once it is full, nor for a beat that has no address."""
    waiting = [offer(channel)] * (OUTSTANDING + 1)
    return [[*waiting, offer(channel, **fields)] for fields in (*changes, {"valid": 0})]


CASES = {
    "": [
        *on_both_channels({"addr": BASE + BYTES - LONGEST * BEAT, "len": LONGEST - 1}),
        [offer("ar", addr=BASE)],
        [offer("aw", len=1), offer("w", last=0), offer("w")],
    ],
    "a burst is not of whole, incrementing beats": on_both_channels({"id": 1}, {"size": 3}, {"burst": 2}),
    "a burst is unaligned or too long": on_both_channels({"addr": ROOM + 1}, {"len": LONGEST}),
    "a burst crosses 4 KB": on_both_channels({"addr": BASE + 4096 - BEAT, "len": 1}),
    "a burst leaves the window": on_both_channels({"addr": BASE - BEAT}, {"addr": BASE + BYTES}),
    "a burst writes the image": [[offer("aw", addr=ROOM - BEAT)]],
    "a read's address changed while it waited": changed_while_waiting("ar", {"addr": BASE}, {"len": 1}),
    "a write's address changed while it waited": changed_while_waiting("aw", {"addr": BASE}, {"len": 1}),
    "a written beat changed while it waited": changed_while_waiting(
        "w", {"data": 1}, {"strb": 1}, {"last": 0}
    ),
    "wlast is not on the last beat": [[offer("aw", len=1), offer("w")], [offer("aw"), offer("w", last=0)]],
    "a written beat has unknown bits": [[offer("aw"), offer("w", data=None)]],
    "a valid or a ready is unknown": [[{"rready": None}], [offer("ar", valid=None)]],
    "a valid is not low in reset": [[offer(channel) | {"rst": 1}] * 2 for channel in ("ar", "aw", "w")],
}


def test_every_rule_can_be_broken():
    text = model_text()
    assert set(re.findall(r'demand\(.*"(.*)"\);', text)) == CASES.keys() - {""}
    for name, value in {"BURST_BEATS": LONGEST, "IMAGE_BYTES": IMAGE_BYTES, "BYTES": BYTES}.items():
        text = re.sub(rf" {name} = \d+,", f" {name} = {value},", text)
    job = {"idle": IDLE, "cases": [cycles for cases in CASES.values() for cycles in cases]}
    files = {MODEL_FILE: text, IMAGE_FILE: bytes(IMAGE_BYTES)}
    found = simulate(files, "axi_memory", BENCH, simulator="icarus", job=job).check()
    assert found == [rule for rule, cases in CASES.items() for _ in cases]
