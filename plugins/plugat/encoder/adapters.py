"""`Module.adapt` for a batch in which each text has its own module."""

import torch
from torch import Tensor
from torch.nn import functional

from plugat.encoder.layout import Layout, to_device
from plugat.encoder.linear import in_blocks, pad_rows
from plugat.encoder.threads import on_one_core
from plugat.plugin.module import root_mean_square


def adapt(x: Tensor, layout: Layout, depth: int) -> Tensor:
    """Each text's rows through its module's adapter for one layer. x is [rows, hidden], and spare rows."""
    if not any(module.rank for module in layout.modules):
        return x
    adapters = [None if module.adapters is None else module.adapters[depth] for module in layout.modules]
    learning = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in (x, *adapters))
    if not (layout.attend_at_once or learning):
        return on_one_core(lambda: _text_by_text(x, layout, [*adapters, None]))
    if not layout.module_of_text.any():
        return layout.modules[0].adapt(x, depth)
    return _padded(x, layout, [*adapters, None])


@torch.no_grad()
def _text_by_text(x: Tensor, layout: Layout, adapters: list[Tensor | None]) -> Tensor:
    """Even under one module: a product rounds differently at other heights, and int8 would magnify that."""
    sizes, adapted = [*layout.rows.sizes, len(x) - layout.rows.total], x.clone()
    sources, norms, targets = (each.split(sizes) for each in (x, root_mean_square(x), adapted))
    halves = [None if adapter is None else (adapter[0].T, adapter[1]) for adapter in adapters]
    by_rank: dict[int, dict[int, tuple[Tensor, Tensor]]] = {}
    for text, module in enumerate(layout.module_of_text.tolist()):
        if pair := halves[module]:
            by_rank.setdefault(pair[1].shape[0], {})[text] = pair
    for texts in by_rank.values():
        low = torch.cat([sources[text] @ down for text, (down, _) in texts.items()])
        low = in_blocks(functional.gelu, low / torch.cat([norms[text] for text in texts]))
        for part, (text, (_, up)) in zip(low.split([sizes[t] for t in texts]), texts.items(), strict=True):
            targets[text].addmm_(part, up)
    return adapted


def _padded(x: Tensor, layout: Layout, adapters: list[Tensor | None]) -> Tensor:
    """Two batched products, however many texts and modules there are. A lower rank is filled with zeros."""
    rank = max(module.rank for module in layout.modules)
    given = [x.new_zeros(2, rank, x.shape[1]) if each is None else each for each in adapters]
    widened = [a if a.shape[1] == rank else functional.pad(a, (0, 0, 0, rank - a.shape[1])) for a in given]
    down, up = torch.stack(widened)[to_device(layout.module_of_text, x.device)].unbind(1)
    low = layout.rows.pad(x / root_mean_square(x)) @ down.mT
    return x + pad_rows(layout.rows.unpad(functional.gelu(low) @ up), len(x))
