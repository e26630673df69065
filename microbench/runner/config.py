"""Reads a config: sampling settings, and sweeps over the axes of probes."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from microbench.core import files
from microbench.core.errors import UsageError, unknown
from microbench.core.records import Sampling, Scalar
from microbench.core.registry import all_probes
from microbench.core.shipped import shipped
from microbench.core.units import MIB
from microbench.harness.probe import Axis, Probe

LARGEST_FILE = MIB
MOST_CASES = 10_000
# A key of many dotted parts takes tomllib memory by the square of their number.
DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")
SAMPLING_RANGES = {
    "tolerance": (0, 1),
    "budget_s": (0.001, 600),
    "sustain_s": (3, 3600),
    "timeout_s": (1, 3600),
    "seed": (0, 2**63 - 1),
}


@dataclass(frozen=True)
class Sweep:
    """Every combination of these values. An axis that is not named takes its default."""

    probe: Probe
    values: dict[str, tuple[Scalar, ...]] = field(default_factory=dict)
    label: str = ""
    labelled_axes: frozenset[str] = frozenset()  # The label is true only while these stand.


@dataclass(frozen=True)
class ConfigFile:
    """A preset or a user's TOML file, read and checked."""

    name: str
    description: str
    sampling: Sampling
    sweeps: list[Sweep]
    text: str  # Empty for a preset.
    verdict: bool = False  # Whether `run` ends with the health check.


class _Document(msgspec.Struct):
    description: str = ""
    verdict: bool = False
    sampling: Sampling = msgspec.field(default_factory=Sampling)
    sweep: list[dict[str, Any]] = []


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("configs").glob("*.toml"))}


def load(name: str | Path) -> ConfigFile:
    """A preset by its name, or a file."""
    preset = presets().get(str(name).lower())
    path = preset or Path(name).expanduser()
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise UsageError(f"There is no config file {path}.")
        raise unknown("config", name, presets())
    text = files.read_text(path, LARGEST_FILE)
    try:
        if DEEP_KEY.search(text):
            raise RecursionError
        document = _document(_lower_keys(tomllib.loads(text)))
        sweeps = [sweep for table in document.sweep for sweep in _sweeps(table)]
    except RecursionError:
        raise UsageError(f"In {path}: lists or tables are nested too deeply.") from None
    except (ValueError, UsageError) as error:  # TOML's errors and msgspec's are ValueErrors.
        raise UsageError(f"In {path}: {error}") from error
    name, text = (path.stem, "") if preset else (path.name, text)
    return ConfigFile(name, document.description, document.sampling, sweeps, text, document.verdict)


def _lower_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_lower_keys(each) for each in value]
    if not isinstance(value, dict):
        return value
    lowered = {key.lower(): _lower_keys(each) for key, each in value.items()}
    if len(lowered) < len(value):
        raise UsageError(f"two of the keys {', '.join(value)} differ only in letter case.")
    return lowered


def _require_known(kind: str, table: Any, known: Any) -> None:
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            raise unknown(kind, key, known)


def _document(table: dict[str, Any]) -> _Document:
    _require_known("key", table, _Document.__struct_fields__)
    _require_known("sampling key", table.get("sampling"), SAMPLING_RANGES)
    if isinstance(table.get("sweep"), dict):
        table["sweep"] = [table["sweep"]]  # [sweep] for [[sweep]].
    document = msgspec.convert(table, _Document)
    for key, (least, most) in SAMPLING_RANGES.items():
        if not least <= getattr(document.sampling, key) <= most:
            raise UsageError(f"sampling.{key} must be from {least} to {most}.")
    return document


