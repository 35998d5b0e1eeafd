"""Plans for the GPU's named rungs. docs/kernels.md explains them."""
