"""The planner process of libtilewise. native/c/planner_process.cpp starts it, and is its client.

A request is a line of JSON. A reply is a series of 64-bit words and of texts, each after its
length: a status; the lessons, or else the cause of the failure; and the kernels that are new to the
client. It only describes a GPU, and takes no memory there.
"""

import json
import socket
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from tilewise.blas.geometry import check_geometry
from tilewise.blas.handle import create
from tilewise.blas.offers import Offer
from tilewise.blas.planning import Argument, plan_call, plan_for
from tilewise.blas.status import FAILURES, BlasError, Status, as_blas_error
from tilewise.core import _native, platforms
from tilewise.core.dtypes import FLOAT32
from tilewise.core.plan import Encoded, NativePlan, encode_job
from tilewise.core.problem import Product
from tilewise.core.system import SYSTEM
from tilewise.core.view import HOST, device_name
from tilewise.gpu.card import Card
from tilewise.gpu.kernel import Kernel
from tilewise.gpu.launch import LaunchPlan
from tilewise.gpu.runtime import binaries

_GREETING = b"tilewise"


class PlanRequest(NamedTuple):
    threads: int
    loaded: int  # How many kernels the client has.
    device: int
    options: list[int]
    numbers: list[int]
    alignments: list[int]  # Zero for a scalar on the host.
    epilogue: list[int]  # Empty, unless the call was meant for cuBLAS.
    precision: list[int]  # The characters of the name that the hook was given.
    refusals: int  # How many of the call's plans have found no room for their workspace.


class _Session:
    def __init__(self) -> None:
        self._kernels: list[tuple[Kernel, Card]] = []  # In the order in which the client has them.

    def reply(self, request: PlanRequest) -> bytes:
        del self._kernels[request.loaded :]  # The client failed to get or load the rest.
        _native.set_thread_count(request.threads)
        try:
            _require(request.device)
            lessons = _native.record_lessons(partial(self._plan, request), request.numbers)
            return _pack(Status.SUCCESS, lessons, *self._compile(request.loaded))
        except BlasError as error:
            refusal = error
        except FAILURES as error:
            refusal = as_blas_error(error)
        return _pack(refusal.status, refusal.args[1].encode(), 0)

    def _plan(self, request: PlanRequest, threads: int, numbers: list[int]) -> Encoded:
        arrays: list[Argument] = [alignment or None for alignment in request.alignments]
        device = request.device
        options: tuple[Any, ...] = tuple(request.options)

        def job(numbers: list[int], plan: Callable[[Product], NativePlan | None]) -> Encoded:
            return plan_call(device, options, numbers, arrays, lambda x: self._encode(plan(x)))

        if not request.epilogue:
            return job(numbers, lambda x: plan_for(x, device, threads).after(request.refusals))
        precision = bytes(code % 256 for code in request.precision).decode(errors="replace")
        offer = Offer.of(device, precision, request.epilogue, numbers)
        try:
            check_geometry(*options, *numbers[2:-2])
        except (BlasError, ValueError):
            # The hook needs no cause, and would ask again after a failure. This job has no
            # footprints, unlike one that is left for its speed.
            return encode_job(None, FLOAT32, device)
        return job(numbers[:-2], offer.plan)

    def _encode(self, plan: NativePlan | None) -> Encoded | None:
        if not isinstance(plan, LaunchPlan):
            return None if plan is None else plan.encode()
        positions = {each.kernel: self._position(each.kernel, plan.card) for each in plan.launches}
        return plan.encode_with(positions)

    def _position(self, kernel: Kernel, card: Card) -> int:
        if (kernel, card) not in self._kernels:
            self._kernels.append((kernel, card))
        return self._kernels.index((kernel, card))

    def _compile(self, first: int) -> list[Any]:
        """Compile the kernels from index `first` on. Return their count, then each one's fields."""
        new = self._kernels[first:]
        fields: list[Any] = [len(new)]
        if new:
            kernels, card = [kernel for kernel, _ in new], new[0][1]
            compiled = binaries.binaries_for(kernels, card.architecture)
            for kernel, binary in zip(kernels, compiled, strict=True):
                fields += kernel.name.encode(), kernel.shared_memory, binary
        return fields


@cache
def _require(device: int) -> None:
    if device != HOST:
        platforms.require(platforms.CUDA, "libtilewise on a GPU, or the cuBLAS hook,")
    create(device_name(device))


def _pack(*items: int | bytes) -> bytes:
    word = struct.Struct("q").pack
    return b"".join(word(len(x)) + x if isinstance(x, bytes) else word(x) for x in items)


def serve() -> None:
    """Answer on the socket that is the standard input, until the client has closed it."""
    session = _Session()
    with socket.socket(fileno=0) as client:
        client.sendall(_GREETING + _pack(min(SYSTEM.processor_quota(), 2**31 - 1)))
        for line in client.makefile("rb"):
            client.sendall(session.reply(PlanRequest(*json.loads(line))))
