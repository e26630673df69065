"""Runs cases in a worker process under a watchdog, and replaces a worker that is lost."""

import contextlib
import math
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import IO, Self

import msgspec

from microbench.core.errors import UnusableError, UsageError
from microbench.core.records import Case, CaseResult, Sampling
from microbench.harness.probe import Probe
from microbench.runner import probe_files
from microbench.runner.messages import Done, ExtendWatchdog, Job, Ready, Refused, Reply, Visible

WORKER_MODULE = "microbench.runner.worker"
START_TIMEOUT_S = 180
EXIT_TIMEOUT_S = 60
HALT_CHECK_S = 0.2
SIGNAL_SPREAD_S = 3
# A step may take this many times its estimate, on top of the config's timeout.
ESTIMATE_MARGIN = 4
# These would make cuBLASLt compute in another precision than the one that the case names.
HIDDEN_VARIABLES = ("NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_", "CUDA_LAUNCH_BLOCKING")


class WorkerLost(Exception):
    """The worker hung or died. The message says which."""


def _drain(stream: IO[bytes] | None, keep: Callable[[bytes], None]) -> threading.Thread:
    def pump() -> None:
        assert stream
        with stream:
            for line in stream:
                keep(line)
        keep(b"")

    thread = threading.Thread(target=pump, daemon=True)
    thread.start()
    return thread


class _Worker:
    """Our end of one worker process: see `worker.py` for the other."""

    def __init__(self, wanted: Sequence[str], halt: threading.Event | None = None) -> None:
        self._halt = halt or threading.Event()
        self.has_files = False  # Whether it has been told to load the user's probes.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(HIDDEN_VARIABLES)}
        # The worker imports what we import, whatever the current folder holds.
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        # The CPU's reference products are small, and a thread pool would only spin.
        environment["OPENBLAS_NUM_THREADS"] = "1"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", WORKER_MODULE, *wanted],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the supervisor alone.
        )
        self._replies: queue.Queue[bytes] = queue.Queue()
        self._stderr: deque[bytes] = deque(maxlen=4)
        _drain(self._process.stdout, self._replies.put)
        self._stderr_thread = _drain(self._process.stderr, self._stderr.append)

    def send(self, job: Job) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `receive` then says how it died.
            self._process.stdin.write(msgspec.json.encode(job) + b"\n")
            self._process.stdin.flush()

    def receive(self, timeout: float) -> Reply:
        line = self._next_line(timeout)
        if not line.endswith(b"\n"):
            raise WorkerLost(self._cause_of_death())
        reply: Reply = msgspec.json.decode(line, type=Reply)
        return reply

    def _next_line(self, timeout: float) -> bytes:
        # Counted in steps, so that a job which a scheduler suspends is not taken for hung.
        for _ in range(math.ceil(timeout / HALT_CHECK_S)):
            if self._halt.is_set():
                raise KeyboardInterrupt
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=HALT_CHECK_S)
        raise WorkerLost(f"hung: no answer within {timeout:.0f} s")

    def greeting(self) -> Visible | Ready:
        try:
            reply = self.receive(START_TIMEOUT_S)
        except WorkerLost as lost:
            reply = Refused(
                f"The GPU could not be opened: {lost}. Check it with `nvidia-smi`.",
                UnusableError.exit_code,
            )
        except KeyboardInterrupt:
            self.stop()
            raise
        if isinstance(reply, Visible | Ready):
            return reply
        self.stop()
        assert isinstance(reply, Refused)
        raise (UsageError if reply.exit_code == UsageError.exit_code else UnusableError)(
            reply.message
        )

    def _cause_of_death(self) -> str:
        code = self.stop() or 0
        if code == -signal.SIGTERM:
            # A scheduler that ends a job signals its processes one by one. That is no failed case.
            time.sleep(SIGNAL_SPREAD_S)
        self._stderr_thread.join(1)
        last_words = b"".join(self._stderr).decode(errors="replace").strip().rpartition("\n")[2]
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return f"the worker died ({cause}). {last_words}".strip()

    def stop(self) -> int | None:
        self._process.kill()
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_TIMEOUT_S)
        return self._process.returncode


def visible_gpus() -> Visible:
    """In CUDA's order. A worker asks, since a sick driver can hang whoever does."""
    worker = _Worker([])
    reply = worker.greeting()
    worker.stop()
    assert isinstance(reply, Visible)
    return reply


def _import_name(probe: type[Probe]) -> str:
    """Importing one class spares the worker every other suite. One made by a function has none."""
    found = getattr(sys.modules.get(probe.__module__), probe.__qualname__, None)
    return f"{probe.__module__}:{probe.__qualname__}" if found is probe else ""


class Supervisor:
    """Has a worker process measure one GPU, so that a hang or a crash costs only its own case."""

    def __init__(self, wanted: str | list[str], halt: threading.Event | None = None) -> None:
        """A list of GPUs is for cases that span them. Setting `halt` is Ctrl-C for a supervisor
        outside the main thread."""
        self._wanted, self._halt = [wanted] if isinstance(wanted, str) else wanted, halt
        self.idled = False  # Set it, and the GPU is brought up to its clock before the next case.
        self._worker: _Worker | None = None
        ready = self._start()
        self.device, self.software, self.peers = ready.device, ready.software, ready.peers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def _start(self) -> Ready:
        worker = _Worker(self._wanted, self._halt)
        reply = worker.greeting()
        assert isinstance(reply, Ready)
        self._worker = worker
        return reply

    def _restart(self) -> None:
        with contextlib.suppress(UsageError):  # The driver no longer lists it.
            if self._start().device.card_id == self.device.card_id:
                return
        raise UnusableError("The GPU that this run began on is gone. Check `nvidia-smi`.")

    def _stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def prepare(self, probe: Probe, case: Case, sampling: Sampling) -> None:
        """Lets a probe start slow work for a case to come. A worker lost to it costs no case."""
        if self._worker and type(probe).prepare is not Probe.prepare:
            self._ask(probe, Job("", case, sampling, {}, prepare_only=True))

    def replace_lost_worker(self) -> None:
        if not self._worker:
            self._restart()

    def measure(
        self,
        probe: Probe,
        case: Case,
        sampling: Sampling,
        cubins: dict[str, str],
        *peer_cubins: dict[str, str],
    ) -> Done:
        self.replace_lost_worker()
        wake, self.idled = self.idled, False
        return self._ask(probe, Job("", case, sampling, cubins, wake, peer_cubins=[*peer_cubins]))

    def _ask(self, probe: Probe, job: Job) -> Done:
        assert self._worker
        case, sampling = job.case, job.sampling
        files = list(map(str, probe_files.paths())) if probe_files.path_of(probe.name) else []
        if files and not self._worker.has_files:
            probe_files.require_unedited()
            self._worker.has_files = True
        name = "" if files else _import_name(type(probe))
        self._worker.send(msgspec.structs.replace(job, probe=name, files=files))
        try:
            reply = self._worker.receive(sampling.timeout_s)
            while isinstance(reply, ExtendWatchdog):
                reply = self._worker.receive(sampling.timeout_s + ESTIMATE_MARGIN * reply.seconds)
        except WorkerLost as lost:
            reply = Done(CaseResult.of(case, "failed", str(lost)), worker_usable=False)
        assert isinstance(reply, Done)
        if not reply.worker_usable:
            self._stop()
        return reply
