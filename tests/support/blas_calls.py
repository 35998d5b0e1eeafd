"""A call of `tilewise.blas` as data, with its arrays and an oracle; and a table of calls."""

import inspect
import itertools
import random
from dataclasses import dataclass, field, replace

import numpy as np

from support.data import assert_same_bits, random_array
from support.oracle import assert_product
from support.reference import reference_product
from tilewise import blas

# cuBLAS's numbers are spelt out here, so that the enums are tested too.
CODES = {
    "float32": 0,
    "float64": 1,
    "float16": 2,
    "int8": 3,
    "complex64": 4,
    "complex128": 5,
    "int32": 10,
    "bfloat16": 14,
}
INVALID_VALUE, NOT_SUPPORTED = 7, 15
PEDANTIC, FAST = (65, 69, 71), (74, 75, 77)

# The types of the operands, of the result and of the scalars, and the compute type.
TYPED = {
    "hgemm": ("float16", "float16", "float16", 64),
    "sgemm": ("float32", "float32", "float32", 68),
    "dgemm": ("float64", "float64", "float64", 70),
    "cgemm": ("complex64", "complex64", "complex64", 68),
    "zgemm": ("complex128", "complex128", "complex128", 70),
}
SIGNATURES = (
    *TYPED.values(),
    ("float16", "float16", "float32", 68),
    ("float16", "float32", "float32", 68),
    ("bfloat16", "bfloat16", "float32", 68),
    ("bfloat16", "float32", "float32", 68),
    ("int8", "float32", "float32", 68),
    ("int8", "int32", "int32", 72),
)
STRIDED, TABLED = "gemm_strided_batched_ex", "gemm_batched_ex"
GENERAL = "gemm_ex", STRIDED, TABLED


def address_of(array):
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    return array.data_ptr() if hasattr(array, "data_ptr") else array.data.ptr


