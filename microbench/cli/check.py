import click

from microbench.cli import options
from microbench.core.errors import UsageError


@click.command("check")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option(
    "--expect",
    type=click.IntRange(min=1),
    metavar="N",
    help="Fail a node that has runs of fewer than N different cards.",
)
@click.option("--format", type=options.formats("table", "json"), default="table")
@click.option("--all", "everything", is_flag=True, help="List every finding of every run.")
def command(sources: tuple[str, ...], expect: int | None, format: str, everything: bool) -> None:
    """Say whether each run's GPU, and each node, is healthy. Exits 1 on a fail.

    A folder of runs stands for all of them. With no fail, it exits 2 if a run is unfinished or
    could not be checked.
    """
    from microbench.cli import parents
    from microbench.health import card, node
    from microbench.health import check as health
    from microbench.health.verdict import Assessment
    from microbench.report.health import node_line, show
    from microbench.report.tables import as_json
    from microbench.results import run_sets

    recorded = parents.nodes(sources)
    missing = {path: found for path in recorded if (found := parents.missing(path))}
    named, absent = parents.expand(sources, may_be_empty=bool((expect and recorded) or missing))
    named = run_sets.each_once(named)
    cards, unread = card.read_all(named) if named else ([], [])
    if expect and (others := [each.argument for each in named if not each.name]):
        raise UsageError(f"--expect counts the runs in a node's folder, and {others[0]} is none.")
    results = [*health.of_cards(cards), *unread]
    nodes = node.assess(named, recorded, cards, results, expect, missing)
    failing = [each for each in nodes if each.verdict.outcome == "fail"]
    if failing and not any(isinstance(each, Assessment) for each in results):
        healths: list[Assessment] = []
        unread = [each for each in (*results, *absent) if isinstance(each, run_sets.Unread)]
    else:
        healths, unread = run_sets.sorted_out([*results, *absent])
    if format == "json":
        options.echo(as_json(node.with_nodes(healths, nodes)), nl=False)
        for each in failing:
            options.warn(node_line(each))
    else:
        show(healths, nodes, everything)
    options.warn_left_out(unread)
    if unfinished := [each.name for each in healths if each.unfinished]:
        more = f", and {len(unfinished) - 1} more" if unfinished[1:] else ""
        options.warn(f"Unfinished: {unfinished[0]}{more}. Go on with `microbench run --resume`.")
    if failing or any(each.outcome == "fail" for each in healths):
        raise click.exceptions.Exit(1)
    is_incomplete = any(each.verdict.outcome == "incomplete" for each in nodes)
    if unread or is_incomplete or any(each.acceptance == "incomplete" for each in healths):
        raise click.exceptions.Exit(UsageError.exit_code)
