"""Writes format3-generalN.tar.xz. It runs on commit a9a0814 for version 2, and on f48ad52 for version 3."""

import tarfile
import tempfile
from pathlib import Path

import utgen
from utgen_golden.reference.random_model import random_model
from utgen_hdl.isa.header import VERSION

TINY = {"width": 8, "heads": 2, "transition": 6, "vocabulary": 6, "max_length": 6, "max_steps": 2}
SIZES = {"lanes": 16, "slots": 2, "bus_bits": 32, "max_width": 16, "context": 8}


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


with (
    tempfile.TemporaryDirectory() as scratch,
    tarfile.open(Path(__file__).with_name(f"format3-general{VERSION}.tar.xz"), "w:xz") as archive,
):
    model = random_model(0, **TINY, encoder=False)
    utgen.generate(model, Path(scratch, f"general{VERSION}"), general=True, **SIZES)
    archive.add(scratch, ".", filter=anonymous)
