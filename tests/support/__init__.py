"""What the tests share. Each module says what it holds, and these are the ones to know first.

data        the types, and seeded random arrays of them
layouts     the same values with other strides, amid poison
targets     framework × device × family of kernels, and guarded outputs
pairwise    a few cases that hold every pair of options
oracle      checks each element of a product against the documented bound
reference   the bits of precision="reproducible"
gpu_methods steers the GPU planner
stand_in    runs code on a stand-in for the CUDA driver
process     runs code in a fresh interpreter

No oracle computes with tilewise's own code.
"""
