from pathlib import Path

import click

from microbench.cli import options


@click.command("report")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("-o", "--output", type=options.PATH, required=True, metavar="FILE.html")
@options.figures
def command(sources: tuple[str, ...], output: Path, figures: Path | None) -> None:
    """Write one offline HTML page."""
    from microbench.analysis import many
    from microbench.analysis.compare import with_distinct_names
    from microbench.report import page
    from microbench.report.sections import sections

    resolved, unread = many.in_full(many.expand(sources))
    options.warn_left_out(unread)
    resolved = with_distinct_names(resolved)
    drawn = sections(resolved, with_files=bool(figures))
    options.write(page.render(resolved, drawn), output)
    if figures:
        page.write_figures(page.pictures(drawn), figures)
