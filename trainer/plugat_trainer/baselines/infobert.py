"""InfoBERT (Wang et al. 2021). It reads hidden states, so it trains all weights and no plugin."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat_trainer.baselines.weights import AllWeights
from plugat_trainer.methods.ascent import freelb
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.recipe import Recipe

ALPHA = BETA = 5e-3
ANCHORS = (0.5, 0.9)  # of a text's tokens, ranked from the smallest gradient to the largest
CRITIC_WIDTH = 300


class Critic(nn.Module):
    """f(t, z), a two-layer MLP on a token's feature and a text's. It is trained, then thrown away."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.token = nn.Linear(hidden, CRITIC_WIDTH)
        self.text = nn.Linear(hidden, CRITIC_WIDTH, bias=False)
        self.output = nn.Linear(CRITIC_WIDTH, 1, bias=False)

    def forward(self, tokens: Tensor, texts: Tensor) -> Tensor:
        """For every pair, [tokens, texts]."""
        scores: Tensor = self.output(torch.relu(self.token(tokens)[:, None] + self.text(texts)))
        return scores[..., 0]


def infobert(batch: TrainingBatch, *, recipe: Recipe, critic: Critic) -> Tensor:
    """FreeLB on L + β · bottleneck + α · disagreement, with tᵢ a token's feature and z its text's:

    bottleneck   = mean over pairs of tokens of ‖tᵢ − tⱼ‖² / 2         an upper bound on I(x; t)
    disagreement = mean over anchors of −log softmax_z f(tᵢ, z)        InfoNCE: log texts − it ≤ I(t; z)

    Anchors are the tokens of middling ‖∇L‖: neither useless nor easy to attack.
    """

    def losses(x: Tensor) -> Tensor:
        assert isinstance(batch.network, AllWeights)
        states = batch.network(batch.windows, x)
        task = batch.losses_of(states.logits)
        [g] = torch.autograd.grad(task.sum(), x, retain_graph=True)

        bottleneck = states.tokens.var(dim=0, correction=0).sum()  # equal to that mean over all pairs
        chosen = anchors(g, batch.lengths)
        owners = batch.per_token(torch.arange(len(task), device=x.device))[chosen, 0]
        disagreement = functional.cross_entropy(critic(states.tokens[chosen], states.texts), owners)
        total: Tensor = task + BETA * bottleneck + ALPHA * disagreement
        return total

    return freelb(batch, recipe=recipe, losses=losses)


def anchors(g: Tensor, lengths: list[int]) -> Tensor:
    """Which tokens are anchors, [tokens]. A text has at least two tokens, and so one anchor."""
    low, high = ANCHORS
    ranks = [own.argsort().argsort() for own in g.double().norm(dim=1).split(lengths)]
    return torch.cat([(r >= math.ceil(low * len(r))) & (r < math.ceil(high * len(r))) for r in ranks])
