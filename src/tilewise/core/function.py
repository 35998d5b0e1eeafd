"""Public functions that run a known call without Python. See native/python/function.h."""

from collections.abc import Callable
from functools import update_wrapper
from inspect import CO_VARARGS
from types import MethodType
from typing import Any, TypeVar, cast

from tilewise.core import _native

Body = TypeVar("Body", bound=Callable[..., Any])


class Function(_native.Function):
    """To `inspect`, `help` and `pickle`, it looks like the Python function that it wraps.

    It must not claim a function's `__class__` too, or `torch.compile` would read it as one in C.
    """

    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Only `torch.compile` uses this, to trace it. Ordinary calls go to the native class."""
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """Forward attributes such as `__code__` to the wrapped function."""
        return getattr(vars(self).get("__wrapped__"), name)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<function {self.__module__}.{self.__qualname__}>"


_VARIADIC = "*0", "*1"
"""The first two of a function's `*arguments`, which are all that a shortcut takes."""


def _positional(body: Callable[..., Any]) -> list[str]:
    """The names of the positional parameters. No keyword can match those in `_VARIADIC`."""
    code = body.__code__
    names = list(code.co_varnames[: code.co_argcount])
    return [*names, *_VARIADIC] if code.co_flags & CO_VARARGS else names


def parameters_of(body: Callable[..., Any]) -> list[str]:
    code = body.__code__
    return [*_positional(body), *code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]]


def with_shortcut(body: Body, shortcut: _native.Shortcut) -> Body:
    function, names, positional = Function(), parameters_of(body), len(_positional(body))
    last_ones = zip(names[:positional][::-1], (body.__defaults__ or ())[::-1], strict=False)
    defaults = {**dict(last_ones), _VARIADIC[1]: None, **(body.__kwdefaults__ or {})}
    _native.define_function(function, body, shortcut, names, positional, defaults)
    return cast(Body, update_wrapper(function, body))
