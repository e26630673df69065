"""Fleets made from one run, with seeded variation and planted faults. None of it is measured."""

import io
import random
import shutil

import numpy as np
from msgspec.structs import replace

from microbench.core import arch, units
from microbench.core.health_rules import LINK_WIDTH
from microbench.core.records import Case
from microbench.core.registry import all_probes
from microbench.results import folder, sources
from microbench.runner.plan import Plan
from microbench.suites.topology import chip

# What each fault slows, by the start of a probe's name; to what share; and how the device differs.
FAULTS = {
    "power": (("gemm", "mma.sustained"), 0.75, {"power_limit_w": 450.0}),
    "heat": (("gemm", "mma"), 0.8, {}),
    "link": (("bandwidth.host",), 0.45, {"pcie_width": 8}),
    "tenant": (("bandwidth", "copy", "gemm"), 0.65, {"other_processes": 1}),
    "memory": (("bandwidth.dram",), 0.85, {}),
}
# The standard deviation between healthy cards.
SPREADS = {"bandwidth.host": 0.04, "gemm": 0.015, "mma": 0.008, "": 0.004}


def recorded(config):
    return cut_to(sources.recorded_run("H100"), config)


def subject(case):
    return case.id_without(all_probes()[case.probe].resolution_axes)


def cut_to(run, config):
    """The run with only what that config tries."""
    planned = Plan(config_name=config).resolve(arch.parse(run.info.device.arch.target))
    wanted = {subject(case) for case in planned.cases}
    return with_cases(run, [case for case in run.cases if subject(case) in wanted])


def with_cases(run, cases):
    planned = [Case(probe=case.probe, axes=case.axes) for case in cases]
    info = replace(run.info, config=replace(run.info.config, cases=planned))
    return folder.Run(run.path, info, cases)


def scaled(metric, speed):
    factor = {"higher": speed, "lower": 1 / speed, None: 1}[units.better(metric.unit)]

    def times(value):
        return value and round(value * factor, 4)

    return replace(
        metric,
        value=times(metric.value),
        ci_low=times(metric.ci_low),
        ci_high=times(metric.ci_high),
        samples=[times(sample) for sample in metric.samples],
        # A faster card has a faster clock, and so a higher limit.
        limit=metric.limit and replace(metric.limit, value=metric.limit.value * max(speed, 1)),
    )


def write_card(run, path, seed, fault=None):
    chance = random.Random(seed)
    speeds = {start: chance.gauss(1, spread) for start, spread in SPREADS.items()}
    slowed, share, facts = FAULTS[fault] if fault else ((), 1, {})
    device = replace(run.info.device, card_id=f"{chance.getrandbits(64):016x}", **facts)
    folder.create(path, replace(run.info, device=device))
    with folder.Appender(path) as appender:
        for case in run.cases:
            speed = next(each for start, each in speeds.items() if case.probe.startswith(start))
            speed *= chance.gauss(1, 0.002) * (share if case.probe.startswith(slowed) else 1)
            metrics = [scaled(metric, speed) for metric in case.metrics]
            if fault == "heat" and case.probe.startswith(slowed):
                metrics = [replace(metric, throttle=["thermal"]) for metric in metrics]
            details = case.details
            if fault == "link" and LINK_WIDTH in details:
                details = details | {LINK_WIDTH: device.pcie_width}
            appender.append(replace(case, metrics=metrics, details=details), {})
    if (run.path / folder.ARRAYS).exists():
        shutil.copytree(run.path / folder.ARRAYS, path / folder.ARRAYS)
    return path


def relayouts(run):
    """Cycle counters, as a file's name and bytes, that put one lone TPC in a neighbouring GPC."""
    mapped = chip.of_run(run)
    case = mapped.clusters.case
    counters = run.array(case, "counters")
    groups = run.array(case, "groups")
    for group in np.unique(groups[mapped.gpcs.lone]):
        tpc = groups == group
        others = np.flatnonzero(mapped.gpcs.of_sm != mapped.gpcs.of_sm[tpc][0])
        roomy = [
            sm
            for sm in others
            if (mapped.gpcs.of_sm == mapped.gpcs.of_sm[sm]).sum() < run.info.device.arch.largest_gpc
        ]
        nearest = min(roomy, key=lambda sm: mapped.distance[tpc, sm].max())
        moved, file = np.where(tpc, counters[nearest], counters), io.BytesIO()
        np.save(file, moved)
        yield case.arrays["counters"], file.getvalue()
