"""Keeps a curve in view where that of another source is drawn on top of it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D
from numpy.typing import NDArray

HIDDEN_WITHIN = 1.5  # In points, about a line's width.
BORDER = 2.4  # Added to a hidden line's width and its markers' size, in points.
MOST_BORDERS = 3  # More would be a band that says nothing.


def uncover(lines: Sequence[Line2D]) -> None:
    """Widens each line that mostly lies under its counterpart, so that it shows as a border."""
    drawn = sorted(lines, key=Line2D.get_zorder)
    places = [np.asarray(line.get_transform().transform(line.get_xydata())) for line in drawn]
    borders = [0] * len(drawn)
    for index in reversed(range(len(drawn))):
        line = drawn[index]
        for above in range(index + 1, len(drawn)):
            if _is_counterpart(drawn[above], line) and _hides(places[above], places[index]):
                borders[index] = max(borders[index], min(borders[above] + 1, MOST_BORDERS))
        line.set_linewidth(line.get_linewidth() + BORDER * borders[index])
        line.set_markersize(line.get_markersize() + BORDER * borders[index])


def _is_counterpart(one: Line2D, other: Line2D) -> bool:
    """A marker stands for a series, and a colour for a source."""
    return one.get_marker() == other.get_marker() and one.get_color() != other.get_color()


def _hides(upper: NDArray[np.float64], lower: NDArray[np.float64]) -> bool:
    across, up = upper[np.argsort(upper[:, 0])].T
    heights = np.interp(lower[:, 0], across, up, left=np.inf, right=np.inf)
    return bool(np.mean(abs(heights - lower[:, 1]) < HIDDEN_WITHIN) > 0.5)
