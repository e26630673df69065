from pathlib import Path

import click

from microbench.cli import options


@click.command("report")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("-o", "--output", type=options.PATH, required=True, metavar="FILE.html")
@options.figures
@click.option(
    "--fleet/--no-fleet",
    default=None,
    help="Distributions and outliers, or each source in full.  "
    "[default: --fleet for a folder of runs, or more than five runs]",
)
@options.node_names
def command(
    sources: tuple[str, ...],
    output: Path,
    figures: Path | None,
    fleet: bool | None,
    node_names: bool,
) -> None:
    """Write one offline HTML page. A fleet report is an operator's own, and names its nodes."""
    from microbench.cli import parents
    from microbench.comparison import with_distinct_names
    from microbench.report import page
    from microbench.report.fleet import node_charts
    from microbench.report.fleet import page as fleet_page
    from microbench.report.sections import sections
    from microbench.results import run_sets

    named, absent = parents.expand(sources)
    if fleet is None:
        fleet = run_sets.is_fleet(named) and not run_sets.is_comparison(named)
    scrubber = options.scrubber(named, absent, node_names or fleet)
    if fleet:
        cards, unread = scrubber.cards(named)
        left_out = scrubber.left_out(unread, absent)
        together = node_charts.draw(named, scrubber, bool(figures))
        html, pictures = fleet_page.render(cards, left_out, bool(figures), together=together)
    else:
        resolved, unread = run_sets.in_full(named)
        resolved = with_distinct_names(scrubber.sources(resolved))
        drawn = sections(resolved, with_files=bool(figures), in_parallel=True)
        html, pictures = page.render(resolved, drawn), page.pictures(drawn)
    options.warn_left_out(unread + absent)
    arguments = [*sources, *(each.argument for each in named)]
    options.write(html, output, arguments, page.figures_in(figures, pictures))
    options.say_hidden_nodes(scrubber)
