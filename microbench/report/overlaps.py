"""Keeps a curve in view where that of another source is drawn on top of it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D
from numpy.typing import NDArray

HIDDEN_WITHIN = 1.5  # In points, about a line's width.
HIDDEN_SHARE = 0.4  # Of a curve's points. Two rooflines often share only their upper half.
BORDER = 2.4  # In points.
MOST_BORDERS = 3  # More would be a band that says nothing.


def uncover(lines: Sequence[Line2D]) -> None:
    """Enlarges a curve once for each source that hides much of it, so that it shows as a border."""
    drawn = sorted(lines, key=Line2D.get_zorder)
    places = {line: np.asarray(line.get_transform().transform(line.get_xydata())) for line in drawn}
    for index, line in enumerate(drawn):
        colours = {
            upper.get_color()
            for upper in drawn[index + 1 :]
            if upper.get_color() != line.get_color()
            and _hides(places[upper], places[line], joined=upper.get_linestyle() != "None")
        }
        growth = BORDER * min(len(colours), MOST_BORDERS)
        line.set_markersize(line.get_markersize() + growth)
        if line.get_linestyle() == "-":  # Dashes would grow with the width.
            line.set_linewidth(line.get_linewidth() + growth)


def _hides(above: NDArray[np.float64], below: NDArray[np.float64], joined: bool) -> bool:
    if joined:
        across, up = above[np.argsort(above[:, 0])].T
        gaps = abs(np.interp(below[:, 0], across, up, left=np.inf, right=np.inf) - below[:, 1])
    else:
        gaps = np.array([np.linalg.norm(above - point, axis=1).min() for point in below])
    return bool(np.mean(gaps < HIDDEN_WITHIN) > HIDDEN_SHARE)
