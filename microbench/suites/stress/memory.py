from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch
from microbench.core.outcomes import Failure
from microbench.core.records import Axes
from microbench.harness.bench import Bench
from microbench.harness.probe import Axis, Probe
from microbench.suites.stress import region
from microbench.suites.stress.ecc import ErrorCounts
from microbench.suites.stress.metrics import CORRECTED_ERRORS, OCCUPIED, TESTED
from microbench.suites.stress.region import Pattern


class Memory(Probe):
    """A pattern test of nearly all free memory.

    Each pattern is written to every word before any is read, and is followed by its inverse. In
    the first, a word holds its own index. In the rest it holds a random function of that.
    """

    name = "stress.memory"
    axes = (Axis("patterns", (32,), most=10_000),)
    metrics = (TESTED, OCCUPIED, CORRECTED_ERRORS)

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        return [region.WRITE, region.CHECK]

    def measure(self, axes: Axes, bench: Bench) -> None:
        count, errors = int(axes["patterns"]), ErrorCounts(bench)
        patterns = [Pattern(), *(Pattern.random(bench) for _ in range(count - 1))]
        free = min(1, bench.gpu.free_bytes() / bench.device.memory_bytes)
        with region.claimed(bench) as memory:
            for pattern in patterns:
                for each in (pattern, pattern.inverse):
                    memory.use(each)
                    memory.write()
                    memory.check()
                bench.gpu.wait()
                bench.timer.extend_watchdog(0)
            errors.close()
            tally = memory.tally()
            bench.note(words_read=tally.checked, wrong_words=tally.wrong)
            if faults := [*memory.faults(), *errors.faults()]:
                raise Failure(f"memory errors: {'; '.join(faults)}")
            bench.check_equal(
                "every word held each pattern and its inverse",
                tally.checked,
                2 * count * memory.words,
            )
            bench.record(TESTED.key, [memory.bytes], TESTED.unit)
        if not bench.device.integrated:  # Its host always holds some.
            bench.record(OCCUPIED.key, [round(100 * (1 - free), 1)], OCCUPIED.unit)
        errors.record()
