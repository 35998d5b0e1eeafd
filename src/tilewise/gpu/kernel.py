"""The description of one GPU kernel, and the source text that instantiates it."""

import ctypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilewise.gpu.arguments import TensorMap, layout_of

HEADERS = Path(__file__).with_name("kernels")


@dataclass(frozen=True)
class Kernel:
    name: str
    header: str  # Below kernels/.
    function: str  # A device function in the namespace tw, with its template arguments.
    arguments: type[tuple[Any, ...]]  # Mirrors the struct of that name, its one parameter.
    threads: int
    tier: str = "portable"
    resident_blocks: int = 1  # The compiler leaves registers for this many per multiprocessor.
    shared_memory: int = 0  # Dynamic.
    waits_itself: bool = False  # For the kernels before it, after what it can do without them.
    bare: str = ""  # The C++ type of the operands, if it takes only bare products.
    layer: bool = False  # If bare, it also takes a vector as a bias, and an activation.
    grouped: bool = False  # It also takes grouped products.
    only_direct: bool = False  # It can only store from its registers (tensor/arguments.cuh).

    @property
    def family(self) -> str:
        """The function, and its method if it has one."""
        return " ".join(re.findall(r"^\w+|\w+Method", self.function))

    def source(self) -> str:
        parameter = f"const __grid_constant__ {self.arguments.__name__} arguments"
        lines = [
            *([f"#define TW_BARE {self.bare}"] if self.bare else []),
            *(["#define TW_LAYER"] if self.layer else []),
            *(["#define TW_GROUPED"] if self.grouped else []),
            *(["#define TW_ONLY_DIRECT"] if self.only_direct else []),
            f'#include "{self.header}"',
            "using namespace tw;",
            *dict.fromkeys(_layout_checks(layout_of(self.arguments))),
            f'extern "C" __global__ void __launch_bounds__({self.threads}, {self.resident_blocks})',
            f"{self.name}({parameter}) {{",
            *([] if self.waits_itself else ["  await_earlier_kernels();"]),
            f"  tw::{self.function}(arguments);",
            "}",
        ]
        return "\n".join(lines) + "\n"


def _layout_checks(struct: Any) -> Iterator[str]:
    """Make the compiler prove that the Python and the C++ struct agree."""
    for name, field_type, *_ in struct._fields_:
        if not name:  # Padding.
            continue
        field = getattr(struct, name)
        owner = struct.__name__
        yield (
            f"static_assert(TW_OFFSET({owner}, {name}) == {field.offset} && "
            f"sizeof({owner}::{name}) == {field.size});"
        )
        element = field_type._type_ if issubclass(field_type, ctypes.Array) else field_type
        # The kernels have a TensorMap as an opaque block.
        if hasattr(element, "_fields_") and element is not layout_of(TensorMap):
            yield from _layout_checks(element)
