from pathlib import Path

import click

from microbench.cli import options
from microbench.core.errors import UsageError

REGRESSED = 1
FILE_LINES = 3  # Kept for saying what was written, and which names were hidden.


@click.command("compare")
@click.argument("sources", nargs=-1, required=True, metavar="A vs B [vs C]...")
@click.option("--format", type=options.formats("table", "json", "csv", "markdown"), default="table")
@options.everything
@options.shown_suites
@click.option("--html", type=options.PATH, metavar="FILE", help="Also write one offline page.")
@options.figures
@options.node_names
@click.option(
    "--fail-on-regression",
    "percent",
    type=float,
    metavar="PERCENT",
    help="Exit 1 if a later run is this much slower than the first, or lost a finding.",
)
def command(
    sources: tuple[str, ...],
    format: str,
    everything: bool,
    suites: tuple[str, ...],
    html: Path | None,
    figures: Path | None,
    node_names: bool,
    percent: float | None,
) -> None:
    """Set runs and devices side by side, on one screen.

    For example: microbench compare B200 vs RTX Pro 6000
    """
    from microbench.comparison import compare, gate, of_suites
    from microbench.report.comparison import brief, data, text
    from microbench.report.tables import as_csv, as_json, printable, stdout
    from microbench.results.sources import resolve_all

    resolved = resolve_all(sources)
    comparison = compare(resolved)
    figures_of = ((*source.findings, *source.curves) for source in comparison.sources)
    present = dict.fromkeys(figure.suite for own in figures_of for figure in own)
    chosen = options.suite_names(suites, present)
    if chosen and present.keys().isdisjoint(chosen):
        raise UsageError(
            f"These sources have nothing of {' or '.join(chosen)}. "
            f"Their suites: {', '.join(present) or 'none'}."
        )
    tested = None if percent is None else gate.check(comparison, percent)
    messages = brief.every_message(tested) if tested else []
    shown = of_suites(comparison, chosen) if chosen else comparison
    if format == "table" and not (everything or chosen):
        messages = brief.show(comparison, tested, stdout(), FILE_LINES if html or figures else 0)
    elif format == "table":
        text.show(shown, stdout())
    elif format == "markdown":
        options.echo(text.markdown(shown), nl=False)
    elif format == "csv":
        options.echo(as_csv(data.COLUMNS, data.tidy(shown)), nl=False)
    else:
        options.echo(as_json(data.document(shown)), nl=False)
    if html or figures:
        from microbench.report.comparison import page
        from microbench.report.page import figures_in
        from microbench.results.run_sets import expand

        scrubber = options.scrubber(expand(sources), (), node_names)
        shared = compare(scrubber.sources(resolved))
        drawn = page.draw(shared, with_files=bool(figures))
        document = page.render(shared, drawn) if html else ""
        options.write(document, html, sources, figures_in(figures, drawn.pictures))
        options.say_hidden_nodes(scrubber)
    for message in messages:
        click.echo(printable(message), err=True)
    if tested and tested.found:
        raise click.exceptions.Exit(REGRESSED)
