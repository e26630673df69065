import shlex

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
    """Sum up a run or a device on one screen. The formats for programs have every finding."""
    from microbench.report import answers, findings, listing, summary
    from microbench.results.sources import resolve

    resolved = resolve(" ".join(source))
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
        summary.show(resolved, shlex.quote(" ".join(source)))
