"""The runtime for NVIDIA GPUs, on cuda-bindings."""
