"""Errors that a user can act on. Each carries the exit code of the command that meets it."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class MicrobenchError(Exception):
    """A message with its cause and remedy, shown without a traceback."""

    exit_code = 1


class UsageError(MicrobenchError):
    """Bad arguments or input."""

    exit_code = 2


class UnusableError(MicrobenchError):
    """No GPU, driver or toolchain that can do the work."""

    exit_code = 3


def unknown(
    kind: str, name: object, known: Iterable[object], meant: Sequence[str] | None = None
) -> UsageError:
    """The error for a name that is not among `known`. It suggests `meant`, or else the nearest."""
    choices = {str(choice).lower(): str(choice) for choice in known}
    if meant is None:
        nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
        meant = [choices[each] for each in nearest]
    hint = f" Did you mean {' or '.join(map(repr, meant))}?" if meant else ""
    return UsageError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices.values())}.")


def first_few(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
