"""Where tilewise is ahead of PyTorch, by the figures of docs/performance.md."""

from typing import Any

import torch

_SINGLE = torch.float32, torch.complex64
_DOUBLE = torch.float64, torch.complex128
_HALF = torch.float16, torch.bfloat16


def is_ahead(a: Any, b: Any, uses_tf32: bool) -> bool:
    """Of `a @ b`, for operands that may not even fit together."""
    dtype, left, right = a.dtype, a.numel(), b.numel()
    if not (dtype.is_floating_point or dtype.is_complex):
        return True
    n = b.shape[-1] if b.ndim > 1 else 1
    work = left * n
    if not a.is_cuda:
        return dtype in _HALF or work <= 2**27
    if work <= 2**27 and left + right <= 2**22:
        return True
    if dtype in _SINGLE and not uses_tf32:
        return True
    return False
