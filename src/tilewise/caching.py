"""Caches. Those of plans all go stale together when a setting that plans depend on changes."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_clearers: list[Callable[[], None]] = []


def memoized(function: Function) -> Function:
    """`functools.cache`, but type checkers still see the function's signature."""
    return cast(Function, cache(function))


def plan_cache(function: Function) -> Function:
    cached = lru_cache(maxsize=4096, typed=True)(function)
    _clearers.append(cached.cache_clear)
    return cast(Function, cached)


def forget_plans() -> None:
    for clear in _clearers:
        clear()
