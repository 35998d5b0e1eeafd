"""Public functions that run a known call without Python. See native/python/function.h."""

from collections.abc import Callable
from functools import update_wrapper
from inspect import CO_VARARGS
from types import MethodType
from typing import Any, TypeVar, cast

from tilewise.core import _native

Body = TypeVar("Body", bound=Callable[..., Any])


class Function(_native.Function):
    """It passes for its body, with `inspect`, `help`, `pickle` and as a method.

    It must not claim a function's `__class__` too, or `torch.compile` would read it as one in C.
    """

    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls do not come here. It is what `torch.compile` traces."""
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """Such as `__code__` and `__kwdefaults__`."""
        return getattr(vars(self).get("__wrapped__"), name)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<function {self.__module__}.{self.__qualname__}>"


def _positional(body: Callable[..., Any]) -> list[str]:
    """A star stands for `*arguments`, and matches no keyword."""
    code = body.__code__
    names = list(code.co_varnames[: code.co_argcount])
    return [*names, "*"] if code.co_flags & CO_VARARGS else names


def parameters_of(body: Callable[..., Any]) -> list[str]:
    code = body.__code__
    return [*_positional(body), *code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]]


def with_shortcut(body: Body, shortcut: _native.Shortcut) -> Body:
    function, names, positional = Function(), parameters_of(body), len(_positional(body))
    last_ones = zip(names[:positional][::-1], (body.__defaults__ or ())[::-1], strict=False)
    defaults = {**dict(last_ones), **(body.__kwdefaults__ or {})}
    _native.define_function(function, body, shortcut, names, positional, defaults)
    return cast(Body, update_wrapper(function, body))
