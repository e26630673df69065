"""The instructions in which a warp's lanes hold different data, as the PTX ISA lays them out.

A register is an array of 32 words. Nothing is rounded to bf16, so that no small error can hide: a
packed pair stays two floats, and staging keeps a float for every two bytes.
"""

import ml_dtypes
import numpy as np

LANES = np.arange(32)
QUAD, MEMBER = np.divmod(LANES, 4)
PARTIALS = 1 << 40  # The address of `memory["partials"]`. A grouped build's `tiles` are at 0.


def floats(words):
    return np.full(32, words, np.uint32).view(np.float32)


def words(values):
    return values.astype(np.float32).view(np.uint32).astype(np.int64)


def fragment(strip):
    """The registers that hold 16 rows of sums, after mma.sync or `tcgen05.ld.16x256b`."""
    places = np.ndindex(strip.shape[1] // 8, 2, 2)
    return [words(strip[QUAD + 8 * h, 8 * j + 2 * MEMBER + c]) for j, h, c in places]


def store_matrices(staging, transposed, rows, *pairs):
    assert not (rows % 16).any()
    for i, pair in enumerate(pairs):
        for half, values in enumerate(pair):
            row, column = (QUAD, 2 * MEMBER + half)[:: -1 if transposed else 1]
            staging[rows[8 * i + row] // 2 + column] = values


def load_matrices(shared, rows):
    assert not (rows % 16).any()
    places = (rows[8 * i + QUAD] // 4 + MEMBER for i in range(4))
    return [shared.view(np.uint32)[each].astype(np.int64) for each in places]


def mma_bf16(*registers):
    """m16n8k16. Each register of A or B is an 8 × 8 matrix."""
    matrices = np.array(registers[:6], np.uint32).view(ml_dtypes.bfloat16).astype(np.float32)
    a0, a1, a2, a3, b0, b1 = matrices.reshape(6, 8, 8)
    product = np.vstack([a0 @ b0.T + a2 @ b1.T, a1 @ b0.T + a3 @ b1.T])
    added = zip(fragment(product), registers[6:], strict=True)
    return [words(floats(new) + floats(held)) for new, held in added]


def global_words(memory, address, count):
    """The array that an address of each lane lies in, and the places of `count` words there."""
    name, start = ("partials", PARTIALS) if np.min(address) >= PARTIALS else ("tiles", 0)
    assert not np.any(address % (4 * count)), "a misaligned address"
    return memory[name].reshape(-1), [(address - start) // 4 + i for i in range(count)]
