"""A whole run: from the last checkpoint to the model folder."""

import time
from pathlib import Path

import torch

from utgen.training.checkpoint import Checkpoint
from utgen.training.corpus import Corpus
from utgen.training.datasets import Dataset, Text
from utgen.training.export import to_model, write_folder
from utgen.training.recipe import DECODER, ENCODER, Recipe
from utgen.training.results import Score, Training, Vocabulary
from utgen.training.trainer import Diverged, Trainer
from utgen.training.warm_start import take_weights
from utgen_golden.formats.model_folder import read_model
from utgen_golden.support.progress import stage

CHECKPOINT_SECONDS = 30
SCORES_IN_A_RUN = 20


def fit(dataset: Dataset | Text, corpus: Corpus, recipe: Recipe, folder: Path) -> Training:
    # Seeding is global in PyTorch, and a caller's own random numbers should not depend on this call.
    with torch.random.fork_rng():
        trainer = Trainer(corpus, recipe)
        if recipe.start_from:
            take_weights(trainer.network, corpus, read_model(recipe.start_from))
        checkpoint = Checkpoint(Path(f"{folder.resolve()}.checkpoint"), trainer)
        checkpoint.restore()
        resumed_at = trainer.updates_done
        try:
            score = _train(trainer, checkpoint)
        except Diverged:
            checkpoint.path.unlink()  # It leads nowhere else, and would bar a run with other settings.
            raise
    model = to_model(trainer.network, corpus, recipe)
    write_folder(folder, model, dataset)
    checkpoint.path.unlink()
    return Training(
        folder=folder,
        parameters=model.parameters,
        pairs=len(corpus.training),
        updates=recipe.updates,
        resumed_at=resumed_at,
        device=trainer.device.type,
        held_out=score,
        vocabularies={
            name: Vocabulary(corpus.split(side), len(symbols), symbols[:12])
            for name, side in {"encoder": ENCODER, "decoder": DECODER}.items()
            if (side == DECODER or model.encoder) and (symbols := corpus.symbols[side])
        },
    )


def _train(trainer: Trainer, checkpoint: Checkpoint) -> Score | None:
    updates, held_out = trainer.recipe.updates, trainer.corpus.held_out
    title = f"Resuming at update {trainer.updates_done:,}" if trainer.updates_done else "Training"
    checkpoint.save()  # A place that cannot be written should fail now, and not after minutes of work.
    saved = time.monotonic()
    summary = ""
    with stage(title, total=updates) as progress:
        while trainer.updates_done < updates:
            loss = trainer.update()
            if held_out and trainer.updates_done % max(updates // SCORES_IN_A_RUN, 10) == 0:
                score = trainer.score(held_out)
                summary = f"; held out: {score.of_text if trainer.recipe.text else score}"
            progress.done = trainer.updates_done
            progress.note = f"loss {loss:.3f}{summary}"
            if time.monotonic() - saved >= CHECKPOINT_SECONDS or trainer.updates_done == updates:
                checkpoint.save()
                saved = time.monotonic()
    return trainer.score(held_out) if held_out else None
