"""The module in the form that is trained."""

import torch
from torch import Tensor, nn

from plugat.classifier import Classifier
from plugat.module import Module
from plugat_trainer.adapters import Adapters

MLP_WIDTH = 512


class ModuleParameters(nn.Module):
    """Virtual tokens, adapters, and prefixes as the output of a two-layer tanh MLP, which is not served.

    To continue from an earlier module, the MLP starts at zero and is added to that module's prefixes.
    """

    start: Tensor

    def __init__(
        self,
        model: Classifier,
        *,
        tokens: int,
        prefixes: int,
        earlier: Module | None,
        adapters: Adapters | None = None,
    ) -> None:
        super().__init__()
        base, words = model.base, model.encoder.words.weight
        initial = earlier or Module(
            words[torch.randint(len(words), (tokens,))],
            torch.zeros(base.layers, prefixes, 2, base.hidden_size),
        )
        self.tokens, self.adapters = nn.Parameter(initial.tokens.clone()), adapters
        self.register_buffer("start", initial.prefixes.clone())
        self.seeds = nn.Parameter(torch.randn(initial.prefixes.shape[1], base.hidden_size))
        width = MLP_WIDTH if len(self.seeds) else 1  # with no prefixes, the optimiser would step it in vain
        self.hidden = nn.Linear(base.hidden_size, width)
        self.output = nn.Linear(width, base.layers * 2 * base.hidden_size)
        if earlier is not None:
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)
        self.to(model.device)

    def features(self) -> Tensor:
        """The input of the MLP's output layer, [prefixes, width]."""
        return torch.tanh(self.hidden(self.seeds))

    def forward(self) -> Module:
        layers, _, _, hidden = self.start.shape
        offsets = self.output(self.features()).unflatten(1, (layers, 2, hidden)).transpose(0, 1)
        return Module(self.tokens, self.start + offsets, None if self.adapters is None else self.adapters())
