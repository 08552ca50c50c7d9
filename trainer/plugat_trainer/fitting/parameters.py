"""The module in the form that is trained."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from plugat.classifier import Classifier
from plugat.parts.module import Module
from plugat_trainer.methods.network import ModuleNetwork, Network, Trainable

MLP_WIDTH = 512
# Adam moves a parameter by about the learning rate in a step. Tokens and prefixes count in full once the
# rates of all steps add up to this, which in an ordinary run is before the warm-up ends.
FADE_IN = 0.01


class ModuleParameters(Trainable):
    """Virtual tokens, adapters, and prefixes as the output of a two-layer tanh MLP, which is not served.

    A new module starts as the base model: its adapters add zero, and its blend rises from zero.
    To continue from an earlier module, the MLP starts at zero and is added to that module's prefixes.
    """

    start: Tensor

    def __init__(
        self,
        model: Classifier,
        *,
        tokens: int,
        prefixes: int,
        rank: int = 0,
        first_adapted: int = 0,
        dropout: float = 0,
        earlier: Module | None,
    ) -> None:
        super().__init__()
        self._model, self._dropout = model, dropout
        base, words = model.base, model.encoder.words.weight
        initial = earlier or Module(
            words[torch.randint(len(words), (tokens,))],
            torch.zeros(base.layers, prefixes, 2, base.hidden_size),
            _new_adapters(base.layers, rank, base.hidden_size, first_adapted) if rank else None,
            blend=0 if tokens or prefixes else 1,
        )
        self.blend = initial.blend
        self.tokens = nn.Parameter(initial.tokens.clone())
        self.adapters = None if initial.adapters is None else nn.Parameter(initial.adapters.clone())
        self.register_buffer("start", initial.prefixes.clone())
        self.seeds = nn.Parameter(torch.randn(initial.prefixes.shape[1], base.hidden_size))
        width = MLP_WIDTH if len(self.seeds) else 1  # with no prefixes, the optimiser would step it in vain
        self.hidden = nn.Linear(base.hidden_size, width)
        self.output = nn.Linear(width, base.layers * 2 * base.hidden_size)
        if earlier is not None:
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)
        self.to(model.device)

    @contextmanager
    def one_step(self) -> Iterator[Network]:
        """A method's several passes share one output of the MLP, and go back through it once."""
        module = self.forward()
        # A gradient for no tokens would still take the backward pass through every layer.
        copy = module.map(lambda tensor: tensor.detach().requires_grad_(tensor.numel() > 0))
        yield ModuleNetwork(self._model, copy, self.features().detach(), self._dropout)
        used = [
            (part, own.grad) for part, own in zip(module.tensors, copy.tensors, strict=True) if part.numel()
        ]
        torch.autograd.backward([part for part, _ in used], [gradient for _, gradient in used])

    def stepped(self, learning_rate: float) -> None:
        self.blend = min(1.0, self.blend + learning_rate / FADE_IN)

    def get_extra_state(self) -> Tensor:
        """torch's way to put a plain value in a checkpoint."""
        return torch.tensor(self.blend, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.blend = float(state)

    def features(self) -> Tensor:
        """The input of the MLP's output layer, [prefixes, width]."""
        return torch.tanh(self.hidden(self.seeds))

    def forward(self) -> Module:
        layers, _, _, hidden = self.start.shape
        offsets = self.output(self.features()).unflatten(1, (layers, 2, hidden)).transpose(0, 1)
        return Module(self.tokens, self.start + offsets, self.adapters, self.blend)


def _new_adapters(layers: int, rank: int, hidden: int, first: int) -> Tensor:
    """The way up starts at zero, so that a new adapter changes nothing.

    Below the `first` layer the way down is zero too. Such an adapter gets no gradient, and is never run.
    """
    down = torch.empty(layers, rank, hidden).uniform_(-(hidden**-0.5), hidden**-0.5)
    down[:first] = 0
    return torch.stack([down, torch.zeros_like(down)], dim=1)
