"""Teaching an early exit's head what the whole model will say. It needs no labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat.backend import CPU_BATCH_TOKENS, in_batches
from plugat.classifier import Classifier
from plugat.parts.early_exit import ExitHead
from plugat.progress import OnProgress, Progress
from plugat.reading.windows import Window
from plugat.task import Floats

UNITS, STEPS, TEXTS_IN_A_STEP = 32, 900, 48
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 3e-3, 0.1, 0.3


@dataclass(frozen=True)
class Lesson:
    states: Tensor  # at the exit, [tokens, hidden size]
    logits: Floats  # of the whole model


@torch.no_grad()
def read_lessons(
    model: Classifier, windows: Sequence[Window], *, layers: int, progress: OnProgress
) -> list[Lesson]:
    lessons: dict[Window, Lesson] = {}
    for batch in in_batches(windows, CPU_BATCH_TOKENS):
        progress(Progress("teaching the early exit", len(lessons) / len(windows)))
        states = model.encoder.begin(batch, model.embed(batch), layers=layers)
        logits = model.encoder.finish(batch, states, after=layers).cpu().numpy()
        for window, own, answer in zip(batch, states, logits, strict=True):
            lessons[window] = Lesson(own[: len(window)].cpu(), answer)
    return [lessons[window] for window in windows]


@torch.no_grad()
def read_states(model: Classifier, windows: Sequence[Window], *, layers: int) -> list[Tensor]:
    """For lessons whose answers are known, so that the model need not go past the exit."""
    states: dict[Window, Tensor] = {}
    for batch in in_batches(windows, CPU_BATCH_TOKENS):
        states.update(zip(batch, model.encoder.begin(batch, model.embed(batch), layers=layers), strict=True))
    return [states[window][: len(window)].cpu() for window in windows]


@torch.enable_grad()
def train_head(states: Sequence[Tensor], targets: Floats, *, rng: Random) -> ExitHead:
    """Each text's alarm learns its target, which is from 0 to 1."""
    sample = torch.cat(rng.sample(list(states), min(len(states), 500)))
    mean, spread = sample.mean(dim=0), sample.std(dim=0) + 1e-3
    hidden, output = nn.Linear(len(mean), UNITS), nn.Linear(UNITS, 1)
    parameters = [*hidden.parameters(), *output.parameters()]
    optimiser = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    # Drawn once, for speed. They also scale each input to the same spread.
    masks = (torch.rand(4096, len(mean)) > DROPOUT) / (1 - DROPOUT) / spread
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 20, 1 - step / STEPS)
        rows = rng.choices(range(len(states)), k=TEXTS_IN_A_STEP)
        x = torch.cat([states[row] for row in rows])
        x = x.sub_(mean).mul_(masks[torch.randint(len(masks), (len(x),))])
        by_token = output(hidden(x).relu())[:, 0].split([len(states[row]) for row in rows])
        # A soft maximum, so that more than one token of a text learns. It is never below the true one.
        alarms = nn.utils.rnn.pad_sequence(list(by_token), padding_value=-np.inf).logsumexp(dim=0)
        functional.binary_cross_entropy_with_logits(alarms, torch.tensor(targets[rows]).float()).backward()
        optimiser.step()
        optimiser.zero_grad()
    weight = (hidden.weight / spread).T
    return ExitHead(
        torch.vstack([weight, hidden.bias - mean @ weight]).detach(),
        torch.cat([output.weight[0], output.bias]).detach(),
    )
