"""What a job does on its node. Run again after a requeue, it goes on from where it was."""

import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from microbench.core.errors import MicrobenchError
from microbench.runner import cards, parent, probe_files
from microbench.runner.parent import CARDS, Cards, Request
from microbench.runner.progress import Progress
from microbench.runner.supervisor import visible_gpus

WriteReports = Callable[[list[Path]], None]


@dataclass
class Task:
    """The work of one node, which submitit pickles here and calls there."""

    path: Path  # The node's folder.
    request: Request
    kernels: Path
    gpus: int  # How many Slurm was asked for, if we know.
    write_reports: WriteReports
    files: list[Path]  # Of the user's probes. The node must be able to read them.

    def __call__(self) -> None:
        # submitit would hold a pre-empted node until it is killed. Finished cases are on disk,
        # and Slurm does the requeueing.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        try:
            with probe_files.loaded(self.files):
                self._measure()
        except MicrobenchError as error:
            # The log's last line is what the submitting command reports.
            print(" ".join(str(error).split()), file=sys.stderr)
            raise SystemExit(error.exit_code) from None

    def _measure(self) -> None:
        visible, file = visible_gpus(), self.path / CARDS
        uuids = visible.uuids
        self.path.mkdir(exist_ok=True)
        with parent.locked(self.path):
            record = parent.read(file, Cards) if file.exists() else Cards(self.request)
            record.problem, record.missing = "", visible.missing
            if len(uuids) < self.gpus:
                record.problem = (
                    f"Slurm gave the job {self.gpus} GPUs, and CUDA sees {len(uuids)}. "
                    "Check `nvidia-smi` there."
                )
            cards.enrol(record, uuids, range(len(uuids)), prefix=f"{self.path.name}-")
            cards.measure(self.path, record, uuids, self.kernels, Progress())
        self.write_reports([each.path for each in parent.outcomes(self.path) if each.path])
