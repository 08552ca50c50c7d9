"""The span scorer while it is trained. A text's logit is its best span's score, less a fixed bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat.reading.vectors import WordVectors
from plugat.spans.scorer import BARE_WORD, GRAMS, LONGEST_SPAN, WORD, SpanScorer

WIDTH, UNITS = 32, 32
EVEN_ODDS = 8.0  # the score at which a span is as likely harmful as not
STEPS, LEARNING_RATE, WEIGHT_DECAY = 400, 1e-2, 0.05
WORDS_IN_A_STEP = 400  # from each set of lessons
LONGEST_LESSON = 160  # words
INPUT_DROPOUT, WORD_DROPOUT = 0.5, 0.1
WITHOUT_MARKS = 0.1  # the share of the texts that it sees without their punctuation
QUIET = 0.3  # the weight of the penalty on evidence in honest text


@dataclass(frozen=True)
class Lessons:
    """Texts of one kind, each with the chance that it is harmful. Every step draws from each kind."""

    texts: Sequence[str]
    targets: Sequence[float]
    weight: float = 1.0


class Network(nn.Module):
    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.projection = nn.Linear(embedding_size, WIDTH)
        self.hidden = nn.ModuleList(nn.Linear(size * WIDTH, UNITS) for size in range(1, GRAMS + 1))
        self.output = nn.ModuleList(nn.Linear(UNITS, 1) for _ in range(GRAMS))
        for name, bias in self.output.named_parameters():
            if name.endswith("bias"):
                nn.init.constant_(bias, -2.0)  # most words are no evidence

    def forward(self, vectors: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
        """Texts end to end: each word's vector, and the number of its text.

        Returns each text's best score, and the evidence that starts at each word.
        """
        count = len(vectors)
        projected = functional.pad(self.projection(vectors).tanh(), (0, 0, 0, GRAMS))
        ahead = functional.pad(owners, (0, LONGEST_SPAN), value=-1).unfold(0, LONGEST_SPAN, 1)[:count]
        is_same_text = ahead == owners[:, None]
        scores = starting_here = vectors.new_zeros(count)
        for more, (hidden, output) in enumerate(zip(self.hidden, self.output, strict=True)):
            runs = torch.cat([projected[shift : shift + count] for shift in range(more + 1)], dim=1)
            evidence = functional.softplus(output(hidden(runs).relu()))[:, 0] * is_same_text[:, more]
            inside = (
                functional.pad(evidence, (0, LONGEST_SPAN)).unfold(0, LONGEST_SPAN, 1)[:count] * is_same_text
            )
            scores, starting_here = (
                scores + inside[:, : LONGEST_SPAN - more].sum(dim=1),
                starting_here + evidence,
            )
        best = scores.new_zeros(int(owners[-1]) + 1).scatter_reduce(0, owners, scores, "amax")
        return best, starting_here

    @torch.no_grad()
    def export(self, mean: Tensor, spread: Tensor) -> SpanScorer:
        """As it is served, taking the vectors as they are."""
        weight = self.projection.weight.T / spread
        projection = torch.vstack([weight, self.projection.bias - mean @ weight])
        hidden = torch.zeros(GRAMS * WIDTH + 1, GRAMS, UNITS)
        output = torch.zeros(UNITS + 1, GRAMS)
        for more, layers in enumerate(zip(self.hidden, self.output, strict=True)):
            (first, first_bias), (last, last_bias) = (layer.parameters() for layer in layers)
            hidden[: first.shape[1], more], hidden[-1, more] = first.T, first_bias
            output[:, more] = torch.cat([last[0], last_bias])
        return SpanScorer(projection.numpy(), hidden.numpy(), output.numpy())


@torch.enable_grad()
def train_scorer(sets: Sequence[Lessons], vectors: WordVectors, *, steps: int, rng: Random) -> SpanScorer:
    numbers: dict[str, int] = {}
    encoded = [
        [
            ([numbers.setdefault(word, len(numbers)) for word in own], target)
            for text, target in zip(lessons.texts, lessons.targets, strict=True)
            if (own := (BARE_WORD if rng.random() < WITHOUT_MARKS else WORD).findall(text))
        ]
        for lessons in sets
    ]
    table = torch.from_numpy(vectors.of(list(numbers)))
    mean, spread = table.mean(dim=0), table.std()
    table = (table - mean) / spread / 2
    network = Network(table.shape[1])
    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    masks = (torch.rand(4096, table.shape[1]) > INPUT_DROPOUT) / (1 - INPUT_DROPOUT)  # drawn once, for speed
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 20, 1 - step / steps)
        texts, targets, weights = [], [], []
        for lessons, own in zip(sets, encoded, strict=True):
            drawn = _draw(own, rng)
            texts += [words for words, _ in drawn]
            targets += [target for _, target in drawn]
            weights += [lessons.weight / len(drawn) for _ in drawn]
        words = torch.from_numpy(np.concatenate(texts))
        owners = torch.from_numpy(np.repeat(np.arange(len(texts)), [len(text) for text in texts]))
        # Some words become others at random, so that no one word or name can stand for a whole text.
        words = torch.where(torch.rand(len(words)) < WORD_DROPOUT, words[torch.randperm(len(words))], words)
        best, evidence = network(table[words] * masks[torch.randint(len(masks), (len(words),))], owners)
        wanted = torch.tensor(targets)
        loss = functional.binary_cross_entropy_with_logits(
            best - EVEN_ODDS, wanted, torch.tensor(weights), reduction="sum"
        )
        (loss + QUIET * (evidence * (1 - wanted[owners])).mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    return network.export(mean, 2 * spread)


def _draw(lessons: Sequence[tuple[list[int], float]], rng: Random) -> list[tuple[list[int], float]]:
    drawn, left = [], WORDS_IN_A_STEP
    while lessons and left > 0:
        words, target = rng.choice(lessons)
        start = rng.randrange(max(1, len(words) - LONGEST_LESSON))
        words = words[start : start + LONGEST_LESSON]
        drawn.append((words, target))
        left -= max(len(words), 4)
    return drawn