def _sweeps(table: dict[str, Any]) -> list[Sweep]:
    """One for each of the table's probes and `points`: those are axes that move together."""
    names = split_values(table.pop("probe", []))
    if not names:
        raise UsageError('each [[sweep]] needs a probe, such as probe = "gemm.cublaslt".')
    probes = [find_probe(str(name)) for name in names]
    axes = axes_of(probes[0])
    _require_known(f"axis of {probes[0].name}", table, [*axes, "points", "label"])
    # A probe's own axis of either name comes first.
    points = [{}] if "points" in axes else table.pop("points", [{}])
    if not points or not isinstance(points, list) or not all(isinstance(p, dict) for p in points):
        raise UsageError("points must be a list of tables, such as [{m = 1024, n = 1024}].")
    label = "" if "label" in axes else table.pop("label", "")
    shared = _parse_table(probes, table)
    sweeps = []
    for point in points:
        own_label = "" if "label" in axes else str(point.pop("label", label))
        for probe, own in _parse_table(probes, point).items():
            sweeps.append(Sweep(probe, shared[probe] | own, own_label, frozenset(own)))
    return sweeps


def find_probe(name: str) -> Probe:
    """By SUITE.PROBE, or by PROBE alone where only one suite has it."""
    probes, wanted = (
        {full.lower(): each for full, each in all_probes().items()},
        name.strip().lower(),
    )
    if wanted in probes:
        return probes[wanted]
    matches = [probe for full, probe in probes.items() if wanted == full.partition(".")[2] != ""]
    if len(matches) > 1:
        raise UsageError(f"'{name}' could be {' or '.join(probe.name for probe in matches)}.")
    if not matches:
        raise unknown("probe", name, all_probes())
    return matches[0]


def axis_names(probe: Probe) -> list[str]:
    return [axis.name for axis in probe.axes]


def axes_of(probe: Probe) -> dict[str, Axis]:
    """By their names in lower case, since users may type either."""
    return {axis.name.lower(): axis for axis in probe.axes}


def listed(given: object) -> list[object]:
    """A value or a list of them, as a list. Text is left whole."""
    if isinstance(given, range) and given[MOST_CASES:]:
        raise UsageError(f"{given} has more values than the limit of {MOST_CASES:,} cases.")
    if isinstance(given, list | tuple | range | np.ndarray):
        return [value for each in given for value in listed(each)]
    return [given]


def split_values(given: object) -> list[object]:
    """A value, a list of them, or text with commas between them."""
    values: list[object] = []
    for each in listed(given):
        if isinstance(each, str):
            values += [part.strip() for part in each.split(",") if part.strip()]
        else:
            values.append(each)
    return values


def values_for(axis: Axis, given: object) -> list[object]:
    """Commas separate values, except in text that the axis can take as it is."""
    if axis.takes_any_text:
        return listed(given)
    words = [each for each in axis.choices or axis.default if isinstance(each, str)]
    return [v for each in listed(given) for v in ([each] if each in words else split_values(each))]


def parse_axis(axes: Mapping[Probe, Axis], given: object) -> dict[Probe, tuple[Scalar, ...]]:
    """A probe takes the values that it knows: only a value that none of them knows is an error."""
    parsed: dict[Probe, dict[Scalar, None]] = {probe: {} for probe in axes}
    known: set[str] = set()
    refusals: dict[str, UsageError] = {}
    for probe, axis in axes.items():
        for value in values_for(axis, given):
            try:
                parsed[probe][axis.parse(value)] = None
                known.add(repr(value))
            except UsageError as refusal:
                refusals[repr(value)] = refusal
                if len(axes) == 1:
                    raise
    if refused := [refusal for value, refusal in refusals.items() if value not in known]:
        raise refused[0]
    return {probe: tuple(values) for probe, values in parsed.items()}


def _parse_table(
    probes: list[Probe], table: Mapping[str, object]
) -> dict[Probe, dict[str, tuple[Scalar, ...]]]:
    parsed: dict[Probe, dict[str, tuple[Scalar, ...]]] = {probe: {} for probe in probes}
    for probe in probes:
        _require_known(f"axis of {probe.name}", table, axes_of(probe))
    for name, given in table.items():
        axes = {probe: axes_of(probe)[name] for probe in probes}
        taken = parse_axis(axes, given)
        if not any(taken.values()):
            raise UsageError(f"{name} has no value.")
        for probe, values in taken.items():
            parsed[probe][axes[probe].name] = values
    return parsed
