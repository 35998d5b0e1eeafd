"""Lets an operation's known calls go straight to the executor."""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from tilewise.core import _native
from tilewise.core.caching import recent
from tilewise.core.function import Body, parameters_of, with_shortcut
from tilewise.frameworks.device.array import DeviceArray
from tilewise.ops.call import routine
from tilewise.ops.defaults import CHOSEN
from tilewise.ops.framework import Framework
from tilewise.ops.operation import Choice, Operation
from tilewise.ops.registry import framework_of

# Loading an adapter lets the executor read its arrays. PyTorch's waits for the first tensor.
framework_of(ndarray)
framework_of(DeviceArray)


def shortcut(
    operation_of: Callable[..., Operation | None],
    *,
    operands: str,
    optional: str = "",
    out: str = "out",
    scalars: str = "",
    options: str = "",
    quantized: bool = False,
) -> Callable[[Body], Body]:
    """The strings name the function's parameters. Its body then runs only for unusual calls.

    `optional` has the operands that may be None. `operation_of` takes whether each scalar is
    nonzero, the options, and whether each optional operand is given. If the first two operands may
    be `quantized`, it then takes the Scheme of each, or None. If it returns None itself, the body
    runs.
    """

    optional_count = len(optional.split()) + 2 * quantized

    @recent
    def routine_for(framework: Framework, defaults: Choice, *values: Any) -> _native.Routine | None:
        """The defaults are in force, and are here only to tell the answers apart."""
        given, (*settings, device) = values[:optional_count], values[optional_count:]
        operation = operation_of(*settings, *given)
        if operation is None:
            return None
        return routine(operation, framework, None if device is None else str(device))

    def decorate(body: Body) -> Body:
        find = parameters_of(body).index
        native = _native.OperationShortcut(
            map(find, operands.split()),
            map(find, optional.split()),
            find(out),
            out != "out",
            map(find, scalars.split()),
            map(find, [*options.split(), "device"]),
            quantized,
            CHOSEN,
            routine_for,
        )
        return with_shortcut(body, native)

    return decorate
