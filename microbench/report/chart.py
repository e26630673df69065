"""One figure, drawn the same way for a report and for a comparison.

What we measured is solid and filled. What others published or rated is dashed, hollow or hatched.
"""

import html
import re
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from microbench.comparison import kinds
from microbench.core.units import number, quantity, size
from microbench.report import colours, export, labels, overlaps
from microbench.report.captions import Bar, bar_text
from microbench.report.colours import GRID, INK, MUTED, PAPER
from microbench.report.findings import conditions_text, provenance_text
from microbench.report.tables import printable
from microbench.results.source import NO_AUTHOR, Cited, Curve, Finding, Source

Scale = Literal["linear", "log", "log2", "bytes"]
MARKERS = "osD^vP"
POINTS_PER_INCH = 72
NAME_WIDTH = 30
LEGEND_WIDTH = 68
# At this width a point is a pixel of a phone's screen. A wider figure is drawn for phones again.
NARROW_INCHES = 5.4
TWO_LINES_INCHES = 0.36
GROUP_GAP, GROUPED_BAR_INCHES = 0.7, 0.2  # The gap is in bars.
MOST_LAYOUT_PASSES = 4
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # Hinted text is laid out narrower than it is shown.
    "svg.fonttype": "none",
    "svg.hashsalt": "microbench",
    "figure.facecolor": PAPER,
    "axes.facecolor": PAPER,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": GRID,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), MUTED),
}


@contextmanager
def style() -> Iterator[None]:
    """Charts are drawn and rendered inside this, whatever the user's own matplotlib settings."""
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with matplotlib.rc_context(defaults | STYLE), warnings.catch_warnings():
        # A browser has fonts for the scripts that matplotlib's own lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def whose(sources: Sequence[Source], source: Source) -> str:
    """For a sentence: "B200's ", or nothing when there is one source."""
    return f"{source.name}'s " if len(sources) > 1 else ""


def limit_name(finding: Finding) -> str:
    """What kind of ceiling the finding has: the physical one, or a rating of some kind."""
    ours = finding.provenance == "measured"
    return finding.limit.basis if finding.limit and not ours else "physical limit"


@dataclass(frozen=True)
class Picture:
    slug: str
    title: str
    reading: str
    footnote: str
    svg: str
    narrow_svg: str  # For a phone, if the figure is too wide for one and can be narrower.
    files: dict[str, bytes]  # As SVG and PNG, by name, if they were asked for.
    wide: bool
    compares: bool  # Whether it shows more than one source.
    # Of the curves that others published, one for each address. With several sources, each has
    # its source's name.
    cited: list[tuple[str, Curve]]


