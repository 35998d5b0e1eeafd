"""What an operation is to the code that plans and runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from tilewise.core.dtypes import DType
from tilewise.core.plan import Backend, Plan, Scalar
from tilewise.core.problem import Precision, Role
from tilewise.core.view import Layout, View
from tilewise.ops.framework import Framework

Family = Literal["products", "reductions"]


class Choice(NamedTuple):
    """A call's `precision` and `kernel`."""

    precision: Precision = "full"
    kernel: str | None = None  # None leaves it to the planner.
    insists: bool = False  # The call named the kernel itself, so lacking it is an error.


class Operation(Protocol):
    """A function with its options. Hashable, as its jobs are kept under it."""

    @property
    def roles(self) -> tuple[Role, ...]:
        """Of the operands."""

    @property
    def reads_result(self) -> bool: ...

    @property
    def streams(self) -> bool:
        """Whether host arrays can pass through a GPU in panels. If not, they travel whole."""

    @property
    def family(self) -> Family | None:
        """Whose kernels it takes. With None, its choice names none."""

    @property
    def choice(self) -> Choice: ...

    def check(
        self, operands: Sequence[Layout], out: Layout | None, framework: Framework
    ) -> tuple[tuple[int, ...], DType]:
        """Refuse what makes no sense. Return the result's shape and type."""

    def plan(self, operands: Sequence[Layout], result: Layout, backend: Backend) -> Plan: ...


class Procedure(ABC):
    """Work that needs the arrays themselves, where a Plan has only their addresses."""

    @abstractmethod
    def describe(self) -> list[str]: ...

    @abstractmethod
    def run(
        self,
        framework: Framework,
        operands: Sequence[View],
        result: View,
        scalars: Sequence[Scalar],
    ) -> None: ...


class Expression(Procedure):
    """One that is written in the arrays' own framework, which can therefore trace it."""

    @abstractmethod
    def value(self, operands: Sequence[Any]) -> Any:
        """A new array with the result."""
