"""The one training loop. Methods differ only in the step that turns a batch into a gradient."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from random import Random

import torch
from torch import Tensor

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.module import Module
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress
from plugat_attacks.synonyms import Synonyms
from plugat_trainer.batch import Batch
from plugat_trainer.checkpoints import Checkpoints
from plugat_trainer.dataset import Dataset, labelled
from plugat_trainer.history import History
from plugat_trainer.methods.edit import edit
from plugat_trainer.methods.fat import fat
from plugat_trainer.methods.frat import frat
from plugat_trainer.parameters import ModuleParameters
from plugat_trainer.recipe import DEFAULT_EPOCHS, DEFAULT_MAX_STEPS, Recipe

WARM_UP = 0.1
MAX_GRADIENT_NORM = 1.0


def fit_module(
    model: Classifier,
    plugin: Plugin,
    data: Dataset,
    *,
    recipe: Recipe,
    synonyms: Synonyms,
    checkpoints: Checkpoints,
    checkpoint_every_s: float,
    progress: OnProgress,
) -> tuple[Module, dict[str, float | None]]:
    """Train a module on top of the plugin's guard and lexicon, starting from its own module if it has one."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([model.device] if model.device.type == "cuda" else []))
        torch.manual_seed(recipe.seed)
        parameters = ModuleParameters(
            model, tokens=recipe.tokens, prefixes=recipe.prefixes, earlier=plugin.module
        )
        optimiser = torch.optim.AdamW(parameters.parameters(), fused=True)
        at = checkpoints.restore(parameters, optimiser)

        history = None
        if recipe.method == "fat" and recipe.history:
            history = History(
                checkpoints.history, dim=model.base.embedding_size, signs_only=recipe.interval == 1
            )
            stack.enter_context(closing(history))
        methods: dict[str, Callable[[Batch], Tensor]] = {
            "edit": partial(edit, recipe=recipe, synonyms=synonyms),
            "frat": partial(frat, recipe=recipe, counts=at.counts),
            "fat": partial(fat, recipe=recipe, history=history),
        }
        steps_per_epoch = math.ceil(len(data) / recipe.batch_size)
        done = partial(_share_done, recipe=recipe, steps_per_epoch=steps_per_epoch)
        order = lru_cache(maxsize=1)(data.order)
        stage = f"training, resumed at step {at.step}" if at.step else "training"
        started, saved_at = time.monotonic() - at.seconds, at.seconds

        while done(at.step, at.seconds) < 1:
            epoch, number = divmod(at.step, steps_per_epoch)
            rows = order(epoch)[number * recipe.batch_size :][: recipe.batch_size].tolist()
            rng = Random(f"{recipe.seed} {at.step}")
            torch.manual_seed(rng.getrandbits(63))

            # A method's several passes share one output of the MLP, and go back through it once.
            module = parameters()
            leaves = Module(
                module.tokens.detach().requires_grad_(), module.prefixes.detach().requires_grad_()
            )
            batch = Batch(
                model=model,
                plugin=plugin,
                module=leaves,
                features=parameters.features().detach(),
                examples=labelled(model, [data[row] for row in rows]),
                rows=rows,
                epoch=epoch,
                dropout=recipe.dropout,
                rng=rng,
            )
            loss = methods[recipe.method](batch).item()
            torch.autograd.backward(
                [module.tokens, module.prefixes], [leaves.tokens.grad, leaves.prefixes.grad]
            )
            if not torch.nn.utils.clip_grad_norm_(parameters.parameters(), MAX_GRADIENT_NORM).isfinite():
                raise InputError(
                    f"Training diverged at step {at.step}. Lower the learning rate, or use float32."
                )
            share = done(at.step + 0.5, at.seconds)
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(
                share / WARM_UP, (1 - share) / (1 - WARM_UP)
            )
            optimiser.step()
            optimiser.zero_grad()

            at.step, at.seconds = at.step + 1, time.monotonic() - started
            at.loss = loss if at.loss is None else at.loss + (loss - at.loss) / min(at.step, 20)
            share = min(done(at.step, at.seconds), 1)
            if share == 1 or at.seconds - saved_at >= checkpoint_every_s:
                checkpoints.save(at, parameters, optimiser)
                saved_at = time.monotonic() - started
                if history is not None:
                    history.forget(before_epoch=epoch)
            progress(Progress(stage, share, at.seconds * (1 - share) / share, at.loss))

    figures = {"steps": at.step, "loss": at.loss}
    if at.counts["texts"]:
        figures["restricted"] = at.counts["restricted"] / at.counts["texts"]
    module = parameters()
    return Module(module.tokens.detach().cpu(), module.prefixes.detach().cpu()), figures


def _share_done(step: float, seconds: float, *, recipe: Recipe, steps_per_epoch: int) -> float:
    """By steps or by time, whichever limit is nearer."""
    if recipe.epochs is None and recipe.minutes is None:
        return step / min(DEFAULT_EPOCHS * steps_per_epoch, DEFAULT_MAX_STEPS)
    by_steps = step / math.ceil(recipe.epochs * steps_per_epoch) if recipe.epochs else 0
    return max(by_steps, seconds / (60 * recipe.minutes) if recipe.minutes else 0)
