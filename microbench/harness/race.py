"""The result of a race between ways to do the same work, and which of them gives the figure."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from microbench.harness.timing import Timing

# A steady candidate's timing is within about 1% of its time in the race.
RELAPSE = 1.02


class Race(NamedTuple):
    """Candidates go by their indices. With no rival, the winner is its own runner-up."""

    winner: int
    tried: int
    runner_up: int
    runner_up_s: float = math.inf  # Of one launch.
    relapsed: bool = False  # Whether the two have changed places since the race.

    def __str__(self) -> str:
        why = f", since number {self.runner_up + 1} won and then slowed" if self.relapsed else ""
        return f"number {self.winner + 1} of {self.tried} timed{why}"

    def renumbered(self, indices: Sequence[int]) -> Self:
        """For a race between only these of the candidates."""
        return self._replace(winner=indices[self.winner], runner_up=indices[self.runner_up])

    def timed(
        self, checked_timing: Callable[[int], "Timing"], checks: list[str]
    ) -> tuple[Self, "Timing"]:
        """Times the winner afresh. An erratic one can win on its good laps, so if it now falls
        behind the runner-up's pace in the race, the runner-up is timed too, and may replace it.

        The timing that is returned is the last one made, so the outputs are its own. So are the
        lines that this adds to the case's `checks`.
        """
        earlier = len(checks)

        def afresh(index: int) -> tuple["Timing", float]:
            del checks[earlier:]
            timing = checked_timing(index)
            return timing, statistics.median(timing.seconds)

        timing, seconds = afresh(self.winner)
        if seconds <= RELAPSE * self.runner_up_s:
            return self, timing
        rival, rival_s = afresh(self.runner_up)
        if rival_s >= seconds:
            timing, seconds = afresh(self.winner)
            if seconds <= RELAPSE * rival_s:
                return self, timing
            rival, _ = afresh(self.runner_up)
        return type(self)(self.runner_up, self.tried, self.winner, seconds, relapsed=True), rival
