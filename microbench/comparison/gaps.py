"""What each source lacks, and the command that would measure it."""

from collections import defaultdict

from microbench.comparison import kinds
from microbench.comparison.model import Gap, Hardware, Row
from microbench.core import registry


def find(rows: list[Row], hardware: list[Hardware], one_device: bool) -> list[Gap]:
    gaps = []
    for index, device in enumerate(hardware):
        lacking, held = defaultdict(list), set()
        for row in rows:
            cell = row.cells[index]
            if not _measurable(row, device):
                continue
            if cell and not cell.finding.measured_on:
                held.add(row.suite)
            else:
                lacking[row.suite].append(row.key)
        # Between runs of one card, a suite that neither ran was left out on purpose.
        untouched = set() if one_device else _with_probes() - held
        gaps += [
            Gap(source=index, suite=suite, keys=lacking[suite], command=command([suite]))
            for suite in sorted(untouched | set(lacking), key=registry.suite_rank)
        ]
    return gaps


def command(suites: list[str]) -> str:
    """A suite that is not installed came from a user's file, which a run does not name."""
    options = (f"--suite {each}" if each in registry.suites() else "--file FILE" for each in suites)
    several = any(registry.described(each).spans_cards for each in suites)
    return " ".join(
        ["microbench run", *dict.fromkeys(options), *(["--device all"] if several else [])]
    )


def _with_probes() -> set[str]:
    return {name for name, suite in registry.built_in().items() if not suite.spans_cards}


def _measurable(row: Row, device: Hardware) -> bool:
    """Whether a run could fill it: no run gives a rating, or tcgen05 on a card that has none."""
    quantity = registry.finding(row.key)
    if quantity and quantity.needs and device.arch and not device.arch.has(quantity.needs):
        return False
    ours = any(cell and kinds.is_ours(cell.finding) for cell in row.cells)
    return ours or bool(quantity and quantity.runnable)
