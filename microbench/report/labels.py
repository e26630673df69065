"""Places text beside points so that it covers no other text, point or line."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from microbench.report.colours import MUTED

FONT_SIZE = 9
GAP = 5
# Steps across and up from the point, in order of preference.
DIRECTIONS = ((0, -1), (1, -1), (1, 0), (0, 1), (-1, 1), (-1, 0), (1, 1), (-1, -1), (0, -3), (0, 3))


class Label(NamedTuple):
    x: float
    y: float
    text: str
    colour: str


def _leader(x: float, y: float, box: Bbox) -> Bbox:
    """Around the line that would join a point to text above or below it."""
    edge = min(max(y, box.y0), box.y1)
    return Bbox.from_extents(x - 1, min(y, edge), x + 1, max(y, edge))


def place(ax: Axes, labels: list[Label]) -> list[Annotation]:
    """Call it once the layout is final. A label with no room is left to its point's hover text."""
    if not labels:
        return []
    ax.get_xlim(), ax.get_ylim()  # Settles the autoscaled view, which the transforms need.
    spots, lines = [], []
    for line in ax.lines:
        path = line.get_transform().transform_path(line.get_path())
        if line.get_linestyle() != "None":
            lines.append(path)
        if line.get_marker() not in ("None", ""):
            spots += [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in np.asarray(path.vertices)]
    taken, placed = list(spots), []
    for label in labels:
        x, y = ax.transData.transform((label.x, label.y))
        width, height = 0.64 * FONT_SIZE * len(label.text) + 2, FONT_SIZE
        boxes = [
            Bbox.from_bounds(
                x + across * (width / 2 + GAP) - width / 2,
                y + up * (height / 2 + GAP * (0.5 if across else 1)) - height / 2,
                width,
                height,
            )
            for across, up in DIRECTIONS
        ]
        free = [
            box
            for box in boxes
            if ax.bbox.contains(*box.min)
            and ax.bbox.contains(*box.max)
            and not box.count_overlaps(taken)
            and not _leader(x, y, box).count_overlaps(taken[len(spots) :])
        ]
        # Text just under another point would be read as that point's.
        beneath = [spot.translated(0, -GAP - 3) for spot in spots if not spot.contains(x, y)]
        clear = (
            box
            for box in free
            if not box.count_overlaps(beneath)
            and not any(path.intersects_bbox(box, filled=False) for path in lines)
        )
        # A line through its middle hides more of a text than one that cuts a corner.
        legible = (
            box
            for box in free
            if not any(path.intersects_bbox(box.expanded(0.5, 1), filled=False) for path in lines)
        )
        if box := next(chain(clear, legible, free), None):
            taken.append(box)
            far = min(abs(box.y0 - y), abs(box.y1 - y)) > 2 * GAP
            leader = {"arrowstyle": "-", "color": MUTED, "lw": 0.6, "shrinkA": 0, "shrinkB": 3}
            text = ax.annotate(
                label.text,
                (label.x, label.y),
                (box.x0 + width / 2 - x, box.y0 + height / 2 - y),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=FONT_SIZE,
                color=label.colour,
                arrowprops=leader if far else None,
            )
            placed.append(text)
    return placed
