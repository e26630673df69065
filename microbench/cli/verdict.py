"""The health check with which `run` ends, for a config that asks for a verdict."""

from pathlib import Path

import click

from microbench.cli import check, options
from microbench.core.errors import UsageError
from microbench.health import check as health
from microbench.report.health import STYLES, card_line, show
from microbench.report.tables import printable, stdout
from microbench.results.source import Source


def accepts_nodes(path: Path, expect: int | None) -> bool:
    """Prints what `check` does. A node that cannot be checked in full is not accepted."""
    try:
        click.get_current_context().invoke(check.command, sources=(str(path),), expect=expect)
    except click.exceptions.Exit:
        return False
    except UsageError as nothing_to_check:
        options.warn(str(nothing_to_check))
        return _incomplete(path.name)
    return True


def accepts_card(source: Source) -> bool:
    try:
        (card,) = health.check([source])
    except UsageError as nothing_to_check:
        options.warn(str(nothing_to_check))
        return _incomplete(source.name)
    show([card])
    stdout().print(card_line(card), style=STYLES[card.acceptance], soft_wrap=True)
    return card.acceptance in ("pass", "warn")


def _incomplete(name: str) -> bool:
    line = f"INCOMPLETE  {name}: nothing could be checked."
    stdout().print(printable(line), style=STYLES["incomplete"], soft_wrap=True)
    return False
