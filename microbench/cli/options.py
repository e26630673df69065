"""Options and output that several commands share."""

from collections.abc import Iterable
from pathlib import Path

import click

from microbench.errors import UsageError

PATH = click.Path(path_type=Path)

device = click.option(
    "--device", default="0", metavar="N|UUID", help="The GPU, by CUDA's number or by UUID."
)
figures = click.option(
    "--figures", type=PATH, metavar="DIR", help="Also save each figure as SVG and PNG."
)
suites = click.option(
    "--suite", "suites", multiple=True, metavar="NAME", help="A suite; with none, all. Repeatable."
)
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="AXIS=V1,V2", help="Replace an axis's values."
)


def overrides(assignments: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for assignment in assignments:
        axis, equals, values = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment} needs the form AXIS=V1,V2, such as m=16,128.")
        found.setdefault(axis.strip().lower(), []).append(values)
    return found


def formats(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def echo(text: str, nl: bool = True) -> None:
    try:
        click.echo(text, nl=nl)
    except BrokenPipeError:
        from microbench.report.tables import abandon_stdout

        abandon_stdout()


def warn_left_out(unread: Iterable[tuple[str, str]]) -> None:
    from microbench.report.tables import printable

    for name, reason in unread:
        click.echo(printable(f"Left out {name}: {reason}"), err=True)


def write(text: str, output: Path | None) -> None:
    """To stdout, or to a file that is not part of a run's record."""
    if output is None or str(output) == "-":
        echo(text, nl=False)
        return
    from microbench.results import folder

    folder.require_outside_record(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, "utf-8")
    click.echo(f"Wrote {output}", err=True)
