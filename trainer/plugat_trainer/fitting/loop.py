"""The one training loop. Methods differ only in the step that turns a batch into a gradient."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from random import Random

import torch
from torch import nn

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.example import Example
from plugat.progress import OnProgress, Progress
from plugat_trainer.data.disguises import sometimes_wearing
from plugat_trainer.data.split import DataSplit, labelled
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.methods.batch import Drawn, TrainingBatch
from plugat_trainer.methods.catalogue import BuildMethod, MethodSetup
from plugat_trainer.methods.network import Trainable
from plugat_trainer.metrics import TrainingFigures
from plugat_trainer.recipe import PRESETS, Recipe

WARM_UP = 0.1  # the share of the run over which the learning rate rises; it then falls to zero
MAX_GRADIENT_NORM = 1.0
LOSS_MEMORY_STEPS = 20  # the loss that is reported is a running mean over about this many steps


def fit(
    parameters: Trainable,
    build_method: BuildMethod,
    setup: MethodSetup,
    data: DataSplit,
    *,
    checkpoints: Checkpoints,
    progress: OnProgress,
    clock: Callable[[], float],
) -> TrainingFigures:
    """Train `parameters` in place, from their last checkpoint if there is one."""
    model, recipe = setup.model, setup.recipe
    with seeded(model, recipe.seed):
        method = build_method(setup)
    learned = nn.ModuleList([parameters, *method.learned]).to(model.device)
    optimiser = _optimiser(learned, recipe.weight_decay)
    steps_per_epoch = steps_in_an_epoch(data, recipe)
    share_done = partial(
        _share_done, recipe=recipe, steps_per_epoch=steps_per_epoch, on_gpu=model.device.type == "cuda"
    )

    with seeded(model, recipe.seed), closing(method.history) if method.history else nullcontext():
        state = checkpoints.restore(learned, optimiser)
        batches = data.batches(recipe.batch_size, start=state.step, by_length=parameters.pads)
        stage = f"training, resumed at step {state.step}" if state.step else "training"
        started, saved_at = clock() - state.seconds, state.seconds

        while share_done(state.step, state.seconds) < 1:
            rng = Random(f"{recipe.seed} {state.step}")
            torch.manual_seed(rng.getrandbits(63))
            drawn = setup.draw(recipe.batch_size, rng) if setup.draw else None
            rows = list(range(len(drawn.examples))) if drawn else next(batches).tolist()
            examples = _examples(setup, data, rows, drawn, rng)
            with parameters.one_step() as network:
                batch = TrainingBatch(
                    model=model,
                    plugin=setup.plugin,
                    network=network,
                    examples=examples,
                    drawn=drawn,
                    rows=rows,
                    epoch=state.step // steps_per_epoch,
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
    return TrainingFigures(
        steps=state.step,
        loss=state.loss,
        parameters=sum(parameter.numel() for parameter in optimiser.state),
        restricted=counts["restricted"] / counts["texts"] if counts["texts"] else None,
        flooded=counts["flooded"] / counts["steps"] if counts["steps"] else None,
    )


def steps_in_an_epoch(data: DataSplit, recipe: Recipe) -> int:
    return math.ceil(max(len(data), 1) / recipe.batch_size)


def _examples(
    setup: MethodSetup, data: DataSplit, rows: list[int], drawn: Drawn | None, rng: Random
) -> list[Example]:
    """Rows of every label wear the guard's tricks, so that a trick's style says nothing of the label."""
    tricks = setup.plugin.guard.tricks if setup.plugin.guard else ()
    if drawn:
        return [sometimes_wearing(each, tricks, row=rng.getrandbits(31), seed=0) for each in drawn.examples]
    # A missing label is the base model's answer for the text without the disguise.
    examples = labelled(setup.model, [data[row] for row in rows])
    return [
        sometimes_wearing(example, () if data.is_evasion(row) else tricks, row=row, seed=setup.recipe.seed)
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


def _share_done(step: float, seconds: float, *, recipe: Recipe, steps_per_epoch: int, on_gpu: bool) -> float:
    """By steps or by time, whichever limit is nearer."""
    if recipe.epochs is None and recipe.minutes is None:
        preset = PRESETS[recipe.preset_for(on_gpu=on_gpu)]
        return step / min(preset.epochs * steps_per_epoch, preset.max_steps)
    by_steps = step / math.ceil(recipe.epochs * steps_per_epoch) if recipe.epochs else 0
    return max(by_steps, seconds / (60 * recipe.minutes) if recipe.minutes else 0)
