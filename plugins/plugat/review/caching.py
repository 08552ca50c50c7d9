"""Remembering what was worked out under a review rule, without keeping the rule in memory."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar, cast

if TYPE_CHECKING:
    from plugat.review.rule import ReviewRule


P = ParamSpec("P")
R = TypeVar("R")
UnderRule = Callable[Concatenate["ReviewRule", P], R]


def remembered(entries: int) -> Callable[[UnderRule[P, R]], UnderRule[P, R]]:
    """`lru_cache` for a function whose first argument is a rule. Pass every argument by position.

    All rules share the entries, so many plugins take no more room than one. An entry refers to its rule
    weakly, or a server would keep the rules of plugins that it dropped long ago.
    """

    def decorate(function: Callable[..., R]) -> UnderRule[P, R]:
        @functools.lru_cache(maxsize=entries)
        def cached(rule: weakref.ref[ReviewRule], *others: Hashable) -> R:
            return function(rule(), *others)

        @functools.wraps(function)
        def call(rule: ReviewRule, *others: Hashable) -> R:
            return cached(weakref.ref(rule), *others)

        return cast("UnderRule[P, R]", call)

    return decorate
