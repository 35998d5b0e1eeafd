"""Every GPU kernel. No size or shape is compiled into any of them."""

from tilewise.gpu.kernel import Kernel
from tilewise.gpu.ladder import kernels as ladder
from tilewise.gpu.products import (
    bare,
    code_kernels,
    contractions,
    doubles,
    exact,
    groups,
    modular,
    residue_product,
    tensor_kernels,
    wide_integers,
)
from tilewise.gpu.products import kernels as products
from tilewise.gpu.reductions import kernels as reductions

PRODUCT_KERNELS: tuple[Kernel, ...] = (
    *tensor_kernels.ALL,
    *products.ALL,
    *bare.TWINS.values(),
    *code_kernels.PRODUCTS,
)
"""Those that `tilewise tune` may meet."""

KERNELS: tuple[Kernel, ...] = (
    *PRODUCT_KERNELS,
    *(kernel for ring in tensor_kernels.PIECES_ALONE for kernel in ring.kernels),
    products.COPY_ANY_FLOAT32,
    *products.FLOAT_FLOAT_THIN.values(),
    *bare.LAYER_TWINS.values(),
    groups.FIND_BANDS,
    *code_kernels.CONVERSIONS.values(),
    *modular.KERNELS,
    *residue_product.KERNELS.values(),
    *doubles.KERNELS,
    wide_integers.CHOOSE,
    *exact.KERNELS,
    *contractions.KERNELS,
    *reductions.ALL,
    *ladder.ALL,
)
