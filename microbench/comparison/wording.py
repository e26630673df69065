"""Phrases that the sentences of a comparison share."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from microbench.core import units

if TYPE_CHECKING:
    from microbench.comparison.overview.model import Lead


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    """With semicolons if the items hold commas of their own, outside brackets."""
    if len(items) > 1 and any(", " in re.sub(r"\(.*?\)", "", item) for item in items):
        return f"{'; '.join(items[:-1])}; {conjunction} {items[-1]}"
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if items[1:] else "".join(items)


def some(items: Sequence[str], most: int) -> str:
    """As `listed`, with a count in place of those past the most."""
    return listed(items if len(items) <= most else [*items[:most], f"{len(items) - most} more"])


def times(factor: float, approximate: bool = False) -> str:
    """No more digits than the figures behind it deserve."""
    if approximate:
        return f"~{units.number(factor, 2)}×"
    return f"{factor:.2f}×" if 0.1 <= factor < 10 else f"{units.number(factor, 3)}×"


def lead_factor(lead: "Lead") -> str:
    return f"{'≥' if lead.at_least else ''}{times(lead.factor, lead.approximate)}"


def percent_change(ratio: float) -> str:
    return f"{round(100 * (ratio - 1), 1) + 0.0:+.1f}%"
