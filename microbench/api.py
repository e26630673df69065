"""The public functions. This is the one place that ties the runner to the report."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

import microbench.comparison as comparing
from microbench.comparison import gate
from microbench.core.errors import MicrobenchError as MicrobenchError
from microbench.core.errors import UsageError
from microbench.core.forking import forked_map
from microbench.prediction.model_run import ModelRun
from microbench.report import findings
from microbench.report.comparison import data, text
from microbench.results import folder, measurements, sources
from microbench.results.source import Source
from microbench.runner.cluster.options import Slurm as Slurm

if TYPE_CHECKING:
    from pandas import DataFrame

    from microbench.runner.parent import Outcome
    from microbench.runner.probe_files import Paths

OWN_PLAN = (
    "A resumed run keeps its own plan and folder: "
    "leave out --suite, --probe, --config, --set, --model and --out."
)


class Results:
    """What is known of one device, from a run or from the catalogue."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.device = source.device
        self.path = source.run.path if source.run else None

    def __repr__(self) -> str:
        return f"<Results of {findings.heading(self._source)}>"

    @cached_property
    def measurements(self) -> "DataFrame":
        """A row for each case and metric."""
        import pandas

        columns, rows = measurements.of_source(self._source)
        return pandas.DataFrame(rows, columns=columns)

    @cached_property
    def findings(self) -> "DataFrame":
        """A row for each finding."""
        import pandas

        rows = [findings.record(finding) for finding in self._source.findings]
        return pandas.DataFrame(rows, columns=[*findings.COLUMNS, "headline", "cases"])


class Runs:
    """The runs of several cards, under one folder.

    `problems` says, by name, what went wrong with each card or node that did not run every case
    without a failure.
    """

    def __init__(self, path: Path, outcomes: "list[Outcome]") -> None:
        self._outcomes = outcomes
        self.path = path
        self.problems = {each.name: each.problem for each in outcomes if each.problem}

    def __repr__(self) -> str:
        runs = sum(bool(each.path) for each in self._outcomes)
        return f"<Runs in {self.path}: {runs} runs, {len(self.problems)} problems>"

    @cached_property
    def results(self) -> dict[str, Results]:
        """By the name of each run folder, unfinished ones included."""
        return {each.name: load(each.path) for each in self._outcomes if each.path}


class Compared:
    """Two or more sources side by side. Printed, it is Markdown."""

    def __init__(self, comparison: comparing.Comparison) -> None:
        self._comparison = comparison
        self.names = comparison.names
        self.verdict = comparison.verdict

    def __repr__(self) -> str:
        return f"<Compared {' vs '.join(self.names)}>"

    def __str__(self) -> str:
        return text.markdown(self._comparison)

    @cached_property
    def table(self) -> "DataFrame":
        """A row for each key and source. `ratio` is its value over that of `against`."""
        import pandas

        return pandas.DataFrame(data.tidy(self._comparison), columns=data.COLUMNS)

    def regressions(self, percent: float) -> list[str]:
        """What would fail `microbench compare --fail-on-regression`."""
        return gate.check(self._comparison, percent).failures


def compare(*names: str | Path) -> Compared:
    """Sets each later run folder, imported folder or device against the first."""
    return Compared(comparing.compare(sources.resolve_all([str(name) for name in names])))


def predict(
    model: str | Path,
    *sources: str | Path,
    dtype: str | None = None,
    kv_dtype: str | None = None,
    tp: int | None = None,
    users: int | str | Sequence[int | str] | None = None,
    input_tokens: int = 1024,
    output_tokens: int = 1024,
    price: Mapping[str, float] | None = None,
) -> "DataFrame":
    """How a model serves on each source: a row for each source and number of users.

    The arguments are `microbench predict`'s. `price` maps a source's name to dollars for an hour
    of one GPU. A figure that cannot be given, as where the model does not fit, is NaN.
    """
    import pandas

    from microbench.prediction import deployments
    from microbench.prediction.request import Request
    from microbench.report.prediction.data import COLUMNS, FIGURES, rows

    request = Request.of(model, dtype, kv_dtype, tp, users, input_tokens, output_tokens)
    prediction = deployments.predict(request, [str(each) for each in sources], price or {})
    table = pandas.DataFrame(rows(prediction), columns=COLUMNS)
    return table.astype(dict.fromkeys(FIGURES, float))


def load(source: str | Path) -> Results:
    """Opens a run folder, or a device by its name."""
    return Results(sources.resolve(source))


