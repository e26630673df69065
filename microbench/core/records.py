"""What a run stores. These classes are the file format: see docs/results.md."""

import json
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct, structs

from microbench.core import arch, models
from microbench.core.declarations import StoredSuite

FORMAT_VERSION = 2
# A rate further above its limit than this is not noise.
LIMIT_TOLERANCE = 0.02

Scalar = bool | int | float | str
Axes = dict[str, Scalar]
Status = Literal["ok", "skipped", "failed"]
# Why sampling ended: the interval was tight, time ran out first, or the load had lasted.
Stop = Literal["converged", "budget", "duration"]


def quoted(value: Scalar) -> str:
    """The value as text that cannot be taken for two in a list with commas."""
    text = str(value)
    return json.dumps(text, ensure_ascii=False) if "," in text or '"' in text else text


class Record(Struct, kw_only=True, omit_defaults=True):
    """Fields at their default are not written, so a default is part of the format."""


class Device(Record, kw_only=True):
    name: str
    capability: tuple[int, int]
    sm_count: int
    l2_bytes: int
    memory_bytes: int
    shared_per_block: int
    shared_per_sm: int
    threads_per_sm: int
    card_id: str  # A hash of the UUID: it tells cards apart without naming one.
    max_sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    memory_bus_bits: int | None = None
    mig: bool = False
    geforce: bool = False
    integrated: bool = False
    ecc: bool | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    pcie_generation: int | None = None  # The highest that the card and its slot allow.
    pcie_width: int | None = None  # The lanes in use before any load.
    max_pcie_width: int | None = None  # The most that the card and its slot allow.
    c2c: bool = False  # Whether NVML says that it reaches its host by NVLink-C2C.
    uncorrected_ecc_errors: int | None = None  # Since the driver was loaded.
    lifetime_uncorrected_ecc_errors: int | None = None
    row_remap_pending: bool | None = None
    row_remap_failed: bool | None = None
    other_processes: int | None = None
    graphics_processes: int | None = None

    @property
    def arch(self) -> arch.Arch:
        return arch.for_model(self.name, *self.capability)

    @property
    def has_hbm(self) -> bool:
        """Even one stack of HBM has a wider bus than any card's GDDR."""
        return (self.memory_bus_bits or 0) >= 1024

    @property
    def on_grace(self) -> bool:
        """Whether its host is a Grace CPU, which it reaches by NVLink-C2C and not by PCIe."""
        return self.c2c or models.is_on_grace(self.name)


class Sampling(Record, kw_only=True, omit_defaults=False):
    tolerance: float = 0.005  # Half-width of the median's interval, as a share of the median.
    budget_s: float = 0.5
    sustain_s: float = 3.0
    timeout_s: float = 30.0
    seed: int = 1


class Case(Record, kw_only=True):
    """One planned point of one probe."""

    probe: str
    axes: Axes
    label: str = ""

    @property
    def suite(self) -> str:
        return self.probe.partition(".")[0]

    @property
    def id(self) -> str:
        point = ",".join([f"{axis}={value}" for axis, value in self.axes.items()])
        if '"' in point or point.count(",") >= max(1, len(self.axes)):
            point = ",".join([f"{axis}={quoted(value)}" for axis, value in self.axes.items()])
        return f"{self.probe}/{point}" if point else self.probe

    def id_without(self, axes: Collection[str]) -> str:
        rest = {axis: value for axis, value in self.axes.items() if axis not in axes}
        return Case(probe=self.probe, axes=rest).id


class Limit(Record, kw_only=True):
    """The physical ceiling of a rate, in the rate's unit."""

    value: float
    basis: str
    confirmed: bool


class Measurement(Record, kw_only=True):
    """One value that a case recorded, with its samples and circumstances."""

    name: str
    value: float
    unit: str
    at: Axes = {}  # The place on a curve, for a case that measures one.
    ci_low: float | None = None
    ci_high: float | None = None
    samples: list[float] = []
    stop: Stop | None = None
    limit: Limit | None = None
    sm_clock_mhz: float | None = None
    power_w: float | None = None
    throttle: list[str] | None = None  # None when NVML would not say.
    throttled_samples: list[int] = []

    @property
    def share_of_limit(self) -> float | None:
        return self.value / self.limit.value if self.limit else None

    @property
    def above_limit(self) -> bool:
        return (self.share_of_limit or 0) > 1 + LIMIT_TOLERANCE

    @property
    def impossible(self) -> bool:
        return self.limit is not None and self.limit.confirmed and self.above_limit


class Wiring(Record, kw_only=True):
    """One card's links, as NVML gave them at the end of a case that spans cards."""

    active: int | None = None  # Its NVLinks that are up. None if NVML does not know the card.
    inactive: list[int] = []  # The numbers of the rest. Some models never use all of theirs.
    to_switch: int = 0  # How many of the active ones lead to an NVSwitch.
    link_rate: float | None = None  # GB/s of the slowest, one way.
    nvlinks: list[int] = []  # How many lead to each rank, directly or through switches.
    pcie: list[str] = []  # The route over PCIe to each rank, such as "PIX" or "SYS".
    # Damaged transmissions, and times that a link had to be retrained, since the driver loaded.
    errors: int | None = None
    recoveries: int | None = None
    new_errors: int = 0  # Those of the case itself.
    new_recoveries: int = 0

    def since(self, before: "Wiring") -> "Wiring":
        def growth(now: int | None, then: int | None) -> int:
            return 0 if now is None or then is None else max(0, now - then)

        return structs.replace(
            self,
            new_errors=growth(self.errors, before.errors),
            new_recoveries=growth(self.recoveries, before.recoveries),
        )


class CaseResult(Case, kw_only=True):
    status: Status
    reason: str = ""
    emulated: bool = False
    metrics: list[Measurement] = []
    checks: list[str] = []
    audits: list[str] = []
    details: dict[str, Scalar] = {}
    arrays: dict[str, str] = {}  # Name to file under arrays/.
    other_processes: int | None = None
    # For a case that spans several GPUs, the `card_id` of each in order of rank.
    cards: list[str] = []
    wiring: list[Wiring] = []  # Of each of those.
    seconds: float = 0.0

    @classmethod
    def of(cls, case: Case, status: Status, reason: str = "") -> "CaseResult":
        return cls(probe=case.probe, axes=case.axes, label=case.label, status=status, reason=reason)

    def metric(self, name: str) -> Measurement | None:
        return next((metric for metric in self.metrics if metric.name == name), None)

    def figures(self, *names: str) -> list[tuple[float, str]]:
        """The value and unit of each of these that was recorded."""
        return [(each.value, each.unit) for each in map(self.metric, names) if each]


class Config(Record, kw_only=True):
    """A config as resolved for one device."""

    name: str
    sampling: Sampling
    cases: list[Case]
    text: str = ""  # A user's own file, so that others can reproduce the run.
    model_run: dict[str, Any] = {}  # For `run --model`: its sizes, `tp` and `kv_dtype`.
    verdict: bool = False  # Whether `run` ends with the health check.


class RunInfo(Record, kw_only=True):
    format: int
    tool_version: str
    started: str
    command: str
    config: Config
    device: Device
    software: dict[str, str]
    probes: dict[str, int]  # The version of each.
    declarations: dict[str, StoredSuite] = {}  # By suite. Format 1 has none.
    code_digest: str = ""  # Of the probes and kernels of `run --file`.
    peers: list[Device] = []  # The other GPUs that any case spans.
