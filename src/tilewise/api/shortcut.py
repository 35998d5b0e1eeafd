"""Lets an operation's known calls go straight to the executor."""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from tilewise.core import _native
from tilewise.core.caching import recent
from tilewise.core.function import Body, parameters_of, with_shortcut
from tilewise.frameworks.device.array import DeviceArray
from tilewise.ops.call import routine
from tilewise.ops.contractions import einsum_operation, step_operation
from tilewise.ops.defaults import CHOSEN
from tilewise.ops.framework import Framework
from tilewise.ops.job import choose_devices
from tilewise.ops.operation import Choice, Operation
from tilewise.ops.paths import Step
from tilewise.ops.preparation import checked_steps
from tilewise.ops.registry import framework_of
from tilewise.ops.subscripts import check_subscripts

# Loading an adapter lets the executor read its arrays. PyTorch's waits for the first tensor.
framework_of(ndarray)
framework_of(DeviceArray)


def shortcut(
    operation_of: Callable[..., Operation],
    *,
    operands: str,
    optional: str = "",
    out: str = "out",
    scalars: str = "",
    options: str = "",
    quantized: bool = False,
    wrap: Callable[[_native.Shortcut], _native.Shortcut] | None = None,
) -> Callable[[Body], Body]:
    """The strings name the function's parameters. Its body then runs only for unusual calls.

    `optional` has the operands that may be None. `operation_of` takes whether each scalar is
    nonzero, the options, and whether each optional operand is given. If the first two operands may
    be `quantized`, it then takes the Scheme of each, or None.
    """

    optional_count = len(optional.split()) + 2 * quantized

    @recent
    def routine_for(framework: Framework, defaults: Choice, *values: Any) -> _native.Routine:
        """The defaults are in force, and are here only to tell the answers apart."""
        given, (*settings, device) = values[:optional_count], values[optional_count:]
        operation = operation_of(*settings, *given)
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
        return with_shortcut(body, wrap(native) if wrap else native)

    return decorate


def einsum_shortcut(body: Body) -> Body:
    return with_shortcut(body, _native.EinsumShortcut(CHOSEN, _way_of_einsum))


@recent
def _way_of_einsum(
    framework: Framework, defaults: Choice, count: int, subscripts: Any, *options: Any
) -> object:
    """The Routine of a call that is one step, or else a function that finds the steps."""
    dtype, precision, device = options
    device = None if device is None else str(device)
    if operation := einsum_operation(subscripts, dtype, precision, count):
        return routine(operation, framework, device)
    whole = step_operation(check_subscripts(subscripts, count), dtype, precision)

    def routine_of(step: Step) -> _native.Routine:
        own = step_operation(step.subscripts, step.dtype.name, whole.choice.precision)
        return routine(own, framework, device)

    def steps_for(layouts: list[Any]) -> tuple[Any, ...] | None:
        *operands, out = layouts
        steps = checked_steps(whole, framework, device, out, *operands)
        _, place = choose_devices(operands, out, device)
        if any(layout and layout.device != place for layout in layouts):
            return None  # Copies between devices need Python.
        return tuple((routine_of(step), step.positions) for step in steps)

    return steps_for
