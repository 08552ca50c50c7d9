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
    With no folder, nothing is saved.
    """

    def __init__(self, folder: str | Path | None, *, inputs: bytes, every_s: float) -> None:
        self._folder, self.every_s = Path(folder) if folder else None, every_s
        self._run, self._writer = hashlib.sha256(inputs).hexdigest()[:16], uuid.uuid4().hex[:8]
        self._restored: Path | None = None
        self.history_file = ""  # for SQLite, a temporary file
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            self.history_file = str(self._folder / f"{self._run}-history.sqlite")

    def save(self, state: RunState, parameters: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        if self._folder is None:
            return
        tensors = dict(parameters.state_dict())
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        content = safetensors.torch.save(tensors, {"position": json.dumps(vars(state))})
        write_atomically(self._folder / f"{self._run}-{self._writer}.safetensors", content)
        if self._restored is not None:  # or each resume would leave one behind, three times a model's size
            self._restored.unlink(missing_ok=True)
            self._restored = None

    def restore(self, parameters: torch.nn.Module, optimiser: torch.optim.Optimizer) -> RunState:
        """Load the furthest checkpoint that is whole, if there is one."""
        paths = self._folder.glob(f"{self._run}-*.safetensors") if self._folder else ()
        if not (found := [(saved, path) for path in paths if (saved := _state_in(path))]):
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
