"""A comparison as one HTML page."""

import re
from dataclasses import dataclass, replace

from markupsafe import Markup, escape

from microbench.comparison.model import Comparison
from microbench.report import chart, page
from microbench.report.chart import Picture
from microbench.report.comparison import cells, data, lead, opening
from microbench.report.comparison.parts import COMMAND, details, notes
from microbench.report.sections import Section, sections
from microbench.report.tables import as_csv
from microbench.results.source import Source

_KINDS = {word: kind for kind, word in cells.PROVENANCE.items()}


@dataclass(frozen=True)
class Drawn:
    leads: list[Picture]
    sections: list[Section]

    @property
    def pictures(self) -> list[Picture]:
        return self.leads + page.pictures(self.sections)


def _as_paired(comparison: Comparison) -> list[Source]:
    """Each source with the figure that was paired first, so that charts and tables agree."""
    sources = []
    for index, source in enumerate(comparison.sources):
        chosen = {id(cell.finding) for row in comparison.rows if (cell := row.cells[index])}
        findings = sorted(source.findings, key=lambda finding: id(finding) not in chosen)
        sources.append(replace(source, findings=findings))
    return sources


def draw(comparison: Comparison, with_files: bool = False) -> Drawn:
    with chart.style():
        leads = [each.render(with_files) for each in lead.charts(comparison)]
    drawn = sections(_as_paired(comparison), with_files)
    drawn.sort(key=lambda section: not any(picture.compares for picture in section.pictures))
    return Drawn(leads, [section for section in drawn if section.pictures])


def render(comparison: Comparison, drawn: Drawn, site: page.Site | None = None) -> str:
    citations = cells.Citations()
    overview = opening.table(comparison, comparison.names, citations)
    tables = details(comparison, citations)
    citations.of(curve for picture in drawn.pictures for _, curve in picture.cited)

    def linked(match: re.Match[str]) -> str:
        numbers = [n for n in match[1].split(",") if 0 < int(n) <= len(citations.numbers)]
        links = ",".join(f'<a href="#source-{number}">{number}</a>' for number in numbers)
        return f"<sup>[{links}]</sup>" if links else match[0]

    def figure(line: str) -> Markup:
        """A cell's line, with its provenance as a tag and its citations linked."""
        text = re.sub(
            rf" ({'|'.join(_KINDS)})(?=\[|$)",
            lambda m: f' <span class="tag {_KINDS[m[1]]}">{m[1]}</span>',
            str(escape(line)),
        )
        return Markup(re.sub(r"\[(\d+(?:,\d+)*)\]$", linked, text))

    return page.fill(
        "comparison.html",
        site=site,
        comparison=comparison,
        overview=overview,
        notes=notes(comparison),
        tables=tables,
        drawn=drawn,
        citations=citations.numbers,
        figure=figure,
        is_command=COMMAND.fullmatch,
        csv=as_csv(data.COLUMNS, data.tidy(comparison)),
    )
