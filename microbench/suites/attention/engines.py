"""cuDNN's engines for one graph: compiled by other processes, then loaded and raced in this one.

Compiling an engine takes about a second, and cuDNN's Python binding holds the interpreter lock
meanwhile, so a thread would stop the cases that are being measured. The other processes are shown
no GPU, so they cannot disturb it.
"""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from microbench.compiler import toolchain
from microbench.core.outcomes import Failure, Skip
from microbench.harness.context import DeviceArray, Gpu
from microbench.harness.stopwatch import Launch
from microbench.harness.timing import Timing
from microbench.suites.attention import graphs
from microbench.suites.attention.gradients import Gradients
from microbench.suites.attention.graphs import Pass, Plans, Request, Slot
from microbench.suites.attention.operands import Operands
from microbench.suites.attention.shape import Shape

PLANNING_S, LONGEST_PLANNING_S = 20, 100  # What the watchdog should expect, and a limit.
CORES_A_PLANNER, MOST_PLANNERS = 4, 4
# Weights are at most 1, or 16 in engines that raise their base lazily, and fp8 holds up to 448.
WEIGHT_SCALE = 16.0
SCALES = {
    **dict.fromkeys((Slot.DESCALE_Q, Slot.DESCALE_K, Slot.DESCALE_V), 1.0),
    **{Slot.SCALE_S: WEIGHT_SCALE, Slot.DESCALE_S: 1 / WEIGHT_SCALE},
    **{Slot.LARGEST_S: 0.0, Slot.LARGEST_O: 0.0},
}

_planned: dict[Request, Future[Plans]] = {}


def _library() -> Any:
    try:
        return graphs.library()
    except (ImportError, OSError, RuntimeError) as error:
        raise Skip(f"needs cuDNN. {toolchain.install_remedy('cudnn')}") from error


@cache
def _planners() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0))
    return ThreadPoolExecutor(min(max(1, cores // CORES_A_PLANNER), MOST_PLANNERS))


def _plan_elsewhere(request: Request) -> Plans:
    done = subprocess.run(
        [sys.executable, "-P", "-c", f"from {graphs.__name__} import main; main()"],
        input=msgspec.msgpack.encode(request),
        capture_output=True,
        timeout=LONGEST_PLANNING_S,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Failure(f"cuDNN's compiler died (exit code {done.returncode}). {last_words}")
    return msgspec.msgpack.decode(done.stdout, type=Plans)


@cache
def _properties() -> str:
    import cupy

    return str(_library().create_device_properties(cupy.cuda.Device().id).serialize())


def plan(gpu: Gpu, shape: Shape, computes: Pass) -> Future[Plans]:
    """Starts to compile the graph's engines, unless that has begun already."""
    major, minor = gpu.device.capability
    request = Request(shape, computes, _properties(), 10 * major + minor)
    if request not in _planned:
        _planned[request] = _planners().submit(_plan_elsewhere, request)
    return _planned[request]


@cache
def _handle(stream: int) -> Any:
    cudnn = _library()
    handle = cudnn.create_handle()
    cudnn.set_stream(handle, stream)
    return handle


def version() -> str:
    return f"cuDNN {_library().backend_version_string()}"


def require(gpu: Gpu, shape: Shape, computes: Pass) -> Plans:
    """Waits for the graph's engines. With none, the case is skipped."""
    plans = plan(gpu, shape, computes).result()
    if plans.engines:
        return plans
    if plans.broken:
        raise Failure(f"{version()} cannot compile its engines: {plans.refusal[:300]}")
    # A refusal by every engine lists each one's reasons, which are of no use to a reader.
    why = "" if re.search("engine config", plans.refusal) else f" ({plans.refusal[:200]})"
    raise Skip(
        f"{version()} has no engine for this case on {gpu.device.arch.target}{why}. "
        "A later cuDNN may have one"
    )


class Engine(NamedTuple):
    name: str
    launch: Launch


def load(plans: Plans, operands: Operands, gradients: Gradients | None = None) -> list[Engine]:
    gpu, shape, cudnn = operands.bench.gpu, operands.shape, _library()
    handle, loaded = _handle(gpu.stream.ptr), {}
    for name, serialised in plans.engines.items():
        loaded[name] = cudnn.pygraph(handle=handle)
        loaded[name].deserialize(handle, list(serialised))
    workspace_bytes = max(1, *(graph.get_workspace_size() for graph in loaded.values()))
    workspace = gpu.zeros(workspace_bytes)
    arrays: dict[Slot, DeviceArray] = {
        **{Slot.Q: operands.q.array, Slot.OUT: operands.out.array},
        Slot.SCALE_O: operands.out_scale,
        Slot.Q_LENGTHS: gpu.upload(shape.q_lengths.astype(np.int32)),
        Slot.KV_LENGTHS: gpu.upload(shape.kv_lengths.astype(np.int32)),
        **{slot: gpu.upload(np.array([scale], np.float32)) for slot, scale in SCALES.items()},
    }
    if shape.page_size:
        arrays |= dict.fromkeys((Slot.K_TABLE, Slot.V_TABLE), operands.table)
    if gradients:
        arrays |= {Slot.STATS: gradients.stats, Slot.D_OUT: gradients.d_out.array}
        arrays |= {Slot.DQ: gradients.dq.array, Slot.DK: gradients.dk.array}
        arrays |= {Slot.DV: gradients.dv.array}

    def launcher(graph: Any) -> Launch:
        def launch(turn: int) -> None:
            pointers = {slot: array.data.ptr for slot, array in arrays.items()}
            pointers |= {Slot.K: operands.k.pointer(turn), Slot.V: operands.v.pointer(turn)}
            given = {int(slot): pointers[slot] for slot in plans.slots}
            graph.execute(given, workspace.data.ptr, handle=handle)

        return launch

    return [Engine(name, launcher(graph)) for name, graph in loaded.items()]


def tuned_timing(
    engines: list[Engine], operands: Operands, checked_timing: Callable[[Launch], Timing]
) -> Timing:
    bench = operands.bench
    race = bench.timer.fastest([engine.launch for engine in engines], operands.copies)
    race, timing = race.timed(lambda i: checked_timing(engines[i].launch), bench.result.checks)
    bench.note(library=version(), algorithm=engines[race.winner].name, tuning=str(race))
    return timing
