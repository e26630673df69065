"""The attention rows of the table that opens a comparison, at the standard shapes."""

from microbench.core.overview import Form, OverviewRow, Pick

PREFILL = Form("bf16 prefill attention, 8K", [Pick("attention.prefill.bf16.standard")])
DECODE = Form("bf16 decode attention, 32×8K", [Pick("attention.decode.bf16.standard")])

ROWS = (
    OverviewRow("{} attention", "TFLOP/s", [PREFILL], "prefill", "compute"),
    OverviewRow("{} attention", "GB/s", [DECODE], "decode", "memory"),
)
