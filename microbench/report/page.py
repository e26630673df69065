"""The report: one HTML file that asks nothing of the network."""

import base64
import hashlib
import io
import re
import shlex
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from microbench import __version__
from microbench.core import units
from microbench.core.files import write_whole
from microbench.core.records import CaseResult
from microbench.report import answers, calls, captions, findings, layers
from microbench.report.chart import Picture
from microbench.report.inline import inline
from microbench.report.privacy import Scrubber
from microbench.report.sections import Section, sections
from microbench.report.tables import as_csv
from microbench.results import analysis, folder, measurements, outputs
from microbench.results.folder import Run
from microbench.results.run_sets import Named
from microbench.results.source import Finding, Source

LARGEST_CSV = 700_000  # Bytes. A quick run's is smaller.


class Site(NamedTuple):
    """Where a page that is part of a site finds its neighbours."""

    home: str
    figures: str


def _anchor(source: Source, case_id: str) -> str:
    return "case-" + hashlib.sha256(f"{source.name}/{case_id}".encode()).hexdigest()[:10]


def _other_unit(source: Source, finding: Finding) -> Finding | None:
    rows = (row.both for row in findings.in_rows(source.findings) if finding in row.both)
    return next((each for each in next(rows) if each != finding), None)


def _with_code(text: str) -> Markup:
    """Messages are written for the terminal, with their commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _data_url(text: str) -> str:
    return "data:text/csv;charset=utf-8;base64," + base64.b64encode(text.encode()).decode()


def _measurements(run: Run) -> tuple[str, str]:
    """A download's name and address. Unzipped, a full run's would be two fifths of its page."""
    text = as_csv(*measurements.table(run))
    if len(text) <= LARGEST_CSV:
        return "results.csv", _data_url(text)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        # With no date, the same run always gives the same page.
        archive.writestr(zipfile.ZipInfo("results.csv"), text, zipfile.ZIP_DEFLATED)
    encoded = base64.b64encode(file.getvalue()).decode()
    return "results.zip", f"data:application/zip;base64,{encoded}"


def _without_numbers(run: Run) -> list[tuple[tuple[str, str], list[CaseResult]]]:
    """Failed, then skipped cases, grouped by their reason."""
    groups = defaultdict(list)
    for case in run.cases:
        if case.status != "ok":
            groups[case.status, case.reason].append(case)
    return sorted(groups.items(), key=lambda group: group[0])


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("microbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=units.number,
        size=units.size,
        share=findings.share_text,
        conditions=findings.conditions_text,
        stated_conditions=findings.stated_conditions,
        unusual=captions.unusual,
        call_tables=calls.tables,
        in_rows=findings.in_rows,
        other_unit=_other_unit,
        key_figures=answers.key_figures,
        health=answers.health,
        health_text=answers.health_text,
        health_table=answers.health_table,
        shell=shlex.quote,
        inline=inline,
        data_url=_data_url,
        with_code=_with_code,
        without_numbers=_without_numbers,
    )
    environment.tests.update(has_many_layers=layers.has_many)
    environment.globals.update(
        quantity=units.quantity,
        anchor=_anchor,
        layer_tables=layers.shown,
        brief_layer_tables=layers.in_brief,
        version=__version__,
        findings_csv=lambda source: findings.as_text(source, "csv"),
        measurements_download=_measurements,
    )
    return environment


def fill(template: str, **context: object) -> str:
    return _templates().get_template(template).render(context)


def render(sources: Sequence[Source], drawn: list[Section], site: Site | None = None) -> str:
    return fill("report.html", sources=sources, sections=drawn, site=site)


def pictures(drawn: list[Section]) -> list[Picture]:
    return [picture for section in drawn for picture in section.pictures]


def figure_files(drawn: list[Picture]) -> Iterator[tuple[str, bytes]]:
    for picture in drawn:
        yield from picture.files.items()


def figures_in(into: Path | None, drawn: list[Picture]) -> dict[Path, bytes]:
    return {into / name: data for name, data in figure_files(drawn)} if into else {}


def write_beside_record(source: Source, in_parallel: bool = False) -> None:
    """`results.csv`, `figures/` and `report.html`, in the run's own folder."""
    assert source.run
    path = source.run.path
    if stored := analysis.to_store(source.run):
        write_whole(path / folder.FINDINGS, stored)
    outputs.write({path / "results.csv": as_csv(*measurements.table(source.run)).encode()}, [path])
    shared = Scrubber.of([Named(str(path), source.run.name)]).sources([source])
    drawn = sections(shared, with_files=True, in_parallel=in_parallel)
    report = {path / "report.html": render(shared, drawn).encode()}
    outputs.write(report | figures_in(path / "figures", pictures(drawn)), [path])
