"""Charts that set the cards of one node side by side, for the suites that ask for them."""

from collections.abc import Sequence

from microbench.core import registry
from microbench.health.node import MOST_GPUS
from microbench.report.privacy import Scrubber
from microbench.report.sections import Section, sections
from microbench.results import run_sets
from microbench.results.run_sets import Named


def draw(named: Sequence[Named], scrubber: Scrubber, with_files: bool) -> list[Section]:
    """None for a fleet that is larger than a node, whose lines could not be told apart."""
    if len(named) > MOST_GPUS:
        return []
    wanted = {name for name, suite in registry.suites().items() if suite.charts_a_node}
    sources, _ = run_sets.in_full(run_sets.each_once(named))
    having = [each for each in sources if any(curve.suite in wanted for curve in each.curves)]
    return sections(scrubber.sources(having), with_files, only=wanted) if having else []
