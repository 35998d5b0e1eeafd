"""Every GPU kernel. No size or shape is compiled into any of them."""

from tilewise.gpu.kernel import Kernel
from tilewise.gpu.ladder import kernels as ladder
from tilewise.gpu.products import bare, code_kernels, groups, tensor_kernels
from tilewise.gpu.products import kernels as products
from tilewise.gpu.reductions import kernels as reductions

PRODUCT_KERNELS: tuple[Kernel, ...] = (
    *tensor_kernels.ALL,
    *products.ALL,
    *bare.TWINS.values(),
    *code_kernels.ALL,
    *groups.TWINS.values(),
    groups.FIND_BANDS,
)
KERNELS: tuple[Kernel, ...] = (*PRODUCT_KERNELS, *reductions.ALL, *ladder.ALL)
