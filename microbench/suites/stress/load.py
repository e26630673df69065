"""The soak's work: products and sweeps of memory by turns, with every result checked on the GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

from microbench.compiler.kernel import Kernel
from microbench.core.outcomes import Skip
from microbench.harness.bench import Bench
from microbench.harness.stopwatch import Lap, Launch
from microbench.suites.gemm.backend import with_usable
from microbench.suites.gemm.cublaslt import Cublaslt
from microbench.suites.gemm.known_faults import known_fault
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.operands import Operands
from microbench.suites.stress import region
from microbench.suites.stress.region import Pattern, Region
from microbench.suites.stress.tally import WORD_BYTES, Tally

GEMM = Gemm("bf16", 8192, 8192, 8192)
OUTPUTS_PER_WORD = 4
CHECK_AND_SPOIL = Kernel(
    region.FILE, "check_and_spoil", loop={r"LDG\.E\.128": 8, r"STG\.E\.128": 4}
)


class Product:
    """One product, again and again. cuBLASLt gives the same bits each time on a healthy card."""

    def __init__(self, operands: Operands, multiply: Launch) -> None:
        self._bench = bench = operands.bench
        self._multiply, self._output = multiply, operands.d.values[0]
        self._check, self._tally = bench.load(CHECK_AND_SPOIL), Tally.allocate(bench)
        self.words = self._output.nbytes // WORD_BYTES

        operands.check_exact(multiply)
        operands.fill("normal")
        operands.poison_output()
        multiply(0)
        operands.check_sampled("for the reference", fast_accumulate=False)
        self._reference = bench.gpu.empty(self._output.nbytes)
        bench.gpu.copy(self._reference, self._output)
        operands.poison_output()

    def compute_and_check(self) -> None:
        self._multiply(0)
        blocks = region.BLOCKS_PER_SM * self._bench.device.sm_count
        arguments = (self._output, self.words // 2, self._reference, self._tally)
        self._check(blocks, region.THREADS, *arguments)

    def tally(self) -> Tally:
        return Tally.read(self._tally)

    def faults(self) -> Iterator[str]:
        if (tally := self.tally()).wrong:
            places = (divmod(OUTPUTS_PER_WORD * i, GEMM.n) for i in (tally.lowest, tally.highest))
            ends = (f"row {row}, column {column}" for row, column in places)
            yield tally.fault("words of the products", *ends)


class Load:
    """A lap is one graph, with a product and a sweep for each chunk of the memory."""

    def __init__(self, bench: Bench, product: Product, memory: Region) -> None:
        self.product, self.memory = product, memory
        self.rounds = len(memory.chunks)
        self._pattern = Pattern.random(bench)
        memory.use(self._pattern)
        memory.write()
        self._stopwatch = bench.timer.stopwatch(self._round, self.rounds)

    def _round(self, chunk: int) -> None:
        self.product.compute_and_check()
        self.memory.check_and_invert(chunk)

    def start(self) -> None:
        self.memory.use(self._pattern)
        self._stopwatch.start()
        self._pattern = self._pattern.inverse

    def wait(self) -> Lap:
        """The time of one round."""
        return self._stopwatch.wait()

    def wrong_words(self) -> int:
        return self.product.tally().wrong + self.memory.tally().wrong


@contextmanager
def prepared(bench: Bench) -> Iterator[Load]:
    if fault := known_fault(GEMM, bench.device, bench.gpu.software["cublaslt"]):
        raise Skip(fault)
    bench.gpu.release_memory()
    operands = Operands(bench, GEMM)
    with Cublaslt().candidates(operands, fast_accumulate=False) as candidates:
        # The first is taken, and none is timed, so that like cards do like work.
        def first_usable(usable: list[int]) -> Product:
            bench.note(algorithm=candidates[usable[0]].name)
            return Product(operands, candidates[usable[0]].launch)

        product = with_usable(candidates, first_usable)
        with region.claimed(bench) as memory:
            yield Load(bench, product, memory)
