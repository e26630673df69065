"""The card's own counts of memory errors, before and after a test. ECC hides most from a check."""

from collections.abc import Iterator

from microbench.harness.bench import Bench
from microbench.suites.stress.metrics import CORRECTED_ERRORS

FATAL = {"uncorrected": "uncorrected ECC errors", "remapped_rows": "remapped memory rows"}


class ErrorCounts:
    """Make it before the test, and call `close` after."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._before = bench.gpu.telemetry.memory_errors()._asdict()
        self._added: dict[str, int] = {}

    def close(self) -> None:
        for kind, after in self._bench.gpu.telemetry.memory_errors()._asdict().items():
            if (before := self._before[kind]) is not None and after is not None:
                self._bench.note(**{f"ecc_{kind}_before": before, f"ecc_{kind}_after": after})
                self._added[kind] = max(0, after - before)

    def faults(self) -> Iterator[str]:
        for kind, name in FATAL.items():
            if added := self._added.get(kind):
                yield f"the count of {name} rose by {added:,}"

    def record(self) -> None:
        if "corrected" in self._added:
            self._bench.record(CORRECTED_ERRORS.key, [self._added["corrected"]], "count")
