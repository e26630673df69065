"""The tile configurations of our CuTe DSL kernels, a module for each kernel.

A module's `tilings(gemm, ...)` gives the few that are built for a case. Once the GPU is known,
`cost` ranks the ways to run them, and the case races the likeliest.
"""
