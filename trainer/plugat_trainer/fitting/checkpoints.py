"""Saving a run's state, and finding it again after Ctrl-C or a kill."""

import dataclasses
import hashlib
import json
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch

from plugat.files import write_atomically


@dataclass
class RunState:
    """How far a run has come. Every random draw follows from the step, so no generator is saved."""

    step: int = 0
    seconds: float = 0.0
    loss: float | None = None  # a running mean
    counts: Counter[str] = field(default_factory=Counter)


class Checkpoints:
    """The files in `folder` that belong to one run. `inputs` are all that decides its result.

    Each process writes a file of its own, since a worker that was thought dead may still write one.
    """

    def __init__(self, folder: Path, *, inputs: bytes, every_s: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        run = hashlib.sha256(inputs).hexdigest()[:16]
        self._folder, self._run, self.every_s = folder, run, every_s
        self._own = folder / f"{run}-{uuid.uuid4().hex[:8]}.safetensors"
        self.history_file = folder / f"{run}-history.sqlite"
        self._restored: Path | None = None

    def save(self, state: RunState, parameters: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        tensors = dict(parameters.state_dict())
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        write_atomically(self._own, safetensors.torch.save(tensors, {"position": json.dumps(vars(state))}))
        if self._restored is not None:  # or each resume would leave one behind, three times a model's size
            self._restored.unlink(missing_ok=True)
            self._restored = None

    def restore(self, parameters: torch.nn.Module, optimiser: torch.optim.Optimizer) -> RunState:
        """Load the furthest checkpoint that is whole, if there is one."""
        found = [
            (p, path) for path in self._folder.glob(f"{self._run}-*.safetensors") if (p := _state_in(path))
        ]
        if not found:
            return RunState()
        run_state, path = max(found, key=lambda each: each[0].step)
        tensors, self._restored = safetensors.torch.load(path.read_bytes()), path
        parameters.load_state_dict({name: tensors.pop(name) for name in parameters.state_dict()})
        state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            _, index, name = key.split("/")
            state[int(index)][name] = value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return dataclasses.replace(run_state, counts=Counter(run_state.counts))


def _state_in(path: Path) -> RunState | None:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return RunState(**json.loads(file.metadata()["position"]))
    except safetensors.SafetensorError:
        return None
