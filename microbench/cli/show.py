import os
import shlex
from pathlib import Path

import click

from microbench.cli import options
from microbench.core.errors import UsageError


@click.command("show")
@click.argument("source", nargs=-1, required=True, metavar="SOURCE")
@options.everything
@options.shown_suites
@click.option("--format", type=options.formats("table", "json", "csv", "markdown"), default="table")
def command(
    source: tuple[str, ...], everything: bool, suites: tuple[str, ...], format: str
) -> None:
    """Sum up a run, a device or a folder of runs on one screen.

    The formats for programs have every finding of one run or device.
    """
    from microbench.report import answers, findings, listing, summary
    from microbench.results import folder
    from microbench.results.sources import resolve

    argument = " ".join(source)
    path, is_brief = Path(os.path.expanduser(argument)), not (everything or suites)
    if format == "table" and is_brief and not folder.is_run(path) and folder.runs_under(path):
        _show_runs(argument)
        return
    resolved = resolve(argument)
    present = [suite.name for suite in answers.suites_of(resolved)]
    names = options.suite_names(suites, present)
    if names and not set(names) & set(present):
        raise UsageError(
            f"{resolved.name} has nothing of {' or '.join(names)}. "
            f"Its suites: {', '.join(present) or 'none'}."
        )
    if format != "table":
        options.echo(findings.as_text(resolved, format, names), nl=False)
    elif everything or names:
        listing.show(resolved, names)
    else:
        summary.show(resolved, shlex.quote(argument))


def _show_runs(argument: str) -> None:
    from microbench.cli import parents
    from microbench.health import card, check, node
    from microbench.report import runs_summary
    from microbench.results import run_sets

    named, absent = parents.expand([argument])
    named, recorded = run_sets.each_once(named), parents.nodes([argument])
    cards, unread = card.read_all(named)
    results = check.of_cards(cards)
    missing = {path: parents.missing(path) for path in recorded}
    nodes = node.assess(named, recorded, cards, [*results, *unread], None, missing)
    first = next(each.argument for each in named if each.name == cards[0].name)
    commands = {
        "One run": f"microbench show {shlex.quote(first)}",
        "Health in full": f"microbench check {shlex.quote(argument)}",
        "A page": f"microbench report {shlex.quote(argument)} -o fleet.html",
    }
    runs_summary.show(cards, results, nodes, [*unread, *absent], commands)
