"""NVFP4 weights with bf16 activations: the host's side of kernels/gemm/weights_only."""
