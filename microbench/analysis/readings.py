"""What every suite's findings are made from: the metrics of a run that can be trusted."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from microbench.results.folder import Run
from microbench.results.records import Axes, CaseResult, Metric, Scalar
from microbench.results.source import OWN_HARNESS, Curve, Finding, Point

UNSETTLED = "samples did not settle in the time budget"


@dataclass(frozen=True)
class Reading:
    run: Run
    case: CaseResult
    metric: Metric

    @property
    def value(self) -> float:
        return self.metric.value

    @property
    def axes(self) -> Axes:
        return self.case.axes | self.metric.at

    @property
    def warnings(self) -> list[str]:
        metric, warnings = self.metric, []
        if metric.above_limit:
            warnings.append(f"{metric.share_of_limit:.0%} of a limit not confirmed on hardware")
        if metric.stop == "budget":
            warnings.append(UNSETTLED)
        if metric.throttle:
            warnings.append(f"throttled: {', '.join(metric.throttle)}")
        if self.case.other_processes:
            warnings.append("unreliable: another process was using the GPU")
        return warnings

    def beside(self, name: str) -> Self:
        """Another metric of the same case, at the same place."""
        named = (each for each in self.case.metrics if each.name == name)
        return type(self)(self.run, self.case, next(m for m in named if m.at == self.metric.at))

    def finding(self, key: str, title: str, headline: bool = False) -> Finding:
        metric = self.metric
        return Finding(
            key=key,
            title=title,
            headline=headline,
            value=metric.value,
            unit=metric.unit,
            provenance="measured",
            source=self.run.name,
            harness=OWN_HARNESS,
            emulated=self.case.emulated,
            conditions=self.axes,
            ci_low=metric.ci_low,
            ci_high=metric.ci_high,
            samples=metric.samples,
            cases=[self.case.id],
            limit=metric.limit,
            sm_clock_mhz=metric.sm_clock_mhz,
            power_w=metric.power_w,
            warnings=self.warnings,
        )

    def read_off(
        self,
        key: str,
        title: str,
        value: float | None,
        unit: str,
        method: str,
        headline: bool = False,
    ) -> Finding:
        """What the whole curve or matrix of this case shows. With no value, `method` says why."""
        return Finding(
            key=key,
            title=title,
            headline=headline,
            value=value,
            unit=unit,
            provenance="measured",
            source=self.run.name,
            harness=OWN_HARNESS,
            method=method,
            cases=[self.case.id],
            warnings=self.warnings,
        )


def readings(run: Run, probe: str, metric: str, **axes: Scalar) -> list[Reading]:
    """A metric's values for a probe, or a whole suite, at the given axis values."""
    wanted = axes.items()
    return [
        Reading(run, case, each)
        for case, each, place in run.trusted.get((probe, metric), ())
        if wanted <= place.items()
    ]


def highest(candidates: Iterable[Reading]) -> Reading | None:
    return max(candidates, key=lambda reading: reading.value, default=None)


def curve(
    key: str, title: str, points: list[Reading], x_name: str, x_unit: str, **conditions: Scalar
) -> Curve:
    """Readings against the axis `x_name`."""
    return Curve(
        key=key,
        title=title,
        unit=points[0].metric.unit,
        provenance="measured",
        source=points[0].run.name,
        harness=OWN_HARNESS,
        emulated=any(point.case.emulated for point in points),
        conditions=conditions,
        x_name=x_name,
        x_unit=x_unit,
        points=sorted(
            (Point(float(point.axes[x_name]), point.value, point.axes) for point in points),
            key=lambda point: point.x,
        ),
    )