class Matrices:
    """Column-major matrices in one flat array, with other values between them."""

    def __init__(self, call, rows, columns, dtype, seed):
        self.ld = -(-max(rows + call.padding, 1) // call.grain) * call.grain
        self.stride = self.ld * columns + call.grain * bool(call.padding) + call.gap
        slots = np.arange(call.count)
        if call.function == TABLED:
            slots = np.random.default_rng(seed).permutation(slots)
        starts = call.start + slots * self.stride
        self.places = starts[:, None, None] + np.add.outer(
            np.arange(rows), np.arange(columns) * self.ld
        )
        self.flat = random_array(call.start + call.count * self.stride + 1, dtype, seed)
        self.start, self.starts = call.start, starts

    def spoil(self, everywhere):
        """Put NaNs where nothing may be read."""
        if self.flat.dtype.kind != "i":
            kept = self.flat[self.places]
            self.flat[:] = np.nan
            if not everywhere:
                self.flat[self.places] = kept


@dataclass(frozen=True)
class Call:
    function: str = "sgemm"
    types: tuple = TYPED["sgemm"]
    ops: str = "NN"
    m: int = 12
    n: int = 8
    k: int = 20
    alpha: complex = 2
    beta: complex = -3
    batch_count: int = 3
    padding: int = 0  # Of each column.
    grain: int = 1  # Leading dimensions and strides are multiples of it.
    gap: int = 0  # Added to the strides even so.
    start: int = 0  # Of the first matrix in its array.
    on_device: tuple = ()  # The scalars that are passed as arrays.
    raw: bool = False  # Pass addresses.
    hides_operands: bool = True  # Under NaNs, if alpha is 0.
    changes: dict = field(default_factory=dict)  # To the arguments, by name.
    status: int = 0

    @property
    def count(self):
        return self.batch_count if self.function in (STRIDED, TABLED) else 1

    def matrices(self):
        operand, result, _, _ = self.types
        m, n, k = self.m, self.n, self.k
        a = Matrices(self, *((m, k) if self.ops[0] == "N" else (k, m)), operand, 1)
        b = Matrices(self, *((k, n) if self.ops[1] == "N" else (n, k)), operand, 2)
        c = Matrices(self, m, n, result, 3)
        a.spoil(everywhere=self.alpha == 0 and self.hides_operands)
        b.spoil(everywhere=self.alpha == 0 and self.hides_operands)
        c.spoil(everywhere=self.beta == 0)
        return a, b, c

    def arguments(self, target):
        """All but the handle, by name and in order; and the flat arrays, here, of a, b and c."""
        operand, result, scalar, compute = self.types
        values = {"m": self.m, "n": self.n, "k": self.k, "batch_count": self.count, "algo": -1}
        values |= {"transa": "NTC".index(self.ops[0]), "transb": "NTC".index(self.ops[1])}
        values |= {"alpha": self.alpha, "beta": self.beta, "compute_type": compute}
        for name in self.on_device:
            values[name] = target.put(np.array(values[name], scalar))
        arrays = []
        for name, matrices in zip("abc", self.matrices(), strict=True):
            flat = target.put(matrices.flat)
            table = target.put(address_of(flat) + matrices.starts * matrices.flat.itemsize)
            first = flat[matrices.start :]
            values[name] = address_of(first) if self.raw else first
            values[f"{name}_array"] = address_of(table) if self.raw else table
            values[f"{name}_type"] = CODES[result if name == "c" else operand]
            values |= {f"ld{name}": matrices.ld, f"stride_{name}": matrices.stride}
            arrays.append((flat, table))
        values |= self.changes
        _, *names = inspect.signature(getattr(blas, self.function)).parameters
        return {name: values[name] for name in names}, arrays

    def run(self, handle, target):
        """Return the status, and the memory of c. The handle may be one of the C library's."""
        if hasattr(handle, "run"):
            return handle.run(self, target)
        arguments, arrays = self.arguments(target)
        try:
            getattr(blas, self.function)(handle, *arguments.values())
            status = 0
        except blas.BlasError as error:
            status = error.status
        return status, target.get(arrays[2][0])

    def operands(self):
        """op(a), op(b) and c as batches of NumPy's."""
        a, b, c = (matrices.flat[matrices.places] for matrices in self.matrices())
        apply = {"N": lambda x: x, "T": lambda x: x.mT, "C": lambda x: x.mT.conj()}
        ops = self.ops if a.dtype.kind == "c" else self.ops.replace("C", "T")
        return apply[ops[0]](a), apply[ops[1]](b), c

    def check(self, handle, target):
        """Run it, and compare the status and every element of c's memory with the oracle's."""
        status, memory = self.run(handle, target)
        assert status == self.status, blas.get_status_string(status)
        before = self.matrices()[2]
        places = before.places[:0] if status else before.places
        assert_same_bits(np.delete(memory, places.ravel()), np.delete(before.flat, places.ravel()))
        if not places.size:
            return memory
        a, b, c = self.operands()
        compute, scalars = self.types[3], {"alpha": self.alpha, "beta": self.beta, "c": c}
        if compute in PEDANTIC:
            assert_same_bits(memory[places], reference_product(a, b, c.dtype, **scalars))
        else:
            method = {"precision": "fast" if compute in FAST else "full"}
            assert_product(memory[places], a, b, matrix_units=target.on_gpu, **method, **scalars)
        return memory


def _variants():
    """Each function with each of its combinations of types."""
    yield from TYPED.items()
    for function, (*types, compute) in itertools.product(GENERAL, SIGNATURES):
        fast = [77] if compute == 68 and types[0] in ("float32", "complex64") else []
        for each in (compute, compute + 1, *fast):
            yield function, (*types, each)


def _valid():
    choose = random.Random(0).choice
    sizes = [(12, 8, 20), (1, 40, 36), (36, 1, 8), (4, 4, 4), (68, 72, 40), (20, 24, 260)]
    odd_sizes = [(1, 1, 1), (7, 5, 3), (33, 17, 65), (5, 70, 131)]
    all_ops = itertools.cycle(map("".join, itertools.product("NTC", repeat=2)))
    for function, types in _variants():
        scalars = [(1, 0), (1, 1), (2, -3), (-2, 0), (0, 2), (0, 0), (0, 1), (3, 2), (-1, 1)]
        if "complex" in types[0]:
            scalars += [(1j, 2), (0.5 - 2j, 1 + 1j), (2, -1j)]
        elif types[2] != "int32":
            scalars += [(0.375, -1.25)]
        # cuBLAS is particular about the alignment of int8, and of matrices in a table.
        fussy = types[0] == "int8" or function == TABLED
        for _ in range(9 if function in TYPED else 3):
            yield Call(
                function,
                types,
                next(all_ops),
                *choose(sizes if types[0] == "int8" else sizes + odd_sizes),
                *choose(scalars),
                batch_count=choose([1, 2, 5]),
                padding=choose([0, 0, 1, 6]),
                grain=16 if fussy else choose([1, 1, 8]),
                start=0 if fussy else choose([0, 1]),
                on_device=choose([(), (), ("alpha", "beta")]),
                raw=choose([False, True]),
            )


def _edges():
    for function in ("sgemm", *GENERAL):
        call = Call(function, grain=4)
        for name in ("m", "n", "k", "batch_count"):
            yield replace(call, **{name: 0})
        yield replace(call, k=0, beta=0)
        if function != "sgemm":
            yield from (replace(call, changes={"algo": algo}) for algo in (0, 23, 99, 115))
            yield replace(call, changes={"compute_type": CODES["float32"]})
            yield from (Call(function, (*call.types[:3], fast), grain=4) for fast in FAST[:2])


def _invalid():
    everywhere = [{"m": -1}, {"n": -1}, {"k": -1}, {"transa": 3}, {"transb": -1}]
    everywhere += [{"lda": 11}, {"ldb": 19}, {"ldc": 11}, {"lda": -12}]
    everywhere += [{"transa": 1, "lda": 19}, {"transb": 2, "ldb": 7}]
    # The checks come before the quick returns.
    everywhere += [{"m": 0, "ldc": 0}, {"k": 0, "ldb": 0}, {"n": 0, "lda": 11}]
    general = [{"algo": algo} for algo in (-2, 24, 98, 116)]
    general += [{"a_type": 99, "b_type": 99, "c_type": 99}, {"compute_type": 99, "lda": 1}]
    unsupported = [{"a_type": 2}, {"c_type": 1}, {"c_type": 2}, {"compute_type": 64}]
    unsupported += [{"compute_type": 70}, {"compute_type": 72}, {"a_type": 1, "m": -1}]
    unsupported += [{"a_type": 8, "b_type": 8}, {"a_type": 14, "b_type": 14, "c_type": 2}]
    for function in ("sgemm", "zgemm", *GENERAL):
        call = Call(function, TYPED.get(function, TYPED["sgemm"]), status=INVALID_VALUE)
        yield from (replace(call, changes=changes) for changes in everywhere)
        if function in GENERAL:
            yield from (replace(call, changes=changes) for changes in general)
            yield from (replace(call, changes=each, status=NOT_SUPPORTED) for each in unsupported)
            status = NOT_SUPPORTED if function == "gemm_ex" else INVALID_VALUE
            yield replace(call, changes={"compute_type": 99}, status=status)


CALLS = (*_valid(), *_edges(), *_invalid())


def calls_of(function):
    return [call for call in CALLS if call.function == function]


def check_all(calls, check):
    """Go on after a failure, and then report them all."""
    failures = []
    for call in calls:
        try:
            check(call)
        except AssertionError as error:
            failures.append(f"{call}\n{error}")
    assert not failures, f"{len(failures)} of {len(calls)} calls:\n" + "\n".join(failures[:12])
