"""The one training loop. Methods differ only in the step that turns a batch into a gradient."""

import dataclasses
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from random import Random

import torch
from torch import Tensor, nn

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.plugin.file import Plugin
from plugat.plugin.module import Module
from plugat.progress import OnProgress, Progress
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.baselines.flooding import Flood, flooding_x
from plugat_trainer.baselines.infobert import Critic, infobert
from plugat_trainer.baselines.tavat import Table, tavat
from plugat_trainer.baselines.weights import Weights
from plugat_trainer.data.dataset import Dataset, labelled
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.fitting.parameters import ModuleParameters
from plugat_trainer.methods.ascent import freelb, pgd, plain
from plugat_trainer.methods.batch import Batch
from plugat_trainer.methods.edit import edit
from plugat_trainer.methods.fat import fat
from plugat_trainer.methods.frat import frat
from plugat_trainer.methods.history import History
from plugat_trainer.recipe import PRESETS, Recipe

WARM_UP = 0.1
MAX_GRADIENT_NORM = 1.0

Step = Callable[[Batch], Tensor]
Figures = dict[str, float | None]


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
    clock: Callable[[], float] = time.monotonic,
) -> tuple[Module, Figures]:
    """Train a module on top of the plugin's guard and lexicon, starting from its own module if it has one."""
    with _seeded(model, recipe.seed):
        parameters = ModuleParameters(model, **recipe.shape, earlier=plugin.module)
    figures = fit(
        model,
        plugin,
        parameters,
        data,
        recipe=recipe,
        synonyms=synonyms,
        checkpoints=checkpoints,
        checkpoint_every_s=checkpoint_every_s,
        progress=progress,
        clock=clock,
    )
    parameters.weaken(recipe.strength, earlier=plugin.module)
    return parameters().map(lambda tensor: tensor.detach().cpu()), figures


def fit(
    model: Classifier,
    plugin: Plugin,
    parameters: ModuleParameters | Weights,
    data: Dataset,
    *,
    recipe: Recipe,
    synonyms: Synonyms | None = None,
    checkpoints: Checkpoints,
    checkpoint_every_s: float,
    progress: OnProgress,
    clock: Callable[[], float],
) -> Figures:
    """Train `parameters` in place."""
    with _seeded(model, recipe.seed), ExitStack() as stack:
        history = None
        if recipe.method == "fat" and recipe.history:
            history = History(
                checkpoints.history, dim=model.base.embedding_size, signs_only=recipe.interval == 1
            )
            stack.enter_context(closing(history))
        counts: Counter[str] = Counter()
        step, memory = _method(model, plugin, recipe, synonyms=synonyms, history=history, counts=counts)
        state = nn.ModuleList([parameters, *memory]).to(model.device)
        optimiser = _optimiser(state, recipe.weight_decay)
        at = checkpoints.restore(state, optimiser)
        counts.update(at.counts)
        at.counts = counts

        steps_per_epoch = math.ceil(len(data) / recipe.batch_size)
        done = partial(
            _share_done, recipe=recipe, steps_per_epoch=steps_per_epoch, on_gpu=model.device.type == "cuda"
        )
        batches = data.batches(recipe.batch_size, start=at.step, by_length=isinstance(parameters, Weights))
        stage = f"training, resumed at step {at.step}" if at.step else "training"
        started, saved_at = clock() - at.seconds, at.seconds

        while done(at.step, at.seconds) < 1:
            rows, rng = next(batches).tolist(), Random(f"{recipe.seed} {at.step}")
            torch.manual_seed(rng.getrandbits(63))
            batch = Batch(
                model=model,
                plugin=plugin,
                examples=labelled(model, [data[row] for row in rows]),
                rows=rows,
                epoch=at.step // steps_per_epoch,
                step=at.step,
                dropout=recipe.dropout,
                rng=rng,
            )
            loss = take_step(step, batch, parameters)
            if not nn.utils.clip_grad_norm_(state.parameters(), MAX_GRADIENT_NORM).isfinite():
                raise InputError(
                    f"Training diverged at step {at.step}. Lower the learning rate, or use float32."
                )
            share = done(at.step + 0.5, at.seconds)
            for group in optimiser.param_groups:
                group["lr"] = recipe.learning_rate * min(share / WARM_UP, (1 - share) / (1 - WARM_UP))
            optimiser.step()
            optimiser.zero_grad()

            at.step, at.seconds = at.step + 1, clock() - started
            at.loss = loss if at.loss is None else at.loss + (loss - at.loss) / min(at.step, 20)
            share = min(done(at.step, at.seconds), 1)
            if share == 1 or at.seconds - saved_at >= checkpoint_every_s:
                checkpoints.save(at, state, optimiser)
                saved_at = clock() - started
                if history is not None:
                    history.forget(before_epoch=batch.epoch)
            progress(Progress(stage, share, at.seconds * (1 - share) / share, at.loss))

    figures = {"steps": at.step, "loss": at.loss, "parameters": sum(p.numel() for p in optimiser.state)}
    for part, whole in (("restricted", "texts"), ("flooded", "steps")):
        if counts[whole]:
            figures[part] = counts[part] / counts[whole]
    return figures


