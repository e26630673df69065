"""A matrix of what goes between each pair of cards, as a table."""

import re
from collections.abc import Iterable, Mapping, Sequence

from microbench.core.units import number
from microbench.health.verdict import LinkCheck
from microbench.report.tables import Shown, Table

# Routes, as `nvidia-smi topo -m` names them.
_MEANINGS = {
    "NV": "NVn is n NVLinks",
    "PIX": "PIX is one PCIe switch",
    "PXB": "PXB is several PCIe switches",
    "PHB": "PHB is one host bridge",
    "NODE": "NODE is the host bridges of one NUMA node",
    "SYS": "SYS crosses NUMA nodes",
    "*": "* has no peer access, and goes through the host",
}
_MARKS = {"warn": "?", "fail": "!"}


def route(name: str, peer_access: bool) -> str:
    return name if peer_access else f"{name}*"


def routes_legend(routes: Iterable[str]) -> str:
    shown = " ".join(set(routes))
    meanings = [meaning for word, meaning in _MEANINGS.items() if word in shown]
    return f"{'; '.join(meanings)}." if meanings else ""


def matrix(corner: str, names: Sequence[str], cells: Mapping[tuple[int, int], str]) -> Table:
    ranks = range(len(names))
    rows = [(names[row], *(cells.get((row, column), "–") for column in ranks)) for row in ranks]
    return Table((corner, *names), rows, right_aligned=names)


def of_check(links: LinkCheck) -> Shown:
    """Routes have rows of their own, so that eight cards fit a terminal of 80 columns."""
    names = [re.sub(r".*[/-](?=gpu\d)", "", name) for name in links.names]
    rates, routes = {}, {}
    for pair in links.pairs:
        ends = pair.sender, pair.receiver
        rates[ends] = number(pair.rate, 3) + _MARKS.get(pair.outcome, "")
        routes[ends] = route(pair.route, pair.peer_access)
    table, legend = matrix("GB/s", names, rates), routes_legend(routes.values())
    if len(kinds := set(routes.values())) == 1:
        legend = f"Every route is {kinds.pop()}. {legend}"
    else:
        rows = [*table.rows, ("route", *[""] * len(names)), *matrix("", names, routes).rows]
        table = Table(table.columns, rows, names)
    if any(pair.outcome in _MARKS for pair in links.pairs):
        legend += " ? warns, and ! fails."
    return Shown("Copies from the card of each row to that of each column", table, legend.strip())
