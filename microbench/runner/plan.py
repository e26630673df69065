"""From what the user asked for to a list of cases. It needs no GPU."""

import csv
import io
import itertools
import math
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from microbench.compiler.kernel import STAMP, Kernel
from microbench.core import registry
from microbench.core.arch import Arch
from microbench.core.errors import UsageError, unknown
from microbench.core.records import Case, Config, Scalar
from microbench.core.registry import all_probes
from microbench.core.units import size
from microbench.harness.probe import Probe
from microbench.prediction.model_run import ModelRun
from microbench.runner import config
from microbench.runner.config import MOST_CASES, Sweep
from microbench.runner.model_cases import model_cases
from microbench.runner.probe_files import ProbeFile

DEFAULT_CONFIG = "quick"
ONE_CARD = "needs two or more GPUs, and this run has one: `--device all` takes every GPU"
Values = tuple[Scalar, ...]


class Plan:
    """The cases that a request stands for, before it is known which GPU will run them.

    Making one finds every mistake that does not depend on the GPU. `files` must stay loaded for
    as long as the plan is used: see `probe_files.loaded`.
    """

    def __init__(
        self,
        suites: str | Sequence[str] = (),
        probes: str | Sequence[str] = (),
        config_name: str | Path | None = None,
        overrides: Mapping[str, object] | None = None,
        files: Sequence[ProbeFile] = (),
        model: ModelRun | None = None,
    ) -> None:
        self._model = model
        self._suites = [str(name) for name in config.split_values(suites)]
        self._probes = [str(name) for name in config.split_values(probes)]
        self._overrides, self._files = overrides or {}, files
        self._config = config.load(config_name or DEFAULT_CONFIG)
        self._names_config = (
            bool(config_name and (files or model)) or self._config.name != DEFAULT_CONFIG
        )
        own = [all_probes()[name] for file in files for name in file.probes]
        selected = []
        if not model or self._suites or self._probes or own or config_name:
            selected = _select(self._suites, self._probes, own, self._config, bool(config_name))
        elif self._overrides:
            raise UsageError(
                "--set changes no operator of a model. Use --dtype, --kv-dtype or --tp."
            )
        self._set = _parse_overrides(selected, self._overrides)
        sweeps = [_overridden(each, self._set[each.probe]) for each in selected]
        self._cases = _expand(sweeps) if sweeps else []

    def resolve(self, arch: Arch) -> Config:
        probes = all_probes()
        resolved = [
            Case(
                probe=case.probe, axes=probes[case.probe].resolve(case.axes, arch), label=case.label
            )
            for case in self._cases
        ]
        cases = _usable(resolved) if resolved else []
        if model := self._model:
            cases += model_cases(model, arch, lambda c: skip_reason(c, arch, arch.shared_per_block))
        cases += [each for case in cases for each in probes[case.probe].supporting_cases]
        unique: dict[str, Case] = {}
        for case in cases:
            unique.setdefault(case.id, case)
        # Bursts come first: the clock stays down for a while after sustained load.
        ordered = sorted(
            unique.values(),
            key=lambda case: (
                probes[case.probe].spans_cards,
                # What a load on the links needs is their state before it.
                probes[case.probe].spans_cards and bool(probes[case.probe].supporting_cases),
                probes[case.probe].slows_later_cases(case.axes),
                probes[case.probe].is_sustained(case.axes),
                registry.suite_rank(case.suite),
            ),
        )
        file = self._config
        name, stored = (model.model.name, model.to_store()) if model else (file.name, {})
        return Config(
            name=name,
            sampling=file.sampling,
            cases=ordered,
            text=file.text,
            model_run=stored,
            # A part of the config is too little to accept a card on.
            verdict=file.verdict and not (self._suites or self._probes),
        )

    @property
    def assigned(self) -> dict[str, list[Scalar]]:
        """The values that each `--set` was taken to mean."""
        found: dict[str, dict[Scalar, None]] = {}
        for axes in self._set.values():
            for axis, values in axes.items():
                found.setdefault(axis, {}).update(dict.fromkeys(values))
        return {axis: list(values) for axis, values in found.items() if values}

    @property
    def unused(self) -> list[str]:
        """Each AXIS=VALUE that was set and is in no case, as it does not go with the others."""
        used = {pair for case in self._cases for pair in case.axes.items()}
        asked = ((axis, value) for axis, values in self.assigned.items() for value in values)
        return [f"{axis}={value}" for axis, value in asked if (axis, value) not in used]

    @property
    def command(self) -> str:
        """The command that makes this plan again. It holds no path."""
        words = ["microbench", "run", *(self._model.options if self._model else ())]
        for flag, names in (
            ("--file", [file.name for file in self._files]),
            ("--suite", self._suites),
            ("--probe", self._probes),
            ("--config", [self._config.name] if self._names_config else []),
        ):
            words += [word for name in names for word in (flag, name)]
        for axis, values in self.assigned.items():
            line = io.StringIO()
            csv.writer(line).writerow(values)
            words += ["--set", f"{axis}={line.getvalue()[:-2]}"]
        return shlex.join(words)


def _suite(name: str) -> list[Probe]:
    members: dict[str, list[Probe]] = {}
    for probe in all_probes().values():
        members.setdefault(probe.name.partition(".")[0].lower(), []).append(probe)
    if name.strip().lower() in registry.suites().keys() - members.keys():
        raise UsageError(f"The {name} suite has no probes to run.")
    if name.strip().lower() not in members:
        raise unknown("suite", name, members)
    return members[name.strip().lower()]


