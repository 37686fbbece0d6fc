"""A run's state in one safetensors file, from which it goes on exactly as if it had not stopped."""

import hashlib
import json
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from utgen.training.recipe import Recipe
from utgen.training.trainer import Trainer
from utgen_golden.support.errors import InputError, flag
from utgen_golden.support.output import write_file

MARK = "utgen training checkpoint 1"


class Checkpoint:
    """Saves and restores `trainer` at `path`."""

    def __init__(self, path: Path, trainer: Trainer) -> None:
        self.path = path
        self.trainer = trainer
        corpus = trainer.corpus
        data = hashlib.sha256(repr((corpus.symbols, corpus.training)).encode()).hexdigest()
        self._run = trainer.recipe.model_dump(mode="json") | {"the data": data}

    def save(self) -> None:
        trainer = self.trainer
        tensors = {f"network/{name}": tensor for name, tensor in trainer.network.state_dict().items()}
        for number, optimizer in enumerate(trainer.optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{parameter}/{name}": tensor for name, tensor in state.items()}
        facts = {
            "run": self._run,
            "updates_done": trainer.updates_done,
            "ponder_weights": trainer.ponder_weights,
            "excess_steps": trainer.excess_steps,
            "step_weight": trainer.step_weight,
        }
        write_file(self.path, safetensors.torch.save(tensors, {MARK: json.dumps(facts)}), mark=MARK)

    def restore(self) -> None:
        """Take up the saved run, if there is one."""
        if not self.path.exists():
            return
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                facts = json.loads(file.metadata()[MARK])
                self._require_same_run(facts["run"])
                self._load_tensors({name: file.get_tensor(name) for name in file.offset_keys()})
            self.trainer.updates_done = facts["updates_done"]
            self.trainer.ponder_weights = facts["ponder_weights"]
            self.trainer.excess_steps = facts["excess_steps"]
            self.trainer.step_weight = facts.get("step_weight", 0.0)
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError):
            raise InputError(
                f"{self.path} is damaged, or is not a checkpoint of utgen's; move it away to start afresh"
            ) from None

    def _require_same_run(self, saved: dict[str, object]) -> None:
        saved = (
            Recipe.model_validate({}).model_dump(mode="json") | saved
        )  # An earlier release had fewer settings.
        if changed := [name for name, value in self._run.items() if saved.get(name) != value]:
            names = (flag(name) if name in Recipe.model_fields else name for name in changed)
            raise InputError(
                f"{self.path} is from a run that differs in {', '.join(names)}; "
                "repeat that run's command to resume it, or delete the file to start afresh"
            )

    def _load_tensors(self, tensors: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                name.removeprefix(prefix): item for name, item in tensors.items() if name.startswith(prefix)
            }

        self.trainer.network.load_state_dict(under("network/"))
        for number, optimizer in enumerate(self.trainer.optimizers):
            state: dict[int, dict[str, Tensor]] = {}
            for key, tensor in under(f"optimizer{number}/").items():
                parameter, name = key.split("/")
                state.setdefault(int(parameter), {})[name] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
