"""From what a user gives as `--device` to a `Device`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from utgen.cores.subject import Subject
from utgen.runtime.devices import litex
from utgen.runtime.devices.device import Device
from utgen.runtime.devices.pynq import zynq
from utgen.runtime.devices.serial import SerialSoc
from utgen.store.folder import Core
from utgen.system.link import Link, serial_port
from utgen_golden.support.errors import InputError
from utgen_hdl.memory_port import PAGE_BYTES

_FORMS = "a serial port such as /dev/ttyUSB1, litex://HOST:PORT?csr=FILE, or pynq://?registers=ADDRESS"
_KEYS = {"litex": ("csr", "base"), "pynq": ("registers", "bitstream")}


def boards_core(subject: Subject) -> Core:
    core = subject.target or subject.core
    if not (core and (subject.target or subject.is_as_built)):
        raise InputError(
            "With --device, give the folder of the core that the board holds, and no choice that changes it; "
            "or another model, and that folder as --core."
        )
    if not subject.design().executable.has_interrupt:
        raise InputError("The core is an earlier release's, and takes no request through its registers.")
    return core


@contextmanager
def open_device(address: str, core: Core, window_bytes: int) -> Iterator[Device]:
    """`window_bytes` are those that the model needs of external memory, if any."""
    if "://" not in address:
        with serial_port(address) as line:
            yield SerialSoc(Link(line, core))
        return
    try:
        url = urlsplit(address)
        port, keys = url.port, dict(parse_qsl(url.query, strict_parsing=True))
        numbers = {key: int(keys[key], 0) for key in keys.keys() & {"base", "registers"}}
    except ValueError as error:
        raise InputError(f"--device is {address!r:.80}: {error}. Give {_FORMS}") from None
    known = _KEYS.get(url.scheme, ())
    if not known or known[0] not in keys or keys.keys() - set(known):
        raise InputError(f"--device is {address!r:.80}; give {_FORMS}")
    if any(number < 0 or number % PAGE_BYTES for number in numbers.values()):
        raise InputError(f"--device is {address!r:.80}; give an address that is a multiple of {PAGE_BYTES}")
    if url.scheme == "pynq":
        with zynq(numbers["registers"], window_bytes, keys.get("bitstream")) as board:
            yield board
    else:
        csr = Path(keys["csr"])
        addresses = litex.read_map(csr, core.manifest.top, window_bytes, numbers.get("base"))
        with litex.litex_soc(url.hostname or "localhost", port or litex.DEFAULT_PORT, csr, addresses) as soc:
            yield soc
