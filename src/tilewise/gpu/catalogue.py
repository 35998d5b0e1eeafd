"""Every GPU kernel. No size or shape is compiled into any of them."""

from tilewise.gpu.kernel import Kernel
from tilewise.gpu.products import kernels as products

KERNELS: tuple[Kernel, ...] = (*products.ALL,)
