"""What the pattern test and the soak came to, in a sentence each."""

from collections.abc import Iterator

from microbench.core.units import number, size
from microbench.results.source import Source


def advice(source: Source) -> Iterator[str]:
    """A case that found errors has no findings, and its reason speaks for it."""
    if not source.run or any(case.suite == "stress" for case in source.run.with_status("failed")):
        return
    device = source.run.info.device
    if tested := source.finding("stress.memory.tested"):
        yield f"No word was wrong in {tested.shown} of its {size(device.memory_bytes)} of memory."
    if rate := source.finding("stress.soak.rate"):
        state = [f"held {rate.shown}"]
        if rate.power_w:
            state.append(f"drew {number(rate.power_w, 3)} W")
        if hottest := source.finding("stress.soak.temperature"):
            state.append(f"reached {hottest.shown}")
        did = " and ".join(filter(None, (", ".join(state[:-1]), state[-1])))
        yield f"No output was wrong in {rate.conditions['seconds']} s of load, in which it {did}."
