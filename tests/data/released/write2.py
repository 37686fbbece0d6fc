"""Writes format2.tar.xz. It runs on commit 3f48b86, and on no later one."""

import dataclasses
import json
import tarfile
import tempfile
from pathlib import Path

import utgen
from utgen_golden.reference.random_model import random_model

TINY = {"width": 4, "heads": 2, "transition": 6, "vocabulary": 6, "max_length": 4, "max_steps": 2}
PUBLISHED = {"encoder": False, "norm": "rms", "norm_place": "pre", "positions": "rotary", "tied": True}
EXTERNAL = {"memory": "external", "bus_bits": 32, "numbers": "dynamic"}
CORES = {
    "static": ({"end": 0}, {"lanes": 4, "numbers": "static"}),
    "tied": (
        PUBLISHED | {"width": 8, "key_value_heads": 1, "max_steps": 1, "halting": False},
        EXTERNAL | {"lanes": 4, "slots": 1},
    ),
    "slots": ({"encoder": False}, EXTERNAL | {"lanes": 4, "slots": 2, "weight_bits": 4, "numbers": "static"}),
}


def cores(folder):
    """Each core, with what the commands said of it."""
    for seed, (name, (shape, choices)) in enumerate(CORES.items()):
        model = random_model(seed, **TINY | shape)
        model = utgen.Model(model.options, model.tensors, ["1 2", "5", "3 3 4"])
        core = utgen.generate(model, folder / name, name=f"{name}_core", **choices)
        said = {
            "info": dataclasses.asdict(utgen.info(core, model.calibration)),
            "greedy": [dataclasses.asdict(result) for result in utgen.decode(core, model.calibration)],
            "sampled": [
                dataclasses.asdict(result)
                for result in utgen.decode(core, model.calibration, temperature=2, seed=5)
            ],
        }
        (folder / f"{name}.json").write_text(json.dumps(said))


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


with (
    tempfile.TemporaryDirectory() as scratch,
    tarfile.open(Path(__file__).with_name("format2.tar.xz"), "w:xz") as archive,
):
    cores(Path(scratch))
    archive.add(scratch, ".", filter=anonymous)
