"""The structs that kernels take. Each is a NamedTuple here, whose annotations give its layout.

A plan is made before any address is known, so it fills pointer fields with placeholders:
`pointer(role)`, or what `Workspace.reserve` gave, plus any offset. The executor completes fields of
the types Address, TensorMap and Scalars at each launch. A field that is left out is zero.
"""

import ctypes
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Annotated, Any, NamedTuple, Self, get_args, get_type_hints

from tilewise.core import _native, view
from tilewise.core.problem import Axis, Role
from tilewise.core.sizes import round_up

_ROLE_SHIFT = 58
_TENSOR_MAP_ALIGNMENT = 64
MAX_AXES = 32


def pointer(role: Role) -> int:
    return (role + 1) << _ROLE_SHIFT


def check_axis_count(axes: Sequence[Axis]) -> None:
    if len(axes) > MAX_AXES:
        raise ValueError(f"the GPU takes {MAX_AXES} axes that cannot be merged, not {len(axes)}")


def check_sizes(*sizes: int) -> None:
    """For work that is not cut into subproblems, and whose kernels count in 32 bits."""
    if any(size > 2**30 for size in sizes):
        raise ValueError(f"a GPU takes codes and groups with sizes up to 2³⁰, not {max(sizes)}")


class Workspace:
    """Lays out a plan's temporary buffers in one allocation."""

    def __init__(self, size: int = 0) -> None:
        self.size = size

    def reserve(self, size: int) -> int:
        start = self.size
        self.size += round_up(size, 256)
        return pointer(Role.WORKSPACE) + start


class Fill(IntEnum):
    """How the executor fills a field. The values are those of native/executor/gpu_plan.cpp."""

    INTEGER = 0
    FLAG = 1
    REAL = 2
    ADDRESS = 3
    TENSOR_MAP = 4
    SCALARS = 5


class _Leaf(NamedTuple):
    layout: Any
    fill: Fill = Fill.INTEGER


# A bool is just that, a struct is its class, and an array is Annotated[Sequence[item], length].
I32 = Annotated[int, _Leaf(ctypes.c_int32)]
I64 = Annotated[int, _Leaf(ctypes.c_int64)]
U8 = Annotated[int, _Leaf(ctypes.c_uint8)]
U32 = Annotated[int, _Leaf(ctypes.c_uint32)]
F32 = Annotated[float, _Leaf(ctypes.c_float, Fill.REAL)]
Address = Annotated[int, _Leaf(ctypes.c_uint64, Fill.ADDRESS)]
"""A placeholder, or 0 for null."""
Scalars = Annotated[bool, _Leaf(ctypes.c_uint64 * 4, Fill.SCALARS)]
"""Where the call's two scalars go: each an integer, or the parts of a complex double."""


class TensorMap(NamedTuple):
    """Describes a 3-D array to TMA, innermost axis first."""

    address: Annotated[int, _Leaf(ctypes.c_uint64, Fill.TENSOR_MAP)] = 0
    itemsize: I64 = 0
    sizes: Annotated[Sequence[I64], 3] = ()
    strides: Annotated[Sequence[I64], 2] = ()
    box: Annotated[Sequence[I64], 3] = ()
    padding: Annotated[Sequence[I64], 6] = ()


class Encoding(NamedTuple):
    type: I32 = 0
    swapped: bool = False
    unaligned: bool = False
    conjugated: bool = False
    negated: bool = False

    @classmethod
    def of(cls, encoding: view.Encoding, alignment: int) -> Self:
        """`alignment` is that of every element: of the first, and of all the strides."""
        dtype = encoding.dtype
        unaligned = alignment < dtype.itemsize
        return cls(dtype.code, encoding.swapped, unaligned, encoding.conjugated, encoding.negated)


def _leaf(kind: Any) -> _Leaf | None:
    note = _Leaf(ctypes.c_bool, Fill.FLAG) if kind is bool else (None, *get_args(kind))[-1]
    return note if isinstance(note, _Leaf) else None


@cache
def _field_kinds(struct: Any) -> dict[str, Any]:
    return get_type_hints(struct, include_extras=True)


@cache
def layout_of(kind: Any) -> Any:
    """The ctypes class of a struct or a field."""
    if leaf := _leaf(kind):
        return leaf.layout
    if get_args(kind):
        sequence, length = get_args(kind)
        return layout_of(*get_args(sequence)) * length
    fields = [(name, layout_of(field)) for name, field in _field_kinds(kind).items()]
    layout = type(kind.__name__, (ctypes.Structure,), {"_fields_": fields})
    if TensorMap in _field_kinds(kind).values():  # ctypes has no way to align it.
        padding = ctypes.c_char * (-ctypes.sizeof(layout) % _TENSOR_MAP_ALIGNMENT)
        return type(kind.__name__, (ctypes.Structure,), {"_fields_": [*fields, ("", padding)]})
    return layout


@cache
def _places(kind: Any, start: int) -> Any:
    """Nested as the values are. A place packs a field's position, its width and its Fill."""
    if leaf := _leaf(kind):
        return start << 9 | ctypes.sizeof(leaf.layout) << 3 | leaf.fill
    if get_args(kind):
        sequence, length = get_args(kind)
        (item,) = get_args(sequence)
        step = ctypes.sizeof(layout_of(item))
        return tuple(_places(item, start + index * step) for index in range(length))
    layout, fields = layout_of(kind), _field_kinds(kind).items()
    return tuple(_places(field, start + getattr(layout, name).offset) for name, field in fields)


def _collect(values: Any, places: Any, found: list[tuple[int, Any]]) -> None:
    for value, place in zip(values, places, strict=False):
        if type(place) is not int:
            _collect(value, place, found)
        elif type(value) is _native.Symbol or value:
            found.append((place, value))


def relocated(struct: tuple[Any, ...], moves: Mapping[Role, int]) -> Any:
    """With other placeholders in place of those of some roles."""

    def moved(value: Any, place: Any) -> Any:
        if type(place) is not int:
            items = list(map(moved, value, place))
            return type(value)(*items) if hasattr(value, "_fields") else items
        if place & 7 not in (Fill.ADDRESS, Fill.TENSOR_MAP):
            return value
        role = int((value + (1 << _ROLE_SHIFT - 1)) >> _ROLE_SHIFT) - 1
        return value - pointer(Role(role)) + moves[Role(role)] if role in moves else value

    return moved(struct, _places(type(struct), 0))


def encode_struct(struct: tuple[Any, ...]) -> tuple[int, list[tuple[int, Any]]]:
    """Its size, and the place and the value of each field that may not be zero."""
    found: list[tuple[int, Any]] = []
    _collect(struct, _places(type(struct), 0), found)
    return ctypes.sizeof(layout_of(type(struct))), found
