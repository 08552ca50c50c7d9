"""Adapters in the form that is trained."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from plugat.classifier import Classifier
from plugat.module import root_mean_square
from plugat.window import Window

SAMPLE_TOKENS = 5000  # several times any hidden size
FLOOR = 0.1  # added to each variance, whose mean is 1, so that a direction that no text used stays small


class Adapters(nn.Module):
    """A change to an earlier module's adapters, or to none. The way down is trained on whitened states.

    A few directions hold most of a state's length, and much the same for every token. Unwhitened, they take
    most of each step, which disturbs clean texts and teaches little about words.
    """

    start: Tensor
    whitening: Tensor

    def __init__(self, whitening: Tensor, *, rank: int, earlier: Tensor | None) -> None:
        super().__init__()
        layers, hidden, _ = whitening.shape
        self.down = nn.Parameter(torch.zeros(layers, rank, hidden))
        self.up = nn.Parameter(torch.zeros(layers, rank, hidden))  # so at first it changes nothing
        if earlier is None:
            nn.init.uniform_(self.down, -(hidden**-0.5), hidden**-0.5)
        start = torch.zeros(layers, 2, rank, hidden) if earlier is None else earlier
        # A resumed run makes both again, so checkpoints need not hold them.
        self.register_buffer("start", start, persistent=False)
        self.register_buffer("whitening", whitening, persistent=False)

    def forward(self) -> Tensor:
        return self.start + torch.stack([self.down @ self.whitening, self.up], dim=1)

    @torch.no_grad()
    def weaken(self, strength: float) -> None:
        """Keep this share of what training changed in the way up.

        Part of the way from the model to the trained one keeps much of the gain under attack, and
        gives back most of the clean accuracy that training cost.
        """
        self.up.mul_(strength)


@torch.no_grad()
def whitening(model: Classifier, batches: Iterable[list[Window]]) -> Tensor:
    """(E[x xᵀ] + floor · I)^−½ of each layer's normalised input x, [layers, hidden, hidden]."""
    base = model.base
    moments = torch.zeros(base.layers, base.hidden_size, base.hidden_size, device=model.device)
    tokens = 0
    for windows in batches:
        states: list[Tensor] = []
        model.encoder(windows, model.embed(windows), [None] * len(windows), states=states)
        x = torch.stack([state / root_mean_square(state) for state in states])
        moments += x.mT @ x
        if (tokens := tokens + x.shape[1]) >= SAMPLE_TOKENS:
            break
    variances, directions = torch.linalg.eigh(moments.cpu() / tokens)
    matrices: Tensor = (directions * (variances + FLOOR).rsqrt()[:, None]) @ directions.mT
    return matrices
