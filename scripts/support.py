#!/usr/bin/env python3
"""Prints docs/support.md, from the probes, the architecture table and the recorded runs."""

from collections import defaultdict

from microbench.core import arch
from microbench.core.registry import all_probes
from microbench.report.tables import Table
from microbench.results import coverage
from microbench.runner import prebuild
from microbench.runner.plan import Plan

INTRODUCTION = """\
# Support

<!-- Generated: scripts/support.py > docs/support.md -->

- **run**: a run in `reports/` holds cases of the probe that passed on this architecture.
- **checked**: it has never run on this architecture. Its kernels compile for it and pass the SASS
  audit in the tests, and on first contact its own checks turn a mistake into `failed`.
- **absent**: every case is skipped, for the reason below.

A star means that some cases are skipped. A GPU that is not listed runs what needs no feature beyond
sm_80's, with no physical limits. Jetson Orin (sm_87) is not supported: the CUDA packages that
`microbench` installs are not built for JetPack.

**The `link` probes have never run on two or more GPUs.** On one H200, with NCCL 2.28.9, each has
run with one rank. NVML listed no NVLink there, so peer access, routes, link states and error counts
have met only fakes: see [Links](suites/link.md#what-has-run).
"""
ORIN = (8, 7)


def page():
    targets = [each for capability, each in arch.ARCHS.items() if capability != ORIN]
    plans = [Plan(config_name=name) for name in ("quick", "full")]
    needs = {each.target: prebuild.needs(plans, each) for each in targets}
    ran = {target: coverage.proven_on(target) for target in needs}
    rows, further, skips = [], [], defaultdict(list)
    for name, probe in all_probes().items():
        row = [name]
        for target, by_probe in needs.items():
            found = by_probe[name]
            state = "run" if name in ran[target] else "checked"
            row.append(state + "*" * bool(found.skipped) if found.kernels else "absent")
            for reason in found.skipped:
                skips[name, reason.partition(", which")[0]].append(target)
        rows.append(row)
        for feature, how in probe.checked_by.items():
            having = ", ".join(each.target for each in targets if each.has(feature))
            further.append((name, f"{feature} ({having})", how))
    absent = [(name, ", ".join(where), reason) for (name, reason), where in skips.items()]
    return "\n".join(
        [
            INTRODUCTION,
            Table(("probe", *needs), rows).markdown(),
            "## Further checks without the hardware\n",
            Table(("probe", "code for", "how it is checked"), further).markdown(),
            "## What is skipped, and why\n",
            Table(("probe", "on", "a case that"), absent).markdown(),
        ]
    )


if __name__ == "__main__":
    print(page(), end="")
