"""A first guess at a trick: what each letter becomes, and what is added around the letters.

Each written word is taken to be a common word in which every letter became 0 to 3 characters, with an
optional prefix, suffix, and filler after each letter. Expectation maximisation finds the chances of those
steps. It sums over every word and every alignment at once, by a forward pass over a trie of the words.
The expected count of a step is its chance times the gradient of the log-likelihood by that chance.

There are far more possible steps than there is text. So a word is only ever explained by the counts from the
other words, and a step that a single word needs gains nothing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from plugat.guard.tricks.trick import Change

# Before anything is learned: the chance of writing 0, 1, 2… characters that are not a copy of the letter.
LETTER_SIZES = (0.1, 0.2, 0.08, 0.02)
FILLER_SIZES = (0.85, 0.07, 0.05, 0.03)
AFFIX_SIZES = (0.6, 0.1, 0.1, 0.1, 0.05, 0.03, 0.02)
PRIOR_COUNT = 1.0  # those chances weigh as much as this many steps
LEAST_COUNT = 0.8  # expected uses, for a step to be reported
LEAST_GAIN = 0.02  # in log-likelihood for each word. A round that gains less is the last.


@dataclass(frozen=True)
class _Level:
    """The nodes of a trie at one depth. Those that have children come first."""

    parents: Tensor
    letters: Tensor
    chances: Tensor  # of the word that ends at each, or 0
    with_children: int


class Trie:
    def __init__(self, chances: Mapping[str, float], alphabet: str) -> None:
        self.levels: list[_Level] = []
        numbers = {"": 0}
        for depth in range(1, max(map(len, chances)) + 1):
            inner = sorted({word[:depth] for word in chances if len(word) > depth})
            nodes = inner + sorted({word for word in chances if len(word) == depth} - set(inner))
            self.levels.append(
                _Level(
                    torch.tensor([numbers[node[:-1]] for node in nodes]),
                    torch.tensor([alphabet.index(node[-1]) for node in nodes]),
                    torch.tensor([chances.get(node, 0.0) for node in nodes], dtype=torch.float64),
                    len(inner),
                )
            )
            numbers = {node: number for number, node in enumerate(inner)}


class _Steps:
    """The counts of one kind of step. Tables are [sources, sizes, places]: the string of a size at a place.

    A place is a position in the written words, laid end to end. A source is a letter; a gap has only one.
    """

    def __init__(
        self, words: Sequence[str], sources: Sequence[str], sizes: Sequence[float], where: str
    ) -> None:
        self.sources, self.where = sources, where
        numbers: dict[str, int] = {}
        cells = [
            (size, place, owner, numbers.setdefault(word[at : at + size], len(numbers)))
            for place, (owner, word, at) in enumerate(
                (owner, word, at) for owner, word in enumerate(words) for at in range(len(word) + 1)
            )
            for size in range(min(len(sizes), len(word) - at + 1))
            if {"start": at == 0, "end": at + size == len(word)}.get(where, True)
        ]
        self.strings = list(numbers)
        self._size, self._place, self._owner, self._string = np.array(cells).T
        self._shape = len(sources), len(sizes), sum(len(word) + 1 for word in words)
        self._own_string = np.unique(self._owner * len(numbers) + self._string, return_inverse=True)[1]
        # A string starts out as likely as it is frequent in the other words.
        ones = np.ones((1, len(cells)))
        elsewhere = _totals(ones, self._string) - _totals(ones, self._own_string) + 0.03**self._size
        self._prior = np.take(sizes, self._size) * elsewhere / _totals(ones, self._size)
        self._prior[:, self._size == 0] = sizes[0]
        is_copy = np.array(sources)[:, None] == np.array(self.strings)[self._string]
        self._prior = self._prior + is_copy * (1 - sum(sizes))
        self._counts = np.zeros_like(self._prior)  # [sources, cells]

    def table(self) -> Tensor:
        counts = self._counts
        uses = _totals(counts, self._string) - _totals(counts, self._own_string)
        chances_to = counts.sum(axis=1, keepdims=True) - _totals(counts, self._owner)
        table = np.zeros(self._shape)
        table[:, self._size, self._place] = (uses.clip(0) + PRIOR_COUNT * self._prior) / (
            chances_to + PRIOR_COUNT
        )
        return torch.from_numpy(table).requires_grad_()

    def count(self, table: Tensor) -> None:
        if table.grad is not None:
            self._counts = (table.detach() * table.grad).numpy()[:, self._size, self._place]

    def start_from(self, other: "_Steps") -> None:
        """Take the counts of the same steps with fewer sizes."""
        self._counts[:, self._size < other._shape[1]] = other._counts

    def changes(self) -> list[tuple[float, Change]]:
        """Each with its expected uses."""
        found: list[tuple[float, Change]] = []
        for source, counts in zip(self.sources, self._counts, strict=True):
            uses = Counter(dict(zip(self.strings, np.bincount(self._string, counts).tolist(), strict=True)))
            total = uses.total()
            found += [
                (count, Change(source, written, self.where, count / total))
                for written, count in uses.items()
                if count >= LEAST_COUNT and written != source
            ]
        return found


class LetterModel:
    """`honest` is the chance of each written word as it stands, since some will not be disguised."""

    def __init__(self, words: Sequence[str], honest: Sequence[float], alphabet: str) -> None:
        self._words, self._alphabet = words, alphabet
        self._honest, self._share = torch.tensor(honest, dtype=torch.float64), 0.8
        self._owners = torch.tensor([owner for owner, word in enumerate(words) for _ in range(len(word) + 1)])
        self._letters = _Steps(words, list(alphabet), LETTER_SIZES, "anywhere")
        self._gaps = [
            _Steps(words, [""], sizes, where)
            for sizes, where in ((AFFIX_SIZES, "start"), (FILLER_SIZES, "later"), (AFFIX_SIZES, "end"))
        ]

    def solve_as_cipher(self, trie: Trie, rounds: int) -> None:
        """Start from one character for each letter, with no preference for copying it."""
        letters = _Steps(self._words, list(self._alphabet), (0.0, 1.0), "anywhere")
        gaps = [_Steps(self._words, [""], (1.0,), each.where) for each in self._gaps]
        for _ in range(rounds):
            self._share = 0.99
            self._round(trie, [letters, *gaps])
        for own, simple in zip([self._letters, *self._gaps], [letters, *gaps], strict=True):
            own.start_from(simple)

    def fit(self, trie: Trie, rounds: int) -> None:
        last = -np.inf
        for _ in range(rounds):
            likelihood = self._round(trie, [self._letters, *self._gaps])
            if likelihood - last < LEAST_GAIN:
                break
            last = likelihood

    def changes(self) -> list[Change]:
        """The most used first."""
        found = [each for steps in (self._letters, *self._gaps) for each in steps.changes()]
        return [change for _, change in sorted(found, reverse=True)]

    @torch.enable_grad()
    def _round(self, trie: Trie, steps: list[_Steps]) -> float:
        """Count the steps under the present chances. Returns the mean log-likelihood of a word."""
        letters, prefixes, fillers, suffixes = tables = [each.table() for each in steps]
        # [nodes, places]: the chance that a node's letters wrote a word up to that place.
        reached = _advance(torch.ones_like(prefixes[:, 0]), prefixes.unbind(1))
        ended = torch.zeros_like(reached[0])
        for level in trie.levels:
            reached = _advance(reached[level.parents], [each[level.letters] for each in letters.unbind(1)])
            ended = ended + level.chances @ reached
            reached = _advance(reached[: level.with_children], fillers.unbind(1))
        disguised = torch.zeros_like(self._honest).index_add(0, self._owners, ended * suffixes[0].sum(dim=0))
        chances = self._share * disguised + (1 - self._share) * self._honest
        chances.log().sum().backward()
        for each, table in zip(steps, tables, strict=True):
            each.count(table)
        self._share = float((self._share * disguised / chances).detach().mean().clamp(0.3, 0.95))
        return float(chances.detach().log().mean())


def _advance(reached: Tensor, by_size: Sequence[Tensor]) -> Tensor:
    """Write one more string of any size. No string crosses into the next word: its chance there is 0."""
    total = reached * by_size[0]
    for size, chances in enumerate(by_size[1:], 1):
        total = total + functional.pad(reached * chances, (size, -size))
    return total


def _totals(values: NDArray[np.float64], groups: NDArray[np.int64]) -> NDArray[np.float64]:
    """For each cell of each row, the sum of the row's cells that are in its group."""
    return np.stack([np.bincount(groups, row)[groups] for row in values])
