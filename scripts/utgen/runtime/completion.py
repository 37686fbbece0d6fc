"""One reply as text: its pieces as they come, its stop strings, and what ended it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from queue import SimpleQueue

from utgen.cores.drafts import Drafts
from utgen.cores.results import Decoded, decoded
from utgen.cores.subject import Subject
from utgen.runtime.backend import Token
from utgen.runtime.scheduler import Job, Listener, Scheduler
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import first_positions


class Completion:
    """`text` is what has been given out. It never has a stop string, or a part of a character."""

    def __init__(
        self, subject: Subject, ids: list[int], settings: Settings, stops: Sequence[str] = ()
    ) -> None:
        self._subject, self._stops = subject, stops
        self.ids, self.settings = ids, settings
        self.positions = first_positions(subject.model.options, ids)
        self._speller = subject.model.speller()
        self._undecided = ""  # It may be the start of a stop string.
        self._job: Job | None = None
        self.tokens: list[Token] = []
        self.text = ""
        self.is_over = self.is_stopped = False

    @property
    def kept(self) -> int:
        """The positions that the core already held."""
        return self._job.kept if self._job else 0

    @property
    def prompt_tokens(self) -> int:
        return len(self.ids if self._subject.model.encoder else self.positions)

    def submit(self, scheduler: Scheduler, listener: Listener) -> Job:
        self._job = Job(self.ids, self.positions, self.settings, listener)
        scheduler.submit(self._job)
        return self._job

    def run(self, scheduler: Scheduler, on_text: Callable[[str], object] | None = None) -> None:
        """Wait for the whole reply. Whatever ends the wait, the core is freed."""
        events: SimpleQueue[Token | Exception] = SimpleQueue()
        job = self.submit(scheduler, events.put)
        try:
            while not self.is_over:
                piece = self.add(events.get())
                if on_text:
                    on_text(piece)
        finally:
            scheduler.cancel(job)

    def add(self, event: Token | Exception) -> str:
        """The text that a token adds."""
        if isinstance(event, Exception):
            raise event
        self.tokens.append(event)
        # A stored core may not know the end of a chat's turn, and would go on past it.
        self.is_over = event.last or event.id in self._subject.model.options.decoder.ends
        is_spelled = len(self.tokens) > self._subject.model.options.preamble_length
        text = self._undecided + (self._speller.add(event.id) if is_spelled else "")
        text += self._speller.finish() if self.is_over else ""
        if found := [place for stop in self._stops if (place := text.find(stop)) >= 0]:
            self.is_over = self.is_stopped = True
            text = text[: min(found)]
        waiting = 0 if self.is_over else max((_overlap(text, stop) for stop in self._stops), default=0)
        piece, self._undecided = text[: len(text) - waiting], text[len(text) - waiting :]
        self.text += piece
        return piece

    def result(self) -> Decoded:
        """Once there is a token."""
        reply = Reply(
            tokens=[token.id for token in self.tokens],
            steps=[token.steps for token in self.tokens],
            probabilities=[token.probability for token in self.tokens],
            encoder_steps=list(self.tokens[-1].encoder_steps),
            vector=list(self.tokens[-1].vector),
            saturations=self.tokens[-1].saturations,
        )
        last = self.tokens[-1]
        drafts = Drafts.counted(len(self.tokens), *last.draft_counts) if any(last.draft_counts) else None
        return replace(
            decoded(self._subject.model, self.ids, reply, self.settings), cycles=last.cycles, drafts=drafts
        )


def _overlap(text: str, stop: str) -> int:
    """The longest end of `text` that begins `stop`."""
    return next((size for size in range(min(len(text), len(stop)), 0, -1) if text.endswith(stop[:size])), 0)
