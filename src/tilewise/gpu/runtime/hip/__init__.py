"""The runtime for AMD GPUs, on ROCm 6 or later."""
