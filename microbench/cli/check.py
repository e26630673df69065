import click

from microbench.cli import options


@click.command("check")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--format", type=options.formats("table", "json"), default="table")
def command(sources: tuple[str, ...], format: str) -> None:
    """Say whether each run's GPU is healthy. Exits 1 on a fail."""
    from microbench.analysis import health, many
    from microbench.analysis.compare import with_distinct_names
    from microbench.report.health import show
    from microbench.report.tables import as_json

    resolved, unread = many.in_full(many.expand(sources))
    options.warn_left_out(unread)
    cards = health.check(with_distinct_names(resolved))
    if format == "json":
        options.echo(as_json(cards), nl=False)
    else:
        show(cards)
    if any(card.outcome == "fail" for card in cards):
        raise click.exceptions.Exit(1)
