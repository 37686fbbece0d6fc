import itertools

import pytest

import utgen
from utgen.training import loop
from utgen.training.trainer import Trainer


@pytest.fixture
def pairs(tmp_path):
    """A file of every word of up to four letters over abc, and that word in capitals, spaced out."""
    words = [
        "".join(letters) for length in range(1, 5) for letters in itertools.product("abc", repeat=length)
    ]
    path = tmp_path / "pairs.tsv"
    path.write_text("".join(f"{word}\t{' '.join(word.upper())}\n" for word in words))
    return path


@pytest.fixture
def tiny():
    """Settings under which a run takes a moment."""
    return {"width": 8, "heads": 2, "transition": 8, "max_steps": 2, "updates": 3, "batch_size": 8}


@pytest.fixture
def interrupt(monkeypatch):
    """Runs `utgen.train` until Ctrl-C comes in the middle of its third update."""

    def run(*arguments, **settings):
        def update(trainer, real=Trainer.update):
            loss = real(trainer)
            if trainer.updates_done == 3:
                raise KeyboardInterrupt
            return loss

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
            patch.setattr(Trainer, "update", update)
            utgen.train(*arguments, **settings)

    return run
