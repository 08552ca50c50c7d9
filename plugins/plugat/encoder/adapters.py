"""The modules' adapters, for a batch in which each text may have its own module."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from plugat.device import to_device
from plugat.encoder.layout import Layout
from plugat.encoder.linear import in_blocks, pad_rows
from plugat.threads import on_one_core

Adapters = list[Tensor | None]  # one layer's, [2, rank, hidden], for each module and then for no module


class _Products(NamedTuple):
    """An adapter's two matrix products, with each row's own matrices."""

    down: Callable[[Tensor], Tensor]  # x ↦ x · downᵀ
    add_up: Callable[[Tensor, Tensor], Tensor]  # x, low ↦ x + low · up


def adapt(x: Tensor, layout: Layout, depth: int) -> Tensor:
    """Each text's rows through its module's adapter for one layer. x is [rows, hidden], and spare rows."""
    if not (rank := max((module.rank for module in layout.modules), default=0)):
        return x
    adapters = [None if module.adapters is None else module.adapters[depth] for module in layout.modules]
    learning = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in (x, *adapters))
    if not (layout.attend_at_once or learning):
        products = _text_by_text(layout, [*adapters, None], rank, height=len(x))
        return on_one_core(torch.no_grad()(lambda: _adapter(x, products)))
    if adapters[0] is not None and not layout.module_of_text.any():
        return _adapter(x, _one_module(adapters[0]))
    return _adapter(x, _padded(layout, [*adapters, None], rank, like=x))


def _adapter(x: Tensor, products: _Products) -> Tensor:
    """x + gelu(rms_norm(x) · downᵀ) · up."""
    root_mean_square = torch.linalg.vector_norm(x, dim=1, keepdim=True).clamp_min(1e-6) / x.shape[1] ** 0.5
    # Dividing after the product is the same, and touches `rank` numbers a row instead of all.
    return products.add_up(x, in_blocks(functional.gelu, products.down(x) / root_mean_square))


def _one_module(adapter: Tensor) -> _Products:
    return _Products(lambda x: x @ adapter[0].T, lambda x, low: torch.addmm(x, low, adapter[1]))


def _text_by_text(layout: Layout, adapters: Adapters, rank: int, *, height: int) -> _Products:
    """Products for each text alone, even if all have one module.

    A product's last bit depends on its height. int8 would magnify that, so scores would move with the batch.
    """
    rank += -rank % 16  # it can depend on where the rows lie in memory too, so each starts on a 64-byte line
    sizes = [*layout.rows.sizes, height - layout.rows.total]
    halves = [None if adapter is None else (adapter[0].T, adapter[1]) for adapter in adapters]
    texts = {text: pair for text, module in enumerate(layout.module_of_text) if (pair := halves[module])}

    def down(x: Tensor) -> Tensor:
        low = x.new_zeros(height, rank)
        sources, targets = x.split(sizes), low.split(sizes)
        for text, (matrix, _) in texts.items():
            if (own_rank := matrix.shape[1]) == rank:
                torch.mm(sources[text], matrix, out=targets[text])
            else:
                targets[text][:, :own_rank] = sources[text] @ matrix
        return low

    def add_up(x: Tensor, low: Tensor) -> Tensor:
        adapted = x.clone()
        sources, targets = low.split(sizes), adapted.split(sizes)
        for text, (_, matrix) in texts.items():
            own = sources[text] if len(matrix) == rank else sources[text][:, : len(matrix)].contiguous()
            targets[text].addmm_(own, matrix)
        return adapted

    return _Products(down, add_up)


def _padded(layout: Layout, adapters: Adapters, rank: int, *, like: Tensor) -> _Products:
    """Two batched products, however many texts and modules there are. A lower rank is filled with zeros."""
    given = [like.new_zeros(2, rank, like.shape[1]) if each is None else each for each in adapters]
    widened = [a if a.shape[1] == rank else functional.pad(a, (0, 0, 0, rank - a.shape[1])) for a in given]
    down, up = torch.stack(widened)[to_device(layout.module_of_text, like.device)].unbind(1)

    def times(x: Tensor, matrices: Tensor) -> Tensor:
        return pad_rows(layout.rows.unpad(layout.rows.pad(x) @ matrices), len(x))

    return _Products(lambda x: times(x, down.mT), lambda x, low: x + times(low, up))
