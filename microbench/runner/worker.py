"""The process that holds the GPU and measures one case after another."""

import os
import pkgutil
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from microbench.core import user_code
from microbench.core.errors import MicrobenchError
from microbench.core.outcomes import Failure, Skip
from microbench.core.records import CaseResult
from microbench.core.registry import all_probes
from microbench.harness import device, inventory
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu
from microbench.harness.probe import Probe
from microbench.runner import probe_files
from microbench.runner.messages import Done, ExtendWatchdog, Job, Ready, Refused, Reply, Visible

IMPORT_S = 30  # A user's file may import torch from a cold disk.
_open_files = ExitStack()  # They stay loaded until the worker ends.


def _probe(job: Job, extend_watchdog: Callable[[float], None]) -> Probe:
    if set(map(Path, job.files)) - set(probe_files.paths()):
        extend_watchdog(IMPORT_S)
        _open_files.enter_context(probe_files.loaded(job.files))
        extend_watchdog(0)
    return pkgutil.resolve_name(job.probe)() if job.probe else all_probes()[job.case.probe]


def measure(
    gpus: list[Gpu], job: Job, extend_watchdog: Callable[[float], None], first: bool
) -> Done:
    result = CaseResult.of(job.case, "ok")
    bench, *peers = (
        Bench(gpu, result, cubins, job.sampling, extend_watchdog)
        for gpu, cubins in zip(gpus, [job.cubins, *job.peer_cubins], strict=True)
    )
    bench.ranks += peers
    try:
        probe = _probe(job, extend_watchdog)
        if first or job.wake:
            bench.wake()
        probe.measure(job.case.axes, bench)
        if not result.metrics:
            raise Failure("the probe recorded nothing")
    except Exception as error:
        result.metrics = []
        result.status = "skipped" if isinstance(error, Skip) else "failed"
        users = probe_files.sources(map(Path, job.files))
        if isinstance(error, Skip | Failure):
            result.reason = user_code.without_folders(str(error), users)
            return Done(result, bench.arrays)  # They may show how it came to fail.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}:{frame.lineno}"
        result.reason = (
            user_code.explain(error, users) or f"{type(error).__name__}: {error} (at {where})"
        )
        # After a fault, every CUDA call in this process fails.
        return Done(result, worker_usable=False)
    if processes := max(gpu.telemetry.processes() or 0 for gpu in gpus):
        result.other_processes = processes - 1
    return Done(result, bench.arrays)


def prepare(gpu: Gpu, job: Job, extend_watchdog: Callable[[float], None]) -> Done:
    with suppress(Exception):  # Measuring the case meets the same error, and reports it.
        _probe(job, extend_watchdog).prepare(job.case.axes, gpu)
    return Done(CaseResult.of(job.case, "ok"))


def _stay_near(gpu: Gpu) -> None:
    """Keeps to those of our CPUs that are on the GPU's NUMA node, and so to that node's memory."""
    near = gpu.telemetry.cpus() & os.sched_getaffinity(0)
    if len(near) > 1:  # Several workers could be left to share a single one.
        os.sched_setaffinity(0, near)


def _read_jobs(jobs: "queue.Queue[bytes]") -> None:
    for line in sys.stdin.buffer:
        jobs.put(line)
    # The supervisor is gone, even if by kill -9: free the GPU, though a kernel may be running.
    os._exit(0)


def serve(
    open_gpu: Callable[[str], Gpu],
    *wanted: str,
    visible: Callable[[], list[str]] = device.visible,
    missing: Callable[[list[str]], list[str]] = inventory.missing,
) -> None:
    """With no GPU wanted, it only lists them."""
    # Replies get the real stdout. Whatever a probe or a library prints goes to stderr.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(message: Reply) -> None:
        replies.write(msgspec.json.encode(message) + b"\n")
        replies.flush()

    jobs: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_read_jobs, args=(jobs,), daemon=True).start()
    try:
        if not wanted:
            uuids = visible()
            reply(Visible(uuids, missing(uuids)))
            os._exit(0)
        # Opening a GPU makes it current, so the first is opened last.
        gpu, *peers = [open_gpu(each) for each in reversed(wanted)][::-1]
    except MicrobenchError as error:
        reply(Refused(str(error), error.exit_code))
        os._exit(0)
    if not peers:
        _stay_near(gpu)
    reply(Ready(gpu.device, gpu.software, [peer.device for peer in peers]))

    def extend_watchdog(seconds: float) -> None:
        reply(ExtendWatchdog(seconds))

    first = True
    while True:
        job = msgspec.json.decode(jobs.get(), type=Job)
        if job.prepare_only:
            reply(prepare(gpu, job, extend_watchdog))
        else:
            reply(measure([gpu, *peers], job, extend_watchdog, first))
            first = False


if __name__ == "__main__":
    try:
        serve(Gpu, *sys.argv[1:])
    finally:
        traceback.print_exc()
        os._exit(1)