class Chart:
    """Set `reading` to one sentence, from the data, that says what the figure shows."""

    def __init__(
        self,
        slug: str,
        title: str,
        sources: Sequence[Source],
        height: float = 3.7,
        wide: bool = False,
        width: float = NARROW_INCHES,
    ) -> None:
        self.slug, self.title, self.sources, self.wide = slug, title, sources, wide
        self.reading = self.footnote = ""
        self.can_narrow = True  # If not, a phone scrolls it.
        self.figure = Figure((9 if wide else width, height), POINTS_PER_INCH, layout="constrained")
        self.ax: Axes = self.figure.add_subplot()
        self._colours = colours.of_sources(sources)
        self.curve_keys: set[str] = set()  # Of the curves that are drawn.
        self._shown: set[int] = set()
        self._cited: dict[tuple[str, str], tuple[str, Curve]] = {}
        self._hovers: list[tuple[Axes, float, float, str]] = []
        self._labels: list[labels.Label] = []
        self._curve_lines: list[Line2D] = []
        self._bar_names: Sequence[str] = ()

    def axes(self, x: str, y: str, x_scale: Scale = "linear", y_scale: Scale = "linear") -> None:
        """The labels hold the units."""
        self.ax.set(xlabel=x, ylabel=y)
        for name, axis, scale in (("x", self.ax.xaxis, x_scale), ("y", self.ax.yaxis, y_scale)):
            if scale != "linear":
                self.ax.set(**{f"{name}scale": "log"})
                axis.set_major_locator(_LogTicks(10 if scale == "log" else 2))
                axis.set_minor_locator(ticker.NullLocator())
                axis.set_major_formatter(_byte_tick if scale == "bytes" else _number_tick)

    def colour(self, source: Source, series: int = 0) -> str:
        """The device's colour. With one source, colours are free to tell its series apart."""
        index = [each is source for each in self.sources].index(True)
        self._shown.add(index)
        own = self._colours[index]
        if len(self.sources) > 1:
            return own
        palette = [own, *(other for other in colours.SERIES if other != own)]
        return palette[series % len(palette)]

    def name(self, source: Source, figure: Cited, series: str = "") -> str:
        """For a legend: the source if there are several, the series, and the provenance."""
        who = ", ".join(filter(None, (source.name if len(self.sources) > 1 else "", series)))
        link = "from" if figure.provenance == "derived" else "by"
        is_cited = (figure.provenance == "published" or figure.url) and figure.source != NO_AUTHOR
        by = f" {link} {figure.source}" if is_cited else ""
        kind = provenance_text(figure).replace(figure.provenance, figure.provenance + by, 1)
        notes = ", ".join(filter(None, (kind, conditions_text(kinds.unusual(figure)))))
        return printable(f"{who or source.device} ({notes})")

    def curve(
        self, source: Source, curve: Curve, label: str = "", series: int = 0, joined: bool = True
    ) -> None:
        """`series` picks the marker, and with one source the colour too."""
        colour, ours = self.colour(source, series), curve.provenance == "measured"
        name = self.name(source, curve, label)
        self.curve_keys.add(curve.key)
        if curve.url or (curve.provenance == "published" and curve.source != NO_AUTHOR):
            owner = source.name if len(self.sources) > 1 else ""
            self._cited.setdefault((curve.source, curve.url), (owner, curve))
        (line,) = self.ax.plot(
            [point.x for point in curve.points],
            [point.y for point in curve.points],
            color=colour,
            linestyle="none" if not joined else "-" if ours else "--",
            marker=MARKERS[series % len(MARKERS)],
            markersize=2.5 if len(curve.points) > 30 and joined else 5,
            markerfacecolor=colour if ours else PAPER,
            label=name,
        )
        if curve.points:
            self._curve_lines.append(line)
        for point in curve.points:
            place = f"{quantity(point.y, curve.unit)} at {quantity(point.x, curve.x_unit)}"
            self.hover(point.x, point.y, f"{name}: {place}\n{conditions_text(point.conditions)}")

    def bars(
        self, rows: Sequence[Bar], series: Sequence[int] = (), with_power: bool = False
    ) -> None:
        """A horizontal bar for each finding, with a tick at its physical limit.

        With several sources, bars of one name stand together under it, in their sources' colours.
        """
        several = len(self.sources) > 1
        groups: dict[object, list[int]] = defaultdict(list)
        for index, (name, _, _) in enumerate(rows):
            groups[name if several else index].append(index)
        names, middles, top = [], [], 0.0
        for members in groups.values():
            for offset, index in enumerate(members):
                own_series = series[index] if series else 0
                self._finding_bar(top + offset, rows[index], own_series, with_power)
            name, _, first = rows[members[0]]
            names.append(name if several else ", ".join(filter(None, (name, first.measured_on))))
            middles.append(top + (len(members) - 1) / 2)
            top += len(members) + (GROUP_GAP if several else 0)
        self.name_bars(names, places=middles)
        if several:
            self.ax.set_ylim(top - GROUP_GAP - 0.4, -0.6)
            self.figure.set_figheight(max(1.6, 0.9 + GROUPED_BAR_INCHES * top))
            for source in (each for each in self.sources if any(each is s for _, s, _ in rows)):
                # A label that starts with an underscore would be left out of the legend.
                label = re.sub("^_", " _", printable(source.name))
                self.ax.fill([], [], color=self.colour(source), label=label)
        self.ax.set_xlim(0, self.ax.get_xlim()[1] * 1.35)
        if limits := sorted({limit_name(finding) for _, _, finding in rows if finding.limit}):
            self.ax.plot([], [], "|", color=INK, markersize=11, label=" or ".join(limits))

    def _finding_bar(self, place: float, row: Bar, series: int, with_power: bool) -> None:
        name, source, finding = row
        value = finding.value or 0
        self.bar(place, value, self.colour(source, series), finding.provenance == "measured")
        if finding.limit:
            self.ax.vlines(finding.limit.value, place - 0.42, place + 0.42, INK, linewidth=1.2)
        self.ax.annotate(
            bar_text(finding, source.device if len(self.sources) > 1 else "", with_power),
            *((max(value, finding.limit.value) if finding.limit else value, place), (4, 0)),
            textcoords="offset points",
            va="center",
            fontsize=9,
        )
        full = f"{self.name(source, finding, name)}: {finding.shown}"
        self.hover(value, place, f"{full}\n{conditions_text(finding.conditions)}")

    def bar(self, place: float, length: float, colour: str, ours: bool) -> None:
        look: Any = {"color": colour} if ours else {"fill": False, "hatch": "////"}
        self.ax.barh(place, length, 0.68, edgecolor=colour, **look)
        if not ours:
            self.ax.fill([], [], color=MUTED, label="not measured by microbench", **look)

    def name_bars(
        self, names: Sequence[str], width: int = NAME_WIDTH, places: Sequence[float] = ()
    ) -> None:
        self._bar_names = names
        self.ax.set_yticks(places or range(len(names)), [_wrapped(name, width) for name in names])
        self.ax.set_ylim(len(names) - 0.4, -0.6)
        self.ax.grid(False, axis="y")
        self.ax.tick_params(axis="y", length=0)

    def limit(self, value: float, label: str, colour: str = MUTED) -> None:
        """A ceiling across the figure."""
        self.ax.axhline(value, color=colour, linestyle=":", linewidth=1.2, label=printable(label))

    def mark(self, x: float, text: str) -> None:
        """A line down the figure, such as a capacity, named at its head."""
        self.ax.axvline(x, color=MUTED, linestyle=":", linewidth=1.2)
        self.ax.annotate(
            text,
            *((x, 1), (-2, -2)),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            rotation=90,
            ha="right",
            va="top",
            fontsize=labels.FONT_SIZE,
        )

    def label(self, x: float, y: float, text: str, colour: str = INK) -> None:
        """Text beside a point, such as a knee, where there is room. Earlier calls go first."""
        self._labels.append(labels.Label(x, y, printable(text), colour))

    def hover(self, x: float, y: float, text: str) -> None:
        lines = "\n".join(printable(line) for line in text.strip().splitlines())
        self._hovers.append((self.ax, x, y, lines))

    def render(self, with_files: bool) -> Picture:
        canvas, engine = FigureCanvasAgg(self.figure), self.figure.get_layout_engine()
        assert engine
        self.figure.set_layout_engine(None)  # Laid out once, for both formats.
        width, height = self.figure.get_size_inches()
        if len(self._shown) > 1:
            self.ax.get_xlim(), self.ax.get_ylim()  # Settles the view, which the transforms need.
            overlaps.uncover(self._curve_lines)
        placed = self._lay_out(engine)
        drawing, narrow = self._with_hovers(export.svg(canvas)), ""
        files = export.files(canvas, drawing, self.slug, self.title) if with_files else {}
        if width > NARROW_INCHES and self.can_narrow:
            for artist in (*placed, *self.figure.legends):
                artist.remove()
            self._narrow(height)
            self._lay_out(engine)
            narrow = self._with_hovers(export.svg(canvas))
        return Picture(
            *(self.slug, self.title, self.reading, self.footnote, drawing, narrow, files),
            wide=self.wide,
            compares=len(self._shown) > 1,
            cited=list(self._cited.values()),
        )

    def _lay_out(self, engine: LayoutEngine) -> list[Annotation]:
        """Returns the labels that it has placed."""
        self._add_legend()
        # Text past the end of a bar moves with the axes, so one pass may leave it off the figure.
        for _ in range(MOST_LAYOUT_PASSES):
            engine.execute(self.figure)
            edge = self.figure.bbox.x1 - 2
            if all(text.get_window_extent().x1 <= edge for text in self.ax.texts):
                break
        return labels.place(self.ax, self._labels)

    def _narrow(self, height: float) -> None:
        """Bars get height for their names, which may now take two lines."""
        if any(len(name) > NAME_WIDTH for name in self._bar_names):
            height = max(height, 0.9 + TWO_LINES_INCHES * len(self._bar_names))
            self.ax.set_yticklabels([_wrapped(name, NAME_WIDTH) for name in self._bar_names])
        if self.ax.get_xscale() == "linear":
            self.ax.locator_params("x", nbins=4)
        # A label that is centred under narrow axes would run off the figure.
        self.ax.set_xlabel(self.ax.get_xlabel(), loc="right" if self._bar_names else "center")
        self.figure.set_size_inches(NARROW_INCHES, height)

    def _add_legend(self) -> None:
        """Under the axes, where it hides no data. The figure grows to hold it."""
        handles, names = self.ax.get_legend_handles_labels()
        by_name = dict(zip(names, handles, strict=True))
        entries = [_wrapped(name, LEGEND_WIDTH) for name in by_name]
        if not entries or self.ax.get_legend() or self.figure.legends:
            return
        width, height = self.figure.get_size_inches()
        longest = max(map(len, entries)) * 0.066 + 0.6
        columns = max(1, min(len(entries), int(width / longest)))
        lines = sum(entry.count("\n") + 1 for entry in entries)
        self.figure.set_size_inches(width, height + 0.19 * -(-lines // columns))
        self.figure.legend(
            list(by_name.values()), entries, loc="outside lower center", ncols=columns
        )

    def _with_hovers(self, svg: str) -> str:
        spots = []
        for ax, x, y, text in self._hovers:
            across, up = ax.transData.transform((x, y))
            spots.append(
                f'<circle cx="{across:.1f}" cy="{self.figure.bbox.height - up:.1f}" r="6" '
                f'fill="transparent" class="spot"><title>{html.escape(text)}</title></circle>'
            )
        return svg.replace("</svg>", "\n".join([*spots, "</svg>"]))


def _wrapped(text: str, width: int) -> str:
    """Users' names can be any length, and the layout gives up when they leave no room."""
    return textwrap.fill(printable(text), width, max_lines=2, placeholder="…")


def _byte_tick(value: float, _: float) -> str:
    return size(value)


def _number_tick(value: float, _: float) -> str:
    return number(value)


class _LogTicks(ticker.LogLocator):
    """Powers of the base, and over a short range of tens also their 2s and 5s."""

    def __init__(self, base: int) -> None:
        super().__init__(base, numticks=7)
        self._tens = base == 10

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        if self._tens and 0 < vmin < vmax < 300 * vmin:
            return ticker.LogLocator(subs=(1, 2, 5)).tick_values(vmin, vmax)
        return super().tick_values(vmin, vmax)
