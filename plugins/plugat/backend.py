"""What runs the frozen model. The defense knows no more of a model than this."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from plugat.device import to_device
from plugat.manifest import Base
from plugat.parts.lexicon import Lexicon
from plugat.reading.texts import Reader
from plugat.reading.tokenizer import Tokenizer
from plugat.reading.vectors import WordVectors
from plugat.reading.windows import Scored, Window
from plugat.task import Floats, Task
from plugat.threads import MIN_TOKENS, side_by_side, worker_count

if TYPE_CHECKING:
    from plugat.plugin import Plugin

# Tokens in one forward pass. On a CPU, more only pushes the activations out of the cache.
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 768, 32768


@dataclass(frozen=True)
class ModelFacts:
    base: Base
    task: Task
    tokenizer: Tokenizer
    max_tokens: int
    regression: bool  # `transformers` reports such a head's logit as its score


class Backend(ABC):
    """A frozen model on a device: plugat's own encoder, or `transformers` for any other architecture."""

    facts: ModelFacts
    device: torch.device
    precision: str
    words: Tensor  # the word embeddings, [vocabulary, embedding size]
    pads: bool  # whether a batch costs as much as if all its windows were the longest

    def reader(
        self, plugin: "Plugin | None", window_tokens: int | None = None, *, truncate: bool = False
    ) -> Reader:
        """Its windows are never larger than the model's."""
        size = min(self.facts.max_tokens, window_tokens or self.facts.max_tokens)
        return Reader(self.facts.tokenizer, self._vectors, plugin, size, truncate)

    @cached_property
    def _vectors(self) -> WordVectors:
        return WordVectors(self.facts.tokenizer, self.words)

    @abstractmethod
    def run(self, windows: Sequence[Window]) -> Tensor:
        """One batch's logits, [windows, outputs]."""

    def score(self, windows: Sequence[Window]) -> list[Scored]:
        """Score any windows, in batches of similar length. It changes nothing that it is given."""
        logits = self._rows(self.run, windows)
        return [Scored(logits[window]) for window in windows]

    def _rows(self, run: Callable[[list[Window]], Tensor], windows: Sequence[Window]) -> dict[Window, Floats]:
        """Each window's row of what `run` gives for its batch."""
        workers = worker_count(self.device)
        if len(windows) < workers or sum(map(len, windows)) < workers * MIN_TOKENS:
            workers = 1
        budget = CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS
        batches = list(in_batches(windows, budget, padded=self.pads, workers=workers))
        if not (results := side_by_side(torch.no_grad()(run), batches, workers=workers)):
            return {}
        # The only wait for a GPU: it runs one batch while the host lays out the next.
        return dict(zip(chain.from_iterable(batches), torch.cat(results).cpu().numpy(), strict=True))

    def embed(self, windows: Sequence[Window]) -> Tensor:
        """The windows' word embeddings, end to end: [tokens, embedding size]."""
        table = self.words
        ids = np.concatenate([window.ids for window in windows])
        embeddings = table.index_select(0, to_device(ids.clip(max=len(table) - 1), self.device))
        words = np.flatnonzero(ids >= len(table))
        owners = np.repeat(np.arange(len(windows)), [len(window) for window in windows])[words]
        rows: dict[Lexicon, list[int]] = defaultdict(list)
        for row, owner in zip(words.tolist(), owners.tolist(), strict=True):
            if (plugin := windows[owner].plugin) and plugin.lexicon:
                rows[plugin.lexicon].append(row)
        if rows:
            vectors = [each.embed(torch.from_numpy(ids[at] - len(table)), table) for each, at in rows.items()]
            embeddings[to_device(np.concatenate(list(rows.values())), self.device)] = torch.cat(vectors)
        return embeddings


def in_batches(
    windows: Sequence[Window], budget: int, *, padded: bool = False, workers: int = 1
) -> Iterator[list[Window]]:
    """The windows, in groups within `budget` tokens. Those of one shape are neighbours, to attend at once.

    The longest come first, and the last groups are cut to one size, so that the workers finish together.
    """

    def shape(window: Window) -> tuple[int, int]:
        module = window.module
        return (len(window) + len(module.tokens), module.prefixes.shape[1]) if module else (len(window), 0)

    waiting = sorted((shape(window), row) for row, window in enumerate(windows))
    left, started = sum(size for (size, _), _ in waiting), 0
    while waiting:
        if (turn := started % workers) == 0:
            share = left / workers
        batch: list[Window] = []
        (longest, _), total = waiting[-1][0], 0
        while waiting:
            (size, _), row = waiting[-1]
            is_full = ((len(batch) + 1) * longest if padded else total + size) > budget
            if batch and (is_full or (turn < workers - 1 and total + size / 2 > share)):
                break
            batch.append(windows[row])
            total += size
            waiting.pop()
        yield batch
        left, started = left - total, started + 1
