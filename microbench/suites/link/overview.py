"""The all-reduce row of the table that opens a comparison."""

from microbench.core.overview import Form, OverviewRow, Pick

PEAK = Form("All-reduce, {ranks} GPUs", [Pick("link.all_reduce.peak")])
ROWS = (OverviewRow("all-reduce", "bus GB/s", [PEAK]),)
