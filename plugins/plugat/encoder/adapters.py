"""The modules' adapters, for a batch in which each text may have its own module."""

import itertools
from collections.abc import Callable
from functools import partial
from operator import itemgetter

import torch
from torch import Tensor
from torch.nn import functional

from plugat.device import to_device
from plugat.encoder.layout import Layout
from plugat.encoder.linear import in_blocks, join, pad_rows
from plugat.encoder.precision import steady_product
from plugat.threads import on_one_core

Adapters = list[Tensor | None]  # one layer's, [2, rank, hidden], for each module and then for no module
Product = Callable[[Tensor], Tensor]  # each row times its own module's matrix, as a new tensor


def adapt(x: Tensor, layout: Layout, depth: int) -> Tensor:
    """Each text's rows through its module's adapter for one layer. x is [rows, hidden], and spare rows."""
    adapters = [*(module.adapter(depth) for module in layout.modules), None]
    if not (present := [each for each in adapters if each is not None]):
        return x
    rank = max(each.shape[1] for each in present)
    learning = torch.is_grad_enabled() and any(each.requires_grad for each in (x, *present))
    if not (layout.attend_at_once or learning):
        products = _module_by_module(layout, adapters, rank)
        return on_one_core(torch.no_grad()(lambda: _adapter(x, *products)))
    if not layout.module_of_text.any():
        down, up = present[0]
        return _adapter(x, lambda rows: rows @ down.T, lambda low: low @ up)
    return _adapter(x, *_padded(layout, adapters, rank, like=x))


def _adapter(x: Tensor, down: Product, up: Product) -> Tensor:
    """x + gelu(rms_norm(x) · downᵀ) · up."""
    root_mean_square = torch.linalg.vector_norm(x, dim=1, keepdim=True).clamp_min(1e-6) / x.shape[1] ** 0.5
    # Dividing after the product is the same, and touches `rank` numbers a row instead of all.
    return up(in_blocks(functional.gelu, down(x) / root_mean_square)).add_(x)


def _module_by_module(layout: Layout, adapters: Adapters, rank: int) -> tuple[Product, Product]:
    """Neighbours with the same module share their products. A row's result does not depend on the others."""
    texts = zip(layout.module_of_text, layout.rows.sizes, strict=True)
    runs = [(module, sum(size for _, size in own)) for module, own in itertools.groupby(texts, itemgetter(0))]
    starts = list(itertools.accumulate(size for _, size in runs[:-1]))  # the last run takes the spare rows
    hidden = next(each.shape[2] for each in adapters if each is not None)

    def times(x: Tensor, matrices: list[Tensor | None], width: int) -> Tensor:
        parts = []
        for (module, _), rows in zip(runs, x.tensor_split(starts), strict=True):
            if (matrix := matrices[module]) is None:
                parts.append(rows.new_zeros(len(rows), width))
                continue
            y = in_blocks(partial(steady_product, matrix=matrix), rows[:, : len(matrix)])
            parts.append(y if y.shape[1] == width else functional.pad(y, (0, width - y.shape[1])))
        return join(parts)

    downs = [None if each is None else each[0].T for each in adapters]
    ups = [None if each is None else each[1] for each in adapters]
    return partial(times, matrices=downs, width=rank), partial(times, matrices=ups, width=hidden)


def _padded(layout: Layout, adapters: Adapters, rank: int, *, like: Tensor) -> tuple[Product, Product]:
    """Two batched products, however many texts and modules there are. A lower rank is filled with zeros."""
    given = [like.new_zeros(2, rank, like.shape[1]) if each is None else each for each in adapters]
    widened = [a if a.shape[1] == rank else functional.pad(a, (0, 0, 0, rank - a.shape[1])) for a in given]
    down, up = torch.stack(widened)[to_device(layout.module_of_text, like.device)].unbind(1)

    def times(x: Tensor, matrices: Tensor) -> Tensor:
        return pad_rows(layout.rows.unpad(layout.rows.pad(x) @ matrices), len(x))

    return partial(times, matrices=down.mT), partial(times, matrices=up)
