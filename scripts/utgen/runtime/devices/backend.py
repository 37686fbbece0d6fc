"""A core on a board, through its registers alone. So its requests run one at a time."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from utgen.runtime.backend import Token
from utgen.runtime.devices.device import Device
from utgen.runtime.driver import Driver
from utgen.store.folder import Core
from utgen_golden.integer.model import PORT_CERTAIN
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_hdl.compiler.design import Design
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.ports import Fault

_POLL_SECONDS = 0.001
_COUNTED_BEATS = 1 << 16
CURE = "`utgen selftest` looks for the cause."


class DeviceBackend:
    capacity = 1

    def __init__(
        self, device: Device, core: Core, design: Design, require: Callable[[Settings], None]
    ) -> None:
        self.device, self._core, self._design = device, core, design
        self._require = require
        self.driver = Driver(device, design)
        self.rooms, self.rewinds = self.driver.rooms, bool(design.config.traits.rewinds)
        self._is_ready = False
        self._taken = 0  # tokens of the open request
        self._deadline = self._patience = self._cycles = 0

    def require(self, settings: Settings) -> None:
        self._require(settings)

    def probe(self) -> None:
        """Whether the registers are those of this core."""
        identity, fingerprint = map(self.driver.read, (registers.IDENTITY, registers.FINGERPRINT))
        if identity != registers.IDENTITY_VALUE:
            raise InputError(
                f"No core answers there: `identity` reads {identity:#010x}. Check that the bitstream is "
                "loaded, the address of the registers, and the core's clock and reset."
            )
        if fingerprint != self._design.config.machine.fingerprint:
            raise InputError(
                f"The board holds another core than {self._core.folder}. Give the folder that its "
                "bitstream was built from."
            )

    def set_base(self) -> None:
        base, window = self.device.base, self._design.window
        assert window is not None
        if base + window.bytes > 1 << window.port.address_bits:  # The core would answer SLVERR.
            raise InputError(
                f"The memory at {base:#x} is past what the core's {window.port.address_bits} address bits "
                "reach. Generate it with more --address-bits."
            )
        self.driver.write(registers.BASE_LOW, base & 0xFFFF_FFFF)
        self.driver.write(registers.BASE_HIGH, base >> 32)

    def bring_up(self) -> None:
        """Whatever the core was doing, leave it idle, with its image."""
        self.probe()
        self.driver.abort()
        if self._design.window:
            self.device.install(self._core.image_for(self._design))
            self.set_base()
        elif self._needs_weights():
            self.driver.load_weights()
        self._is_ready = True

    def send(self, ids: Sequence[int], settings: Settings) -> None:
        if not self._is_ready:
            self.bring_up()
        self.driver.configure(settings)
        *beats, last = self.driver.beats(ids, settings)
        for beat in beats:
            self.driver.write(registers.REQUEST, beat)
        self.driver.write(registers.REQUEST_LAST, last)
        if self.driver.read(registers.BEATS) != (len(beats) + 1) % _COUNTED_BEATS:
            raise CheckFailed(f"The core did not get the whole request. {CURE}")
        self._taken = self._cycles = 0
        self._deadline = self._patience = self.driver.patience(ids)

    def receive(self) -> Token | None:
        is_busy = registers.BUSY.of(self.driver.read(registers.STATUS))
        count = self.driver.read(registers.TOKENS)
        if not is_busy and count <= self._taken:  # An error takes a reply's tokens back.
            error = self.driver.error()
            self._is_ready = False
            if error.fault is Fault.IMAGE:
                self.device.forget_image()
            raise CheckFailed(f"{error} {CURE}")
        if count <= self._taken or (token := self._token(count)) is None:
            self._wait()
            return None
        self._taken += 1
        self.driver.free(self._taken)
        self._deadline = self._cycles + self._patience
        return token

    def abort(self) -> None:
        self.driver.abort()

    def leave(self) -> None:
        """The window may soon be given to another, so the core must not go on writing there."""
        if self._is_ready:
            with suppress(InputError, CheckFailed, OSError):  # What went wrong before says more.
                self.driver.abort()

    def held(self, conversation: int) -> int:
        return self.driver.held(conversation) if self._is_ready else 0

    def _needs_weights(self) -> bool:
        is_loaded = registers.LOADED.of(self.driver.read(registers.STATUS))
        is_replaced = registers.REPLACED.of(self.driver.read(registers.ACTIVITY))
        return self._core.manifest.weights == "loadable" or bool(is_replaced) or not is_loaded

    def _token(self, count: int) -> Token | None:
        """None, if an error has just taken it back."""
        id_, probability, steps = self.driver.token(self._taken)
        if not steps:
            return None
        # The core is no longer busy from the very cycle in which it counts a reply's last token.
        last = count == self._taken + 1 and not registers.BUSY.of(self.driver.read(registers.STATUS))
        if not (last and self.driver.read(registers.TOKENS) == count):
            return Token(id_, probability / PORT_CERTAIN, steps, last=False)
        is_harmed = registers.SATURATED.of(self.driver.read(registers.ACTIVITY))
        saturations = self.driver.read(registers.SATURATIONS) if is_harmed else 0
        token = Token(id_, probability / PORT_CERTAIN, steps, True, self.driver.cycles(), saturations)
        return token._replace(draft_counts=self.driver.draft_counts(), vector=self.driver.vector())

    def _wait(self) -> None:
        self._cycles += (self.driver.read(registers.CYCLES) - self._cycles) % (1 << 32)
        if self._cycles > self._deadline:
            raise CheckFailed(f"The core gave no token in {self._patience:,} cycles. {CURE}")
        time.sleep(_POLL_SECONDS)
