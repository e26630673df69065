"""Options and output that several commands share."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from microbench.core.errors import UsageError, unknown

if TYPE_CHECKING:
    from microbench.report.privacy import Scrubber
    from microbench.results.run_sets import Named, Unread

MOST_LISTED = 8


class _HomePath(click.Path):
    """A shell leaves the ~ in `--output=~/x` as it is."""

    def convert(self, value: Any, *where: Any) -> Any:
        return super().convert(os.path.expanduser(value), *where)


PATH = _HomePath(path_type=Path)

device = click.option(
    "--device", default="0", metavar="N|UUID", help="The GPU, by CUDA's number or by UUID."
)
figures = click.option(
    "--figures", type=PATH, metavar="DIR", help="Also save each figure as SVG and PNG."
)
node_names = click.option(
    "--node-names", is_flag=True, help="Show the names of machines, which are otherwise hidden."
)
suites = click.option(
    "--suite", "suites", multiple=True, metavar="NAME", help="A suite; with none, all. Repeatable."
)
everything = click.option(
    "--all", "everything", is_flag=True, help="Print every figure, not only a summary."
)
shown_suites = click.option(
    "--suite", "suites", multiple=True, metavar="NAME", help="Print all of a suite. Repeatable."
)
probe_files = click.option(
    "--file",
    "files",
    type=PATH,
    multiple=True,
    metavar="FILE.py",
    help="Your own probes. Repeatable.",
)
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="AXIS=V1,V2", help="Replace an axis's values."
)

MODEL_HELP = "A config.json or its folder, a hub id, or a built-in name such as llama-3.1-70b."
model = click.option("--model", metavar="MODEL", help=f"Measure a model's operators. {MODEL_HELP}")
tp = click.option("--tp", type=int, metavar="N", help="With --model: one GPU's share of N.")
dtype = click.option(
    "--dtype",
    metavar="bf16|fp8|nvfp4|mxfp4",
    help="Of the model's weights.  [default: the model's own]",
)
kv_dtype = click.option(
    "--kv-dtype",
    metavar="bf16|fp8",
    help="Of its cache.  [default: bf16 with bf16 weights, else fp8]",
)


def overrides(assignments: tuple[str, ...]) -> dict[str, list[str]]:
    """Each axis with its values. Commas separate them, except within double quotes."""
    found: dict[str, list[str]] = {}
    for assignment in assignments:
        axis, equals, text = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment} needs the form AXIS=V1,V2, such as m=16,128.")
        rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
        values = [value.strip() for row in rows for value in row]
        found.setdefault(axis.strip().lower(), []).extend(filter(None, values))
    return found


def suite_names(asked: Iterable[str], present: Iterable[str] = ()) -> list[str]:
    """What `--suite` named, in any case and with commas. A source may have suites of its own."""
    from microbench.core import ratings, registry

    known = {name.lower(): name for name in (*registry.suites(), ratings.SUITE, *present)}
    names = [name.strip() for each in asked for name in each.split(",") if name.strip()]
    for name in names:
        if name.lower() not in known:
            raise unknown("suite", name, known.values())
    return list(dict.fromkeys(known[name.lower()] for name in names))


def formats(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def echo(text: str, nl: bool = True) -> None:
    click.echo(text, nl=nl)


def warn(text: str) -> None:
    from microbench.report.tables import printable

    click.echo(printable(text), err=True)


def warn_left_out(unread: Iterable[tuple[str, str]]) -> None:
    for name, reason in unread:
        said = f"It{reason.removeprefix(name)}" if reason.startswith(f"{name} ") else reason
        warn(f"Left out {name}: {said}")


def scrubber(named: Sequence["Named"], absent: Sequence["Unread"], node_names: bool) -> "Scrubber":
    from microbench.report.privacy import Scrubber

    return Scrubber(None) if node_names else Scrubber.of(named, absent)


def say_hidden_nodes(scrubber: "Scrubber") -> None:
    if renamed := [f"{node} is {stand_in}" for node, stand_in in scrubber.nodes.stand_ins.items()]:
        listed = ", ".join(renamed[:MOST_LISTED]) + (", and so on" if renamed[MOST_LISTED:] else "")
        warn(f"The names of machines are hidden: {listed}. --node-names shows them.")


def write(
    text: str,
    output: Path | None,
    sources: Iterable[str],
    beside: Mapping[Path, bytes] | None = None,
) -> None:
    """`text` to stdout or to a file, with the files `beside` it: all of them, or none."""
    from microbench.results import outputs

    to_stdout = output is None or str(output) == "-"
    main = {output: text.encode()} if output and not to_stdout else {}
    outputs.write({**main, **(beside or {})}, folders(sources))
    if to_stdout:
        echo(text, nl=False)
    else:
        click.echo(f"Wrote {output}", err=True)


def folders(sources: Iterable[str]) -> list[Path]:
    return [Path(os.path.expanduser(source)) for source in sources]
