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
Cells = Mapping[tuple[int, int], str]  # By row and column.
_MARKS = {"warn": "?", "fail": "!"}


def route(name: str, peer_access: bool) -> str:
    return name if peer_access else f"{name}*"


def routes_legend(routes: Iterable[str]) -> str:
    shown = " ".join(set(routes))
    meanings = [meaning for word, meaning in _MEANINGS.items() if word in shown]
    return f"{'; '.join(meanings)}." if meanings else ""


def matrix(title: str, unit: str, names: Sequence[str], values: Cells, routes: Cells) -> Shown:
    """Routes that differ get rows of their own, so that eight cards fit in 80 columns."""

    def rows(cells: Cells) -> list[tuple[str, ...]]:
        ranks = range(len(names))
        return [(names[row], *(cells.get((row, each), "–") for each in ranks)) for row in ranks]

    body, legend = rows(values), routes_legend(routes.values())
    if len(kinds := set(routes.values())) == 1:
        legend = f"Every route is {kinds.pop()}. {legend}"
    elif kinds:
        body += [("route", *[""] * len(names)), *rows(routes)]
    return Shown(title, Table((unit, *names), body, right_aligned=names), legend.strip())


def of_check(links: LinkCheck) -> Shown:
    names = [re.sub(r".*[/-](?=gpu\d)", "", name) for name in links.names]
    rates, routes = {}, {}
    for pair in links.pairs:
        ends = pair.sender, pair.receiver
        rates[ends] = _MARKS.get(pair.outcome, "") + number(pair.rate, 3)
        routes[ends] = route(pair.route, pair.peer_access)
    title = "Copies from the card of each row to that of each column"
    shown = matrix(title, "GB/s", names, rates, routes)
    if any(pair.outcome in _MARKS for pair in links.pairs):
        return shown._replace(legend=f"{shown.legend} A rate with ? warns, and one with ! fails.")
    return shown
