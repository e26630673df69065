"""What the GPU has found wrong so far: see `Tally` in kernels/stress/check.cu."""

from typing import NamedTuple, Self

import numpy as np

from microbench.harness.bench import Bench
from microbench.harness.context import DeviceArray

WORD_BYTES = 8


class Tally(NamedTuple):
    """Counts and indices are of 64-bit words."""

    checked: int
    wrong: int
    bits: int
    inverted_lowest: int
    highest: int

    @classmethod
    def allocate(cls, bench: Bench) -> DeviceArray:
        return bench.gpu.zeros(len(cls._fields), np.uint64)

    @classmethod
    def read(cls, array: DeviceArray) -> Self:
        return cls(*array.get().tolist())

    @property
    def lowest(self) -> int:
        return ~self.inverted_lowest % 2**64

    def fault(self, what: str, lowest: str, highest: str) -> str:
        """In words, given those for the places of the lowest and the highest wrong word."""
        place = f"at {lowest}" if lowest == highest else f"from {lowest} to {highest}"
        count = f"{self.wrong:,} of {self.checked:,} {what} {'was' if self.wrong == 1 else 'were'}"
        return f"{count} wrong, {place}, in bits {self.bits:#018x}"
