"""Links between GPUs. It has no probes: its figures are imported or cited."""

from microbench.core.declarations import Suite, Wording
from microbench.suites.link.metrics import METRICS
from microbench.suites.link.overview import ROWS

METHOD = (
    "Algorithm bandwidth is a collective's size over its time. Bus bandwidth scales that by the "
    "share of the data that each of n ranks must send, such as 2(n − 1)/n for an all-reduce, so "
    "that it can be held against a link's rate. Both are as nccl-tests defines them."
)

SUITE = Suite(
    "link",
    metrics=METRICS,
    overview=ROWS,
    title="Links between GPUs",
    method=METHOD,
    order=90,
    wording=Wording(in_bytes=("message",)),
)
