"""The self-test behind `tilewise check`: every trial on one device, through NumPy arrays."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tilewise.bench.cases import Work
from tilewise.bench.data import make_operands
from tilewise.bench.libraries import NumPy
from tilewise.bench.oracles import make_oracle
from tilewise.bench.peers import our_block, our_call
from tilewise.bench.results import describe_failure
from tilewise.core.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64
from tilewise.core.numpy_types import numpy_dtype
from tilewise.gpu.card import Card
from tilewise.selftest.coverage import in_every_way
from tilewise.selftest.exact_trials import ExactTrial

_NUMPY = NumPy()
_WITH_TENSOR_KERNELS = FLOAT32, FLOAT64, COMPLEX64, COMPLEX128


class CallOutcome(NamedTuple):
    call: str
    fault: str | None


def _result(work: Work, device: str) -> Any:
    with our_block(work):
        return np.asarray(our_call(work, make_operands(_NUMPY, work), device)())


class OracleTrial:
    def __init__(self, work: Work) -> None:
        self._work = work
        with np.errstate(all="ignore"):
            self._oracle = make_oracle(_NUMPY, work, make_operands(_NUMPY, work))

    def _fault(self, device: str) -> str | None:
        work, oracle = self._work, self._oracle
        try:
            result = _result(work, device)
            if (result.shape, result.dtype) != (oracle.shape, numpy_dtype(work.result_type)):
                return f"the result is {result.dtype} {result.shape}"
            with np.errstate(all="ignore"):
                if wrong := oracle.count_wrong(result):
                    return f"{wrong} of {result.size} elements are wrong"
            promises_bits = work.precision in ("exact", "reproducible") and device != "cpu"
            if promises_bits:
                reference = _result(replace(work, kernel=None), "cpu")
                if result.tobytes() != reference.tobytes():
                    return "its bits differ from the CPU's"
        except Exception as error:  # Whatever one call raises, the others go on.
            return describe_failure(error)
        return None

    def outcomes(self, device: str, card: Card | None) -> Iterator[CallOutcome]:
        work = self._work
        has_ways = work.function == "matmul" and work.kernel is None
        has_ways |= work.function == "einsum" and work.operands[0].dtype in _WITH_TENSOR_KERNELS
        return _outcomes(str(work), lambda: self._fault(device), card if has_ways else None)


def _outcomes(
    call: str, fault_of: Callable[[], str | None], card: Card | None
) -> Iterator[CallOutcome]:
    """With a card, also on each set of its kernels."""
    yield CallOutcome(call, fault_of())
    if card is not None:
        for way, fault in in_every_way(fault_of, card):
            yield CallOutcome(f"{call}, on {way}", fault)


def exact_outcomes(trial: ExactTrial, device: str, card: Card | None) -> Iterator[CallOutcome]:
    def fault_of() -> str | None:
        try:
            result, truth = trial.results(device)
            wrong = np.count_nonzero(result != truth.astype(numpy_dtype(trial.result)))
        except Exception as error:
            return describe_failure(error)
        return f"{wrong} of {result.size} elements are wrong" if wrong else None

    return _outcomes(str(trial), fault_of, None if trial.function == "quantize" else card)
