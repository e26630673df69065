"""What fp8 gains in decode and in prefill, at the standard shapes."""

from microbench.core.units import number
from microbench.results.source import Finding, Source
from microbench.suites.advising import Evidence, factor, sentences
from microbench.suites.attention.metrics import DTYPES

AT_THE_ROOF = 0.85  # Of the DRAM read rate. A better kernel could then gain little.


def advice(source: Source) -> list[str]:
    return sentences(source, _decode, _prefill)


def _fp8_over_bf16(known: Evidence, key: str) -> float | None:
    """The ratio of two findings that differ in their dtype alone."""

    def rest(finding: Finding) -> dict[str, object]:
        return {k: v for k, v in finding.conditions.items() if k not in ("dtype", "kv_dtype")}

    bf16, fp8 = (known.findings.get(key.format(dtype)) for dtype in DTYPES)
    if not (bf16 and fp8 and bf16.value and fp8.value) or rest(bf16) != rest(fp8):
        return None
    return fp8.value / bf16.value


def _decode(known: Evidence) -> str | None:
    clauses = []
    rate, dram = known.value("attention.decode.bf16.standard"), known.value("bandwidth.dram_read")
    if rate and dram:
        bound = "is memory-bound" if rate >= AT_THE_ROOF * dram else "falls short of its roof"
        clauses.append(f"bf16 decode {bound}, at {rate / dram:.0%} of the DRAM read rate")
    if ratio := _fp8_over_bf16(known, "attention.decode.{}.standard"):
        # The rates are of bytes, and an fp8 cache has half as many.
        than = "it" if clauses else "decode"
        clauses.append(f"an fp8 cache makes {than} {factor(2 * ratio)} as fast")
    return f"At 32 × 8,192 tokens, {'; '.join(clauses)}" if clauses else None


def _prefill(known: Evidence) -> str | None:
    if not (ratio := _fp8_over_bf16(known, "attention.prefill.{}.standard")):
        return None
    text = f"Causal prefill of 8,192 tokens is {factor(ratio)} as fast in fp8 as in bf16"
    bf16, fp8 = (known.value(f"attention.prefill.{dtype}.error") for dtype in DTYPES)
    if bf16 and fp8:
        text += f", with an error of {number(fp8, 2)}% against {number(bf16, 2)}%"
    return text
