"""A core's Verilog under Verilator, through its streams. Every token is held to the integer model's."""

from collections import deque
from collections.abc import Callable, Sequence

from utgen.runtime.backend import Token
from utgen.runtime.driver import Driver
from utgen.runtime.golden import IntegerBackend
from utgen_golden.integer.model import PORT_CERTAIN
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import CheckFailed
from utgen_hdl.compiler.design import Design
from utgen_tb.player.session import Session

_CYCLES_AT_ONCE = 20_000  # between two chances to abort
_CURE = "`utgen verify` names the first tensor that differs."


class SimulatorBackend:
    def __init__(
        self, session: Session, design: Design, require: Callable[[Settings], None], *, builtin: bool
    ) -> None:
        self._session, self._design = session, design
        self._driver = Driver(session, design)
        self._require = require
        self.rooms, self.capacity = self._driver.rooms, design.open_requests
        self.rewinds = bool(design.config.traits.rewinds)
        self._twin = IntegerBackend(design.model, self.rooms)
        self._patience: deque[int] = deque()  # for each open request
        self._waited = 0
        if not builtin and design.window is None:
            self._driver.load_weights()

    def require(self, settings: Settings) -> None:
        self._require(settings)

    def send(self, ids: Sequence[int], settings: Settings) -> None:
        self._driver.configure(settings)
        beats = self._driver.beats(ids, settings)
        for count, beat in enumerate(beats, 1):
            self._session.send(beat, last=count == len(beats))
        self._twin.send(ids, settings)
        self._patience.append(self._driver.patience(ids))

    def receive(self) -> Token | None:
        if not self._session.beats:
            self._waited += self._session.run(_CYCLES_AT_ONCE)
            if self._waited > sum(self._patience):
                raise CheckFailed(f"The core hangs. {_CURE}")
        if not self._session.beats:
            return None
        self._waited = 0
        data, steps, last = self._session.beats.popleft()
        if not steps:
            raise self._driver.error()
        probability, id_ = divmod(data, 1 << self._design.id_bits)
        token = self._checked(
            Token(id_, probability / PORT_CERTAIN, steps, bool(last), vector=self._driver.vector())
        )
        if not last:
            return token
        self._patience.popleft()
        return token._replace(cycles=self._driver.cycles(), draft_counts=self._driver.draft_counts())

    def abort(self) -> None:
        self._driver.abort()
        self._session.beats.clear()
        self._patience.clear()
        self._twin.abort()
        self._waited = 0

    def held(self, conversation: int) -> int:
        return self._driver.held(conversation)

    def _checked(self, token: Token) -> Token:
        while (wanted := self._twin.receive()) is None:
            pass
        if token[:4] != wanted[:4]:
            raise CheckFailed(f"The core gave {token[:4]}, and the integer model {wanted[:4]}. {_CURE}")
        if token.vector != wanted.vector:
            raise CheckFailed(f"The core's vector is not the integer model's. {_CURE}")
        return token._replace(saturations=wanted.saturations)
