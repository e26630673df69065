from functools import partial
from typing import Any, NamedTuple

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core import limits
from microbench.core.arch import Arch
from microbench.core.records import Axes
from microbench.core.units import GIB
from microbench.harness.bench import Bench
from microbench.harness.context import POISON
from microbench.harness.probe import Axis, Probe
from microbench.suites.bandwidth.metrics import dram
from microbench.suites.bandwidth.sequence import COUNT, FILL, LEAST_L2_MULTIPLE, Sequence, odd_word

SUMS = 1024
WANTED_BYTES = 4 * GIB
BUFFERS = {"read": (1, 0), "write": (0, 1), "copy": (1, 1), "triad": (2, 1)}  # Read, and written.


class Shape(NamedTuple):
    threads: int
    vectors: int  # Of 16 bytes, for each thread and buffer.
    tiles_per_block: int = 1

    @property
    def tile_words(self) -> int:
        return 2 * self.threads * self.vectors


# These race. Small tiles keep accesses in order, which DRAM likes; a faster memory needs more in
# flight.
READING = (Shape(512, 2), Shape(256, 8, 2), Shape(256, 4))
WRITING = (Shape(256, 1), Shape(512, 2), Shape(256, 4))


def shapes(op: str) -> dict[Shape, Kernel]:
    reads, writes = BUFFERS[op]
    return {
        shape: Kernel(
            "bandwidth/dram.cu",
            op,
            {"THREADS": shape.threads, "VECTORS": shape.vectors, "SUMS": SUMS},
            loop={r"LDG\.E\.128": reads * shape.vectors, r"STG\.E\.128": writes * shape.vectors},
        )
        for shape in (WRITING if writes else READING)
    }


def _operands(op: str, count: int, bench: Bench) -> tuple[Sequence, tuple[Any, ...]]:
    """The words that the kernel sums or must write, and its arguments after the tile count."""
    if op == "read":
        source = Sequence.filled(bench, count)
        return source, (bench.gpu.zeros(SUMS, np.uint64),)
    target = bench.gpu.empty(count, np.uint64)
    if op == "write":
        written = Sequence(target, odd_word(bench), odd_word(bench))
        return written, written.terms
    b = Sequence.filled(bench, count)
    if op == "copy":
        return Sequence(target, b.first, b.step), (b.words,)
    c, scale = Sequence.filled(bench, count), odd_word(bench)
    written = Sequence(target, b.first + scale * c.first, b.step + scale * c.step)
    return written, (b.words, c.words, np.uint64(scale))


class Dram(Probe):
    """DRAM bandwidth of a read, a write, a copy or STREAM's triad, with every SM on its own data.

    It counts the bytes read plus the bytes written, once a launch. The words form an arithmetic
    sequence, so their sum proves that each was read exactly once, and each one written is checked.
    """

    name = "bandwidth.dram"
    metrics = (dram("bandwidth", "Bandwidth"),)
    axes = (Axis("op", tuple(BUFFERS), choices=tuple(BUFFERS)),)

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        return [FILL, COUNT, *shapes(str(axes["op"])).values()]

    def measure(self, axes: Axes, bench: Bench) -> None:
        op = str(axes["op"])
        functions = {shape: bench.load(kernel) for shape, kernel in shapes(op).items()}
        buffers, whole = sum(BUFFERS[op]), max(shape.tile_words for shape in functions)
        available = bench.require_memory(LEAST_L2_MULTIPLE * bench.device.l2_bytes, WANTED_BYTES)
        count = available // (buffers * 8 * whole) * whole
        data, arguments = _operands(op, count, bench)

        def launch(shape: Shape, _: int) -> None:
            tiles = count // shape.tile_words
            blocks = tiles // shape.tiles_per_block
            functions[shape](blocks, shape.threads, data.words, tiles, *arguments)

        racing = list(functions)
        shape = racing[bench.timer.fastest([partial(launch, each) for each in racing]).winner]
        if op == "read":
            (sums,) = arguments
            bench.gpu.fill(sums, 0)
            launch(shape, 0)
            expected = data.sums(whole, 0, count // whole, count // whole)[0]
            bench.check_equal("the sum of all words read is exact", sums.get().sum(), expected)
        else:
            bench.gpu.fill(data.words, POISON)
            launch(shape, 0)
            data.check(bench)
        moved, timing = buffers * count * 8, bench.time(partial(launch, shape))
        bench.note(footprint=moved, **shape._asdict())
        bench.record_rate("bandwidth", timing, moved, "GB/s", limits.dram(bench.device))
