"""Whether a product of host arrays ends sooner on a GPU, with its copies, than on the CPU."""

from tilewise import cpu, gpu
from tilewise.frameworks.numpy.products import ProductCall
from tilewise.gpu.timings.rates import Unit

# The multiply-adds of one thread in a microsecond, by kind and size of type. They are those of a
# fast CPU, so that a doubtful product stays there.
_THREAD_RATES = {
    "b1": 400_000,
    "i1": 400_000,
    "i2": 80_000,
    "i4": 20_000,
    "i8": 10_000,
    "f2": 50_000,
    "f4": 50_000,
    "f8": 25_000,
    "c8": 12_500,
    "c16": 6_250,
}
_CALL_MICROSECONDS = 500
_COPY_RATE = 15_000  # Bytes in a microsecond, to or from pageable memory.


def gpu_pays(product: ProductCall, device: int) -> bool:
    dtype, batch, m, n, k, _ = product
    name, work = f"{dtype.kind.replace('u', 'i')}{dtype.itemsize}", batch * m * n * k
    on_cpu = work / (cpu.get_num_threads() * _THREAD_RATES[name])
    copies = _CALL_MICROSECONDS + batch * (m * k + k * n + m * n) * dtype.itemsize / _COPY_RATE
    if on_cpu < copies:  # So a program with no such product never starts CUDA.
        return False
    card = gpu.backend(device).card
    unit = Unit.FLOAT64 if name in ("f8", "c16") else Unit.FLOAT32
    real_work = 4 * work if dtype.kind == "c" else work
    return copies + real_work / (card.multiprocessors * card.rates.multiply_adds(unit)) < on_cpu
