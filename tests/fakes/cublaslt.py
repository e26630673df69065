"""cuBLASLt's matmul as its manual describes it, on host memory, and kernels to feed it."""

import ctypes
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from nvmath import CudaDataType
from nvmath.bindings import cublas, cublasLt

from microbench.core.dtypes import DTYPES
from microbench.suites.gemm.matrix import ELEMENTS
from tests.oracle import host

STORED = {
    "CUDA_R_64F": np.float64,
    "CUDA_R_32F": np.float32,
    "CUDA_R_16F": np.float16,
    "CUDA_R_16BF": ml_dtypes.bfloat16,
    "CUDA_R_8F_E4M3": ml_dtypes.float8_e4m3fn,
    "CUDA_R_8I": np.int8,
    "CUDA_R_32I": np.int32,
}
SCALES = {
    cublasLt.MatmulMatrixScale.VEC16_UE4M3: (16, ml_dtypes.float8_e4m3fn),
    cublasLt.MatmulMatrixScale.VEC32_UE8M0: (32, ml_dtypes.float8_e8m0fnu),
}
LATER_ALGORITHM_S = 0.2


def at(pointer, count, dtype):
    memory = (ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(pointer)
    return np.frombuffer(memory, dtype)


def column_major(pointer, layout):
    count = layout.ld * layout.columns
    if layout.type == "CUDA_R_4F_E2M1":
        packed = at(pointer, count // 2, np.uint8)
        flat = np.column_stack([packed & 15, packed >> 4]).view(ml_dtypes.float4_e2m1fn)
    else:
        flat = at(pointer, count, STORED[layout.type])
    return flat.reshape(layout.columns, layout.ld).T[: layout.rows]


class LtError(Exception):
    """The real one cannot be made without a driver."""

    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


class FakeLt:
    """Its second algorithm is the faster. `spoil` may alter the two operands before the product."""

    def __init__(self, gpu, monkeypatch, spoil=lambda first, second: None):
        self._gpu, self._spoil, self._objects = gpu, spoil, []
        self.offered = 2
        self.refusals = {}  # The status with which an algorithm refuses to launch, by its index.
        monkeypatch.setattr(cublasLt, "cuBLASLtError", LtError)
        for name in dir(self):
            if hasattr(cublasLt, name) and not name.startswith("_"):
                monkeypatch.setattr(cublasLt, name, getattr(self, name))
        for name in ("matmul_desc", "matrix_layout", "matmul_preference"):
            monkeypatch.setattr(cublasLt, f"{name}_destroy", lambda handle: None)

    def _new(self, **fields):
        self._objects.append(SimpleNamespace(**fields))
        return len(self._objects) - 1

    def create(self):
        return 1

    def matmul_desc_create(self, compute, scale):
        return self._new(alpha=STORED[CudaDataType(scale).name], set={})

    def matrix_layout_create(self, type, rows, columns, ld):
        return self._new(type=CudaDataType(type).name, rows=rows, columns=columns, ld=ld)

    def matmul_preference_create(self):
        return self._new(set={})

    def matmul_desc_set_attribute(self, handle, key, pointer, size):
        self._objects[handle].set[key.name] = int(at(pointer, 1, f"u{size}")[0])

    matmul_preference_set_attribute = matmul_desc_set_attribute

    def matmul_algo_config_get_attribute(self, algorithm, key, pointer, size, written):
        at(pointer, 1, f"u{size}")[0] = 1

    def matmul_algo_get_heuristic(self, handle, desc, a, b, c, d, preference, most, results, count):
        described = self._objects[desc].set
        assert "A_SCALE_MODE" not in described or described["A_SCALE_POINTER"]
        self._first_algorithm = results
        at(count, 1, np.int32)[0] = self.offered

    def _operand(self, described, which, pointer, layout):
        """As [K, outer], which is how the TN layout stores both."""
        values = column_major(pointer, self._objects[layout]).astype(np.float64)
        if f"{which}_SCALE_MODE" not in described:
            return values
        block, dtype = SCALES[described[f"{which}_SCALE_MODE"]]
        inner, outer = np.indices(values.shape)
        inner //= block
        tile = outer // 128 * -(-len(values) // (4 * block)) + inner // 4
        offset = tile * 512 + outer % 32 * 16 + outer % 128 // 32 * 4 + inner % 4
        scales = at(described[f"{which}_SCALE_POINTER"], offset.max() + 1, dtype)
        return values * scales[offset].astype(np.float64)

    def matmul(self, handle, desc, alpha, a, a_layout, b, b_layout, beta, c, _, d, d_layout, *rest):
        index = (rest[0] - self._first_algorithm) // cublasLt.matmul_heuristic_result_dtype.itemsize
        if index in self.refusals:
            raise LtError(self.refusals[index])
        desc = self._objects[desc]
        assert (desc.set["TRANSA"], desc.set["TRANSB"]) == (cublas.Operation.T, cublas.Operation.N)
        assert at(beta, 1, desc.alpha)[0] == 0
        first = self._operand(desc.set, "A", a, a_layout)
        second = self._operand(desc.set, "B", b, b_layout)
        self._spoil(first, second)
        column_major(d, self._objects[d_layout])[...] = at(alpha, 1, desc.alpha) * (
            first.T @ second
        )
        self._gpu.spend(0.3 if rest[0] == self._first_algorithm else LATER_ALGORITHM_S)


def gemm_kernels():
    """The quantisers are our real device code, compiled for the CPU."""
    ours, types = host.library("our_formats.cpp"), [DTYPES[name].stored for name in ELEMENTS]

    def fill_normal(matrix, element, count, seed, deviation):
        values = np.random.default_rng(seed).normal(0, deviation, count).clip(-127, 127)
        matrix.view(types[element])[...] = values

    def fill_periodic(matrix, element, rows, columns, pattern, period):
        matrix.view(types[element])[...] = np.resize(pattern, rows * columns).astype(np.float32)

    def count_matches(matrix, element, rows, columns, expected, down, across, matches):
        whole = expected[np.arange(rows)[:, None] % down, np.arange(columns) % across]
        matches[0] = np.sum(matrix.view(types[element]).astype(float) == whole.ravel())

    def dequantise_nvfp4(values, scales, columns, matrix):
        rows = 2 * values.size // int(columns)
        host.call(ours.dequantise_rows, values, scales, rows, int(columns), matrix)

    def compiled(name):
        return lambda *arguments: host.call(getattr(ours, name), *arguments)

    written = (fill_normal, fill_periodic, count_matches, dequantise_nvfp4)
    real = ("largest_magnitude", "quantise_nvfp4", "quantise_mxfp8", "quantise_mxfp4")
    return {each.__name__: each for each in written} | {name: compiled(name) for name in real}


def slow_the_winner_after_its_race(bench):
    """The second algorithm, which is the faster, takes twice as long once checks have begun."""
    gpu, spend = bench.gpu, bench.gpu.spend
    gpu.spend = lambda seconds: spend(
        2 * seconds if seconds == LATER_ALGORITHM_S and bench.result.checks else seconds
    )