def _optimiser(state: nn.Module, weight_decay: float) -> torch.optim.AdamW:
    """Biases and norms, which are the vectors among the parameters, get no weight decay."""
    groups = [
        {"params": [p for p in state.parameters() if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in state.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, fused=True)


def take_step(step: Step, batch: Batch, parameters: ModuleParameters | Weights) -> float:
    """Leave the step's gradient on the parameters, and return its loss.

    A method's several passes share one output of the MLP, or of the embedding table, and go back
    through it once.
    """
    if isinstance(parameters, Weights):
        batch = dataclasses.replace(batch, weights=parameters)
        loss = step(batch)
        parameters.embed(batch.windows).backward(batch.x.grad)
    else:
        module = parameters()
        leaves = module.map(lambda tensor: tensor.detach().requires_grad_())
        loss = step(dataclasses.replace(batch, module=leaves, features=parameters.features().detach()))
        used = [
            (part, leaf) for part, leaf in zip(module.tensors, leaves.tensors, strict=True) if part.numel()
        ]
        torch.autograd.backward([part for part, _ in used], [leaf.grad for _, leaf in used])
    return loss.item()


def _method(
    model: Classifier,
    plugin: Plugin,
    recipe: Recipe,
    *,
    synonyms: Synonyms | None,
    history: History | None,
    counts: Counter[str],
) -> tuple[Step, list[nn.Module]]:
    """The recipe's step, and whatever of its own it learns, which goes into the checkpoints too."""
    base = model.base
    match recipe.method:
        case "edit":
            assert synonyms is not None
            return partial(edit, recipe=recipe, synonyms=synonyms, strangers=synonyms.vocabulary()), []
        case "frat":
            return partial(frat, recipe=recipe, counts=counts), []
        case "fat":
            return partial(fat, recipe=recipe, history=history), []
        case "plain":
            return plain, []
        case "pgd":
            return partial(pgd, recipe=recipe), []
        case "freelb":
            return partial(freelb, recipe=recipe), []
        case "tavat":
            entries = base.vocabulary_size + (len(plugin.lexicon.words) if plugin.lexicon else 0)
            table = Table(entries, base.embedding_size, noise=recipe.noise)
            return partial(tavat, recipe=recipe, table=table), [table]
        case "infobert":
            critic = Critic(base.hidden_size)
            return partial(infobert, recipe=recipe, critic=critic), [critic]
        case "flooding-x":
            flood = Flood(recipe.flood_level)
            return partial(flooding_x, flood=flood, counts=counts), [flood]
    raise AssertionError(recipe.method)


@contextmanager
def _seeded(model: Classifier, seed: int) -> Iterator[None]:
    with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def _share_done(step: float, seconds: float, *, recipe: Recipe, steps_per_epoch: int, on_gpu: bool) -> float:
    """By steps or by time, whichever limit is nearer."""
    if recipe.epochs is None and recipe.minutes is None:
        preset = PRESETS[recipe.preset or ("full" if on_gpu else "quick")]
        return step / min(preset.epochs * steps_per_epoch, preset.max_steps)
    by_steps = step / math.ceil(recipe.epochs * steps_per_epoch) if recipe.epochs else 0
    return max(by_steps, seconds / (60 * recipe.minutes) if recipe.minutes else 0)
