"""Links between GPUs: copies between each pair of cards, and NCCL's collectives over all."""

from microbench.core.declarations import Suite, Wording
from microbench.suites.link import findings
from microbench.suites.link.collectives import COLLECTIVES
from microbench.suites.link.metrics import METRICS
from microbench.suites.link.overview import ROWS
from microbench.suites.link.peer import Peer
from microbench.suites.link.probe import State

METHOD = (
    "One process drives every card, while nothing else of the run uses them. Transfers are timed "
    "on the GPUs, the slowest rank counts, and every word that each rank receives is checked. "
    "Algorithm bandwidth is a collective's size over its time. Bus bandwidth scales that by the "
    "share of the data that each of n ranks must send, such as 2(n − 1)/n for an all-reduce, so "
    "that it can be held against a link's rate. Both are as nccl-tests defines them."
)

SUITE = Suite(
    "link",
    probes=(State, Peer, *COLLECTIVES),
    metrics=METRICS,
    overview=ROWS,
    findings=findings.findings,
    curves=findings.curves,
    charts=f"{__name__}.charts:charts",
    advice=f"{__name__}.advice:advice",
    tables=f"{__name__}.charts:tables",
    check_links=f"{__name__}.check:check_links",
    charts_a_node=True,
    title="Links between GPUs",
    method=METHOD,
    order=90,
    wording=Wording(in_bytes=("message", "smallest", "largest")),
)
