"""The golden models as backends, and any other that works out one whole reply at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from utgen.cores.decoding import require_honoured, run_replies
from utgen.cores.subject import Subject
from utgen.quality.overflow import finite_numbers
from utgen.runtime.backend import Token
from utgen_golden.integer.conversations import Conversations
from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.options import Options
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import reply_room
from utgen_golden.model.symbols import common_prefix
from utgen_golden.reference.model import Model


class InTurn:
    """Works on a request only while its tokens are asked for. It keeps nothing."""

    rooms = 0
    rewinds = True
    capacity = 1

    def __init__(self) -> None:
        self._open: deque[Iterator[Token | None]] = deque()

    def require(self, settings: Settings) -> None:
        pass

    def send(self, ids: Sequence[int], settings: Settings) -> None:
        self._open.append(self._tokens(ids, settings))

    def receive(self) -> Token | None:
        token = next(self._open[0])
        if token and token.last:
            next(self._open.popleft(), None)  # What follows a last token is its tail.
        return token

    def abort(self) -> None:
        self._open.clear()

    def held(self, conversation: int) -> int:
        return 0

    def _tokens(self, ids: Sequence[int], settings: Settings) -> Iterator[Token | None]:
        raise NotImplementedError


class FloatBackend(InTurn):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model

    def receive(self) -> Token | None:
        with finite_numbers():
            return super().receive()

    def _tokens(self, ids: Sequence[int], settings: Settings) -> Iterator[Token | None]:
        newest = _newest(self._model.options, ids, settings)
        return map(newest, self._model.stream(ids, settings))


class IntegerBackend(InTurn):
    def __init__(self, model: IntegerModel, rooms: int) -> None:
        super().__init__()
        self.rooms = 0 if model.encoder else rooms
        self._model = model
        self._conversations = Conversations(model, max(rooms, 1))

    def require(self, settings: Settings) -> None:
        self._model.selection(settings)

    def held(self, conversation: int) -> int:
        return self._conversations.held(conversation)

    def _tokens(self, ids: Sequence[int], settings: Settings) -> Iterator[Token | None]:
        # Where it follows a core, that may have been further on when both were aborted.
        positions = self._model.decoder_input(ids)
        held = self._conversations.held_ids(settings.conversation)
        keep = min(settings.keep, common_prefix(held, positions))
        replies = self._conversations.reply(positions[keep:] if keep else ids, replace(settings, keep=keep))
        return map(_newest(self._model.options, ids, settings), replies)


class IcarusBackend(InTurn):
    """Each request is a simulation of its own, from reset."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self._subject = subject
        self._design = subject.design()

    def require(self, settings: Settings) -> None:
        require_honoured(self._subject, self._design, settings)

    def _tokens(self, ids: Sequence[int], settings: Settings) -> Iterator[Token | None]:
        checked = run_replies(self._subject, self._design, [list(ids)], "icarus", settings)
        [reply], [cycles] = checked.replies, checked.cycles
        beats = zip(reply.tokens, reply.probabilities, reply.steps, strict=True)
        for count, beat in enumerate(beats, 1):
            yield Token(*beat, count == len(reply.tokens), cycles, reply.saturations, vector=reply.vector)


def _newest(options: Options, ids: Sequence[int], settings: Settings) -> Callable[[Reply], Token | None]:
    """From a reply so far to its newest token."""
    room = reply_room(options, ids)
    most = min(settings.token_limit or room, room)

    def newest(reply: Reply) -> Token | None:
        if not reply.tokens:
            return None
        last = reply.tokens[-1] in options.decoder.ends or len(reply.tokens) == most
        beat = reply.tokens[-1], reply.probabilities[-1], reply.steps[-1]
        return Token(
            *beat, last, saturations=reply.saturations, encoder_steps=reply.encoder_steps, vector=reply.vector
        )

    return newest
