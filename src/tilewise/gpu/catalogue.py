"""Every GPU kernel. No size or shape is compiled into any of them."""

from tilewise.gpu.kernel import Kernel
from tilewise.gpu.ladder import kernels as ladder
from tilewise.gpu.products import kernels as products
from tilewise.gpu.reductions import kernels as reductions

KERNELS: tuple[Kernel, ...] = (*products.ALL, *reductions.ALL, *ladder.ALL)
