"""What a metric declares about how `check` judges it: see docs/check.md."""

from collections.abc import Mapping
from math import prod
from typing import Literal

from msgspec import Struct

from microbench.core.arch import Feature

# The details in which a transfer to or from the host notes its PCIe link, as read under load.
LINK_GENERATION, LINK_WIDTH = "pcie_generation", "pcie_width"
# The detail in which the runner notes how many cards started a case together.
CARDS_AT_ONCE = "cards_at_once"


class Workload(Struct, frozen=True, omit_defaults=True):
    """The cases that are large and regular enough for a healthy card to come near its limit."""

    at_least: dict[str, int] = {}  # The least value of each of these conditions.
    least_product: int = 0  # Of the conditions in `at_least`.
    multiple_of: int = 1  # What each of the conditions in `at_least` must be divisible by.
    one_of: dict[str, tuple[str, ...]] = {}  # The values that each of these conditions may have.
    not_with: tuple[Feature, ...] = ()  # It does not apply to a card with any of these.
    reaches: float = 1.0  # How much of the declared share a healthy card reaches in these cases.

    def includes(self, conditions: Mapping[str, object]) -> bool:
        sizes = []
        for name, least in self.at_least.items():
            size = conditions.get(name)
            if not isinstance(size, int) or size < least or size % self.multiple_of:
                return False
            sizes.append(size)
        chosen = all(conditions.get(name) in values for name, values in self.one_of.items())
        return chosen and prod(sizes) >= self.least_product


class HeldTo(Struct, frozen=True):
    """Holds a rate to the best of other findings of the same run, of which it reaches `share`.

    Findings in another unit than the rate's are work per clock and SM. They are multiplied by the
    card's SMs and by the clock at which the rate was measured.
    """

    keys: tuple[str, ...]
    share: float


class Tolerated(Struct, frozen=True):
    """The amounts of something bad, in its own unit, over which a card warns and fails."""

    warn: float
    fail: float


class Health(Struct, frozen=True, omit_defaults=True):
    """With the defaults, a finding is only compared with the same finding of other cards.

    `warn` and `fail` are shortfalls from the expected value, as shares of it.
    """

    warn: float = 0.08
    fail: float = 0.12
    part: Literal["card", "link"] = "card"  # What the figure depends on, for naming causes.
    share_of_limit: float | None = None  # What a healthy card reaches of the finding's limit.
    # What sets that limit, where `check` knows more of it than the limit that the probe recorded.
    limited_by: Literal["memory", "tensor cores", "host link"] | None = None
    held_to: HeldTo | None = None
    worst_healthy: float | None = None  # No healthy card of any model is known to do worse.
    # `share_of_limit` and `held_to` apply by the first of these that includes the finding's case.
    workloads: tuple[Workload, ...] = (Workload(),)
    # For a value that a probe records: it draws so little power that the clock should stay up.
    light_load: bool = False
    # For a value that a probe records: a healthy card has little or none of it.
    tolerated: Tolerated | None = None
    # The condition of this finding that describes the chip's layout, which a fleet report counts.
    layout: str = ""
