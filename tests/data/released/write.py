"""Writes the files beside it. It runs on commit 453fcac, and on no later one."""

import dataclasses
import hashlib
import inspect
import json
import random
import tarfile
import tempfile
from pathlib import Path

import typer
from utgen_golden.quantizer import quantize
from utgen_golden.random_model import draw_model, random_inputs, random_model
from utgen_golden.settings import Settings
from utgen_hdl.design import Design
from utgen_hdl.estimate import estimate
from utgen_hdl.geometry import Geometry

import utgen
from utgen.cli import app
from utgen.integration.image import image_bytes
from utgen_golden import integer_file

HERE = Path(__file__).parent
TINY = {"width": 4, "heads": 2, "transition": 6, "vocabulary": 6, "max_length": 4, "max_steps": 3}
CORES = {
    "chip": ({"end": 0}, {"lanes": 4}),
    "host": (
        {"norm_place": "pre", "final_norm": True, "kernels": (3, 2), "halted": "evolve", "mix": "blend"},
        {"lanes": 2, "encoder": "host", "weights": "loadable"},
    ),
    "prompted": (
        {"encoder": False, "width": 6, "layers": 2, "norm": "rms", "coordinates": "embedding"},
        {"lanes": 4, "weights": "loadable"},
    ),
}


def interface():
    def members(public):
        if inspect.isfunction(public):
            return [str(each.replace(annotation=each.empty)) for each in parameters(public)]
        fields = dataclasses.fields(public) if dataclasses.is_dataclass(public) else ()
        return sorted(name for name in {*vars(public), *(each.name for each in fields)} if name[0] != "_")

    def parameters(function):
        return inspect.signature(function).parameters.values()

    commands = typer.main.get_command(app).commands
    flags = {
        name: [
            flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-"
        ]
        for name, command in commands.items()
    }
    return {"names": {name: members(getattr(utgen, name)) for name in utgen.__all__}, "flags": flags}


def cores(folder):
    """Each core, with what the commands said of it."""
    for seed, (name, (shape, choices)) in enumerate(CORES.items()):
        model = random_model(seed, **TINY | shape)
        model = utgen.Model(model.options, model.tensors, ["1 2", "5", "3 3 4"])
        core = utgen.generate(model, folder / name, name=name, **choices)
        said = {
            "info": dataclasses.asdict(utgen.info(core, model.calibration)),
            "greedy": [dataclasses.asdict(each) for each in utgen.decode(core, model.calibration)],
            "sampled": [
                dataclasses.asdict(each)
                for each in utgen.decode(core, model.calibration, temperature=2, seed=5)
            ],
        }
        (folder / f"{name}.json").write_text(json.dumps(said))
    utgen.save(model, folder / "model")


def designs(folder):
    """More shapes than there is room for cores: only the integer model, and what the compiler made of it."""
    folder.mkdir()
    for seed in range(12):
        model, draw = draw_model(seed, transition=3, vocabulary=5, start=0, end=None), random.Random(seed)
        integer, settings = quantize(model), Settings.sampling(3.0, seed)
        geometry = draw.choice(Geometry.choices(draw.choice([3, 8, 16, 64])))
        design = Design(integer, geometry, host_encoder=bool(model.encoder) and seed % 4 == 3)
        inputs = random_inputs(model, 2)
        made = {
            "geometry": dataclasses.asdict(geometry),
            "host_encoder": design.host_encoder,
            "image": hashlib.sha256(image_bytes(design)).hexdigest(),
            "depths": [memory.depth for memory in design.memories],
            "delays": [each.delay for each in design.program.instructions],
            "inputs": inputs,
            "sampled": [
                [each.tokens, estimate(design, each, settings).cycles]
                for each in integer.decode(inputs, settings)
            ],
        }
        (folder / f"{seed}.safetensors").write_bytes(integer_file.to_bytes(integer))
        (folder / f"{seed}.json").write_text(json.dumps(made))


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


(HERE / "interface.json").write_text(json.dumps(interface(), indent=1) + "\n")
with tempfile.TemporaryDirectory() as scratch, tarfile.open(HERE / "format1.tar.xz", "w:xz") as archive:
    cores(Path(scratch))
    designs(Path(scratch, "designs"))
    archive.add(scratch, ".", filter=anonymous)