def run(
    suite: str | Sequence[str] = (),
    *,
    file: "Paths" = (),
    probe: str | Sequence[str] = (),
    config: str | Path | None = None,
    set: Mapping[str, object] | None = None,
    model: str | Path | None = None,
    tp: int | None = None,
    dtype: str | None = None,
    kv_dtype: str | None = None,
    device: int | str = 0,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    kernels: str | Path | None = None,
    progress: bool = True,
) -> Results:
    """Measures a GPU and writes a run folder with its report. The arguments are `microbench run`'s.

    A case that fails raises nothing: see the `status` column of the measurements.
    """
    from microbench.harness.device import is_several
    from microbench.runner import execute, parent, probe_files
    from microbench.runner.plan import Plan
    from microbench.runner.progress import Progress

    if is_several(str(device)) or (resume and parent.is_parent(Path(resume).expanduser())):
        raise UsageError("microbench.run measures one GPU. For several, call microbench.run_many.")
    display = Progress(quiet=not progress)
    asked = ModelRun.of(model, dtype, kv_dtype, tp)
    with probe_files.loaded(file) as files:
        if resume is None:
            plan = Plan(suite, probe, config, set, files, asked)
            # Matplotlib takes seconds to load on a fresh machine, and the GPU is busy meanwhile.
            Thread(target=import_module, args=["microbench.report.page"]).start()
            path = execute.start(plan, str(device), _path(out), _path(kernels), display)
        elif suite or probe or config or set or out or asked:
            raise UsageError(OWN_PLAN)
        else:
            path = execute.resume(Path(resume).expanduser(), str(device), _path(kernels), display)
        with execute.resumable(path):
            from microbench.report import page

            source = sources.resolve(path)
            page.write_beside_record(source, in_parallel=True)
    return load(path) if files else Results(source)  # A file's declarations are in the run now.


def run_many(
    suite: str | Sequence[str] = (),
    *,
    file: "Paths" = (),
    probe: str | Sequence[str] = (),
    config: str | Path | None = None,
    set: Mapping[str, object] | None = None,
    model: str | Path | None = None,
    tp: int | None = None,
    dtype: str | None = None,
    kv_dtype: str | None = None,
    devices: str | Sequence[int | str] = "all",
    slurm: Slurm | None = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    kernels: str | Path | None = None,
    progress: bool = True,
) -> Runs:
    """Measures several GPUs at once, here or on the nodes of a cluster, into a run folder each.

    A bad card or node raises nothing: see `problems`.
    """
    from microbench.harness import device
    from microbench.runner import cards, execute, parent, probe_files
    from microbench.runner.cluster import campaign
    from microbench.runner.config import split_values
    from microbench.runner.progress import Progress

    display, built, path = Progress(quiet=not progress), _path(kernels), _path(resume)
    wanted = ",".join(map(str, split_values(devices)))
    if (slurm or path) and device.names(wanted) != [device.ALL]:
        raise UsageError(
            "A resumed folder finds its own cards, and a job on Slurm measures all that it is "
            "given: leave out --device."
        )
    asked = ModelRun.of(model, dtype, kv_dtype, tp)
    with probe_files.loaded(file) as files:
        if path is None:
            request = parent.Request.of(suite, probe, config, set, files, asked)
            if slurm:
                path = campaign.start(request, slurm, _path(out), built, display, _write_reports)
            else:
                path = cards.start(request, wanted, _path(out), built, display)
        elif suite or probe or config or set or out or asked:
            raise UsageError(OWN_PLAN)
        elif (path / parent.JOBS).is_file():
            campaign.resume(path, slurm or Slurm(), built, display, _write_reports)
        elif not parent.is_parent(path):
            raise UsageError(
                f"{path} is not the parent folder of several runs. "
                "To resume one run, give its folder and one --device, with no cluster options."
            )
        elif slurm:
            raise UsageError(f"{path} did not begin on Slurm: leave out the cluster options.")
        else:
            cards.resume(path, built, display)
        on_cluster = (path / parent.JOBS).is_file()
        outcomes = campaign.outcomes(path) if on_cluster else parent.outcomes(path)
        runs = [each.path for each in outcomes if each.path]
        with execute.resumable(path):
            # Nodes write their own, unless their jobs were cut short.
            _write_reports([r for r in runs if not (on_cluster and _has_current_report(r))])
    return Runs(path, outcomes)


def _has_current_report(path: Path) -> bool:
    report, cases = path / "report.html", path / folder.CASES
    return report.exists() and cases.exists() and report.stat().st_mtime >= cases.stat().st_mtime


def _write_reports(paths: list[Path]) -> None:
    """Called once every card has stopped, so that drawing takes no CPU from a measurement."""
    if not paths:
        return
    import_module("microbench.report.page")  # Once, for all of the writers.
    forked_map(_write_report, paths)


def _write_report(path: Path) -> None:
    from microbench.report import page

    page.write_beside_record(sources.resolve(path), in_parallel=True)


def _path(given: str | Path | None) -> Path | None:
    return Path(given).expanduser() if given else None
