"""One recording as text. Each piece that the encoder has room for is a request of its own."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from utgen.cores.recordings import Recording, language_id
from utgen.cores.results import Transcribed
from utgen.cores.subject import Subject
from utgen.runtime.completion import Completion
from utgen.runtime.scheduler import Scheduler
from utgen_golden.model.settings import Settings


class Transcription:
    """The token limit is of all pieces together. Only the float model takes frames that are `exact`."""

    def __init__(
        self,
        subject: Subject,
        recording: Recording,
        settings: Settings,
        language: str | None,
        *,
        exact: bool = False,
    ) -> None:
        self._subject, self._name, self._settings = subject, recording.name, settings
        self._sources = recording.sources(language_id(subject.model.options, language), rounded=not exact)
        self._pieces: list[Transcribed] = []
        self._is_cut = False

    def completions(self) -> Iterator[Completion]:
        """Each must be over before the next is asked for."""
        limit = self._settings.token_limit
        for source in self._sources:
            left = limit - sum(len(piece.tokens) for piece in self._pieces)
            if limit and left <= 0:
                self._is_cut = True
                return
            settings = replace(
                self._settings, token_limit=limit and left + self._subject.model.options.preamble_length
            )
            yield (completion := Completion(self._subject, source, settings))
            piece = completion.result()
            assert isinstance(piece, Transcribed)
            self._pieces.append(piece)

    def run(self, scheduler: Scheduler, on_text: Callable[[str], object] | None = None) -> Transcribed:
        for completion in self.completions():
            completion.run(scheduler, on_text)
        return self.result()

    def result(self) -> Transcribed:
        """Its language is the first piece's."""
        pieces = self._pieces
        early = [piece.finish for piece in pieces if piece.finish != "end"]
        return Transcribed(
            input=self._name,
            text=("" if self._subject.model.tokenizer else " ").join(piece.text for piece in pieces),
            tokens=[token for piece in pieces for token in piece.tokens],
            steps=[steps for piece in pieces for steps in piece.steps],
            probabilities=[share for piece in pieces for share in piece.probabilities],
            encoder_steps=[steps for piece in pieces for steps in piece.encoder_steps],
            cycles=sum(piece.cycles or 0 for piece in pieces) or None,
            finish="limit" if self._is_cut else early[-1] if early else "end",
            saturations=sum(piece.saturations for piece in pieces),
            language=pieces[0].language,
        )
