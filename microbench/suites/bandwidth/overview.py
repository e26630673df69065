"""The row of memory bandwidth in the table that opens a comparison."""

from microbench.core.overview import Form, OverviewRow, Pick

FORMS = [
    Form(f"Memory bandwidth, {title}", [Pick(f"bandwidth.dram_{name}")])
    for name, title in (("read", "read"), ("copy", "copy"), ("stream", "mixed stream"))
]
ROWS = (OverviewRow("memory bandwidth", "GB/s", FORMS),)