def _select(
    suites: list[str], probes: list[str], own: list[Probe], file: config.ConfigFile, named: bool
) -> list[Sweep]:
    """The config's sweeps for what was named. What it says nothing of runs at its defaults.

    `own` are the probes of users' files. All of them run, unless some are picked by name.
    """
    groups = [*([config.find_probe(name)] for name in probes), *map(_suite, suites)]
    if not (groups or own or file.sweeps):
        raise UsageError(f"{file.name} has no [[sweep]]. Add one, or name a --suite.")
    sweeps = list(file.sweeps) if not groups and (named or not own) else []
    if not any(set(group) <= set(own) for group in groups):
        groups += [[probe] for probe in own]
    for group in groups:
        sweeps += [each for each in file.sweeps if each.probe in group] or map(Sweep, group)
    return sweeps


def _parse_overrides(
    sweeps: list[Sweep], overrides: Mapping[str, object]
) -> dict[Probe, dict[str, Values]]:
    taken: dict[Probe, dict[str, Values]] = {sweep.probe: {} for sweep in sweeps}
    for given, values in overrides.items():
        name = given.strip().lower()
        axes = {probe: axis for probe in taken if (axis := config.axes_of(probe).get(name))}
        if not axes:
            raise unknown("axis", given, [a for probe in taken for a in config.axis_names(probe)])
        parsed = config.parse_axis(axes, values)
        if not any(parsed.values()):
            raise UsageError(f"--set {given} has no value. Write it as --set {name}=V1,V2.")
        for probe, axis in axes.items():
            earlier = taken[probe].get(axis.name, ())
            taken[probe][axis.name] = tuple(dict.fromkeys([*earlier, *parsed[probe]]))
    return taken


def _overridden(sweep: Sweep, values: dict[str, Values]) -> Sweep:
    label = sweep.label if sweep.labelled_axes.isdisjoint(values) else ""
    return replace(sweep, values=sweep.values | values, label=label)


def _grid(sweep: Sweep) -> list[Values]:
    return [sweep.values.get(axis.name, axis.default) for axis in sweep.probe.axes]


def _distinct(sweeps: list[Sweep]) -> list[Sweep]:
    """Without repeats. Many sweeps may share a long tuple, so each tuple is read only once."""
    tuples = {id(values): values for sweep in sweeps for values in _grid(sweep)}
    first_equal: dict[Values, int] = {}
    same = {key: first_equal.setdefault(values, key) for key, values in tuples.items()}
    found: dict[tuple[object, ...], Sweep] = {}
    for sweep in sweeps:
        found.setdefault((sweep.probe, *(same[id(values)] for values in _grid(sweep))), sweep)
    return list(found.values())


def _count(sweeps: list[Sweep]) -> int:
    """Probes that implement one operation take the same sweep, so only the largest counts."""
    sizes: Counter[Probe] = Counter()
    for sweep in sweeps:
        sizes[sweep.probe] += math.prod(map(len, _grid(sweep)))
    largest: Counter[str] = Counter()
    for probe, count in sizes.items():
        largest[_work(probe)] = max(largest[_work(probe)], count)
    return largest.total()


def _expand(sweeps: list[Sweep]) -> list[Case]:
    sweeps = _distinct(sweeps)
    if (count := _count(sweeps)) > MOST_CASES:
        raise UsageError(
            f"This sweep has {count:,} cases, and the limit is {MOST_CASES:,}. "
            "Give fewer values, or split it into several runs."
        )
    return _usable(
        [
            Case(
                probe=sweep.probe.name,
                axes=dict(zip(config.axis_names(sweep.probe), point, strict=True)),
                label=sweep.label,
            )
            for sweep in sweeps
            if all(_grid(sweep))  # `product` would copy the other axes to give nothing.
            for point in itertools.product(*_grid(sweep))
        ]
    )


def _work(probe: Probe) -> str:
    return probe.implements or probe.name


def _usable(cases: list[Case]) -> list[Case]:
    probes, usable = all_probes(), []
    dropped: dict[str, str] = {}
    for case in cases:
        probe = probes[case.probe]
        if reason := probe.meaningless(case.axes):
            dropped.setdefault(_work(probe), f"{case.probe} is left with no case: {reason}.")
        else:
            usable.append(case)
    valid = {case.probe for case in usable if not probes[case.probe].invalid(case.axes)}
    for case in usable:
        if case.probe not in valid:
            raise UsageError(f"{case.probe}: {probes[case.probe].invalid(case.axes)}")
    for work in dropped.keys() - {_work(probes[case.probe]) for case in usable}:
        raise UsageError(dropped[work])
    if not usable:
        raise UsageError("No selected probe takes all of the --set values together.")
    return usable


def kernels_of(case: Case, arch: Arch) -> list[Kernel]:
    own = all_probes()[case.probe].kernels(case.axes, arch)
    if not (isinstance(own, list | tuple) and all(isinstance(each, Kernel) for each in own)):
        raise UsageError(f"The method `kernels` of {case.probe} must return a list of Kernels.")
    return [STAMP, *own]


def skip_reason(case: Case, arch: Arch, shared_per_block: int, alone: bool = False) -> str | None:
    """Why this case cannot run on this architecture, as far as is known before it starts."""
    probe = all_probes()[case.probe]
    if alone and probe.spans_cards:
        return ONE_CARD
    if missing := [feature for feature in probe.needs(case.axes) if not arch.has(feature)]:
        return f"needs {' and '.join(missing)}, which {arch.target} " + (
            "is not known to have" if arch.family == "unknown" else "does not have"
        )
    if reason := probe.invalid(case.axes) or probe.unsupported(case.axes, arch):
        return reason
    need = max(kernel.shared_bytes for kernel in kernels_of(case, arch))
    if need > shared_per_block:
        return f"needs {size(need)} of shared memory a block; the limit is {size(shared_per_block)}"
    return None
