"""The result of one test, of all the tests of one run, and of a node: the JSON of `check`."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from microbench.core.declarations import Better

Outcome = Literal["pass", "warn", "fail"]
NodeOutcome = Outcome | Literal["incomplete"]
OUTCOMES: tuple[Outcome, ...] = ("pass", "warn", "fail")


class Verdict(Struct, gc=False):
    key: str
    outcome: Outcome
    value: float | None = None
    expected: float | None = None
    unit: str = ""
    against: str = ""  # Where `expected` comes from. If there is none, what was found.
    shortfall: float | None = None
    kind: Literal["finding", "card", "case", "run", "link"] = "finding"


class Pair(Struct, gc=False):
    """A copy from one rank to another."""

    sender: int
    receiver: int
    rate: float  # GB/s
    route: str
    peer_access: bool
    outcome: Outcome | Literal["unchecked"] = "unchecked"


class LinkCheck(Struct):
    """The tests of what a node's cards did together.

    Until `links.named` names the ranks, notes and the keys of verdicts have them as `{0}`.
    """

    cards: list[str] = []  # The `card_id` of each rank.
    names: list[str] = []  # The run of each.
    pairs: list[Pair] = []
    verdicts: list[Verdict] = []
    notes: list[str] = []
    not_checked: list[str] = []
    skipped: list[str] = []  # As in Assessment.

    @property
    def outcome(self) -> Outcome:
        return worst(self.verdicts).outcome if self.verdicts else "pass"

    @property
    def troubles(self) -> list[Verdict]:
        """What NVML or a failed case says comes before the slow transfers that follow from it."""
        return sorted(
            _worst_first(self.verdicts), key=lambda v: (v.outcome != "fail", bool(v.unit))
        )

    @property
    def tests_speed(self) -> bool:
        return any(each.unit for each in self.verdicts)


class NodeVerdict(Struct):
    name: str
    outcome: NodeOutcome
    cards: int  # The different, whole cards that left a run.
    expected: int | None
    not_checked: list[str]
    missing: list[str] = []  # A sentence for each card that NVML lists and CUDA does not offer.
    links: LinkCheck | None = None
    warnings: list[str] = []  # Of the node as a whole, in a run that was to accept it.


class Assessment(Struct):
    name: str
    device: str
    outcome: Outcome
    causes: list[str]  # All that was unusual.
    verdicts: list[Verdict]
    likely_causes: list[str] = []  # What could explain a verdict that is not a pass.
    card_id: str = ""
    not_checked: list[str] = []
    unfinished: int = 0  # The cases that have yet to run.
    # The probes that a run which was to accept the card depends on, and had to skip.
    skipped: list[str] = []
    node: NodeVerdict | None = None

    @property
    def acceptance(self) -> NodeOutcome:
        is_lacking = self.outcome != "fail" and (self.unfinished or self.skipped)
        return "incomplete" if is_lacking else self.outcome

    @property
    def troubles(self) -> list[Verdict]:
        return _worst_first(self.verdicts)


def _worst_first(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Those that are no pass."""
    return sorted(
        (verdict for verdict in verdicts if verdict.outcome != "pass"),
        key=lambda verdict: (verdict.outcome != "fail", -(verdict.shortfall or 1)),
    )


def shortfall(value: float, expected: float, better: Better | None = "higher") -> float:
    """The share of the expected speed that is lacking."""
    return 1 - (expected / value if better == "lower" else value / expected)


def graded(short: float, warn: float, fail: float) -> Outcome:
    return "fail" if short > fail else "warn" if short > warn else "pass"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Of those that are equally bad, the first."""
    return max(verdicts, key=lambda verdict: OUTCOMES.index(verdict.outcome))
