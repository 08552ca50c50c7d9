"""The one training loop. Methods differ only in the step that turns a batch into a gradient."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from random import Random
from typing import Any

import torch
from torch import nn

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.example import Example
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.data.disguises import sometimes_wearing
from plugat_trainer.data.split import DataSplit, labelled
from plugat_trainer.fitting.catalogue import method_of
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.methods.batch import Drawn, TrainingBatch
from plugat_trainer.methods.network import Trainable
from plugat_trainer.recipe import PRESETS, Recipe

WARM_UP = 0.1  # the share of the run over which the learning rate rises; it then falls to zero
MAX_GRADIENT_NORM = 1.0
LEAST_SECONDS = 0.006  # so that one step is taken, even if the other stages leave no time
LOSS_MEMORY_STEPS = 20  # the loss that is reported is a running mean over about this many steps


def fit(
    parameters: Trainable,
    model: Classifier,
    plugin: Plugin,
    data: DataSplit,
    *,
    recipe: Recipe,
    steps: int,
    seconds: float,
    checkpoints: Checkpoints,
    progress: OnProgress,
    clock: Callable[[], float],
    synonyms: Synonyms | None = None,
    draw: Callable[[int, Random], Drawn] | None = None,
) -> dict[str, Any]:
    """Train `parameters` in place, from their last checkpoint if there is one. Returns the run's figures.

    The plugin's guard and lexicon read the texts. A filter's `draw` gives texts in place of the data's rows.
    It ends after `steps` or `seconds`. If the recipe has minutes and no epochs, only the seconds count.
    """
    with seeded(model, recipe.seed):
        method = method_of(recipe, plugin, synonyms, None if draw else checkpoints.history_file)
    learned = nn.ModuleList([parameters, *method.learned]).to(model.device)
    optimiser = _optimiser(learned, recipe.weight_decay)
    most_steps = math.inf if recipe.minutes and not recipe.epochs else steps

    def share_done(step: float, spent: float) -> float:
        return max(step / most_steps, spent / max(seconds, LEAST_SECONDS))

    with seeded(model, recipe.seed), closing(method.history) if method.history else nullcontext():
        state = checkpoints.restore(learned, optimiser)
        batches = data.batches(recipe.batch_size, start=state.step, by_length=parameters.pads)
        stage = f"training, resumed at step {state.step}" if state.step else "training"
        started, saved_at = clock() - state.seconds, state.seconds

        while share_done(state.step, state.seconds) < 1:
            rng = Random(f"{recipe.seed} {state.step}")
            torch.manual_seed(rng.getrandbits(63))
            drawn = draw(recipe.batch_size, rng) if draw else None
            rows = list(range(len(drawn.examples))) if drawn else next(batches).tolist()
            examples = _examples(model, plugin, data, rows, drawn, rng, seed=recipe.seed)
            with parameters.one_step() as network:
                batch = TrainingBatch(
                    model=model,
                    plugin=plugin,
                    network=network,
                    examples=examples,
                    drawn=drawn,
                    rows=rows,
                    epoch=state.step // _steps_in_an_epoch(data, recipe),
                    step=state.step,
                    rng=rng,
                    counts=state.counts,
                )
                step_loss = method.step(batch).detach()
            gradient_norm = nn.utils.clip_grad_norm_(learned.parameters(), MAX_GRADIENT_NORM)
            loss, norm = torch.stack([step_loss, gradient_norm]).tolist()  # one wait for a GPU
            if not math.isfinite(norm):
                raise InputError(
                    f"Training diverged at step {state.step}. Lower the learning rate, or use float32."
                )
            share = share_done(state.step + 0.5, state.seconds)
            rate = recipe.learning_rate * min(share / WARM_UP, (1 - share) / (1 - WARM_UP))
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
            optimiser.zero_grad()
            parameters.stepped(rate)

            state.step, state.seconds = state.step + 1, clock() - started
            mean = state.loss or 0.0
            state.loss = mean + (loss - mean) / min(state.step, LOSS_MEMORY_STEPS)
            share = min(share_done(state.step, state.seconds), 1)
            if share == 1 or state.seconds - saved_at >= checkpoints.every_s:
                checkpoints.save(state, learned, optimiser)
                saved_at = clock() - started
                if method.history:
                    method.history.forget(before_epoch=batch.epoch)
            progress(Progress(stage, share, state.seconds * (1 - share) / share, state.loss))

    counts = state.counts
    return {
        "steps": state.step,
        "loss": state.loss,
        "parameters": sum(parameter.numel() for parameter in optimiser.state),
        # frat's share of the texts whose ascent was stopped, and flooding-x's of the steps that had a floor.
        "restricted": counts["restricted"] / counts["texts"] if counts["texts"] else None,
        "flooded": counts["flooded"] / counts["steps"] if counts["steps"] else None,
    }


def steps_for(data: DataSplit, recipe: Recipe, preset: str) -> int:
    """The steps of the recipe's epochs, or else of the preset."""
    if recipe.epochs:
        return math.ceil(recipe.epochs * _steps_in_an_epoch(data, recipe))
    return min(PRESETS[preset].epochs * _steps_in_an_epoch(data, recipe), PRESETS[preset].max_steps)


def _steps_in_an_epoch(data: DataSplit, recipe: Recipe) -> int:
    return math.ceil(max(len(data), 1) / recipe.batch_size)


def _examples(
    model: Classifier,
    plugin: Plugin,
    data: DataSplit,
    rows: list[int],
    drawn: Drawn | None,
    rng: Random,
    *,
    seed: int,
) -> list[Example]:
    """Rows of every label wear the guard's tricks, so that a trick's style says nothing of the label."""
    tricks = plugin.guard.tricks if plugin.guard else ()
    if drawn:
        return [sometimes_wearing(each, tricks, row=rng.getrandbits(31), seed=0) for each in drawn.examples]
    # A missing label is the base model's answer for the text without the disguise.
    examples = labelled(model, [data[row] for row in rows])
    return [
        sometimes_wearing(example, () if data.is_evasion(row) else tricks, row=row, seed=seed)
        for row, example in zip(rows, examples, strict=True)
    ]


@contextmanager
def seeded(model: Classifier, seed: int) -> Iterator[None]:
    """Seed torch's random draws within the block, and leave the caller's as they were."""
    with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def _optimiser(learned: nn.Module, weight_decay: float) -> torch.optim.AdamW:
    """Biases and norms, which are the vectors among the parameters, get no weight decay."""
    groups = [
        {"params": [p for p in learned.parameters() if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in learned.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, fused=True)
