"""From `--on` and `--device` to a backend."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from utgen.cores.decoding import require_backend, require_honoured, simulated_core
from utgen.cores.subject import Subject
from utgen.runtime.backend import Backend
from utgen.runtime.devices.backend import DeviceBackend
from utgen.runtime.devices.opening import boards_core, open_device
from utgen.runtime.golden import FloatBackend, IcarusBackend, IntegerBackend
from utgen.runtime.simulator import SimulatorBackend
from utgen_golden.support.errors import InputError
from utgen_tb.player.session import session

_INTEGER_ROOMS = 4  # unless --slots says otherwise


@contextmanager
def open_board(subject: Subject, device: str) -> Iterator[DeviceBackend]:
    core, design = boards_core(subject), subject.design()
    with open_device(device, core, design.window.bytes if design.window else 0) as opened:
        backend = DeviceBackend(opened, core, design, partial(require_honoured, subject, design))
        try:
            yield backend
        finally:
            backend.leave()


@contextmanager
def open_backend(subject: Subject, on: str, device: str | None = None) -> Iterator[Backend]:
    subject.model.require_computed_settings()
    require_backend(on)
    if device is not None:
        if on != "integer":
            raise InputError(f"Give --on {on} or --device, and not both.")
        with open_board(subject, device) as backend:
            backend.bring_up()
            yield backend
    elif on == "verilator":
        design, rtl = simulated_core(subject)
        with session(rtl.files, rtl.top, design) as running:
            require = partial(require_honoured, subject, design)
            yield SimulatorBackend(running, design, require, builtin=rtl.builtin)
    elif on == "icarus":
        yield IcarusBackend(subject)
    elif on == "float":
        subject.model.require_weights()
        yield FloatBackend(subject.model)
    else:
        yield IntegerBackend(subject.integer, subject.choices["slots"] or _INTEGER_ROOMS)
