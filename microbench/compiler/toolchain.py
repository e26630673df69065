"""Finds NVRTC and nvdisasm, and runs them. Neither needs a driver."""

import ctypes
import re
import signal
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from microbench.core import extras
from microbench.core.arch import Arch
from microbench.core.errors import UnusableError
from microbench.core.outcomes import Failure

NO_DRIVER = (
    "No NVIDIA driver was found (libcuda.so.1 does not load). Install the driver or, in a "
    "container, start it with the GPU (docker run --gpus all)."
)


def driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports. It works with no CUDA package installed."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def install_remedy(family: str = "cu") -> str:
    """How to add the extra of this family that suits the driver, such as `cudnn13`."""
    driver = driver_cuda_version()
    return extras.remedy(f"{family}{12 if driver and driver < (13, 0) else 13}")


def _nvrtc(function: str, *arguments: Any) -> Any:
    try:
        from cuda.bindings import nvrtc

        status, *values = getattr(nvrtc, function)(*arguments)
    except (ImportError, RuntimeError) as error:
        raise UnusableError(f"NVRTC, the compiler, is missing. {install_remedy()}") from error
    if status and function != "nvrtcCompileProgram":
        raise Failure(f"{function} gave {status.name}")
    return values[0] if len(values) == 1 else values or status


def nvrtc_version() -> str:
    return "{}.{}".format(*_nvrtc("nvrtcVersion"))


@cache
def _nvdisasm() -> str:
    try:
        from cuda.pathfinder import find_nvidia_binary_utility

        path: str | None = find_nvidia_binary_utility("nvdisasm")
    except ImportError:
        path = None
    if not path:
        raise UnusableError(f"nvdisasm, which the SASS audit needs, is missing. {install_remedy()}")
    return path


def nvdisasm_version() -> str:
    command = [_nvdisasm(), "--version"]
    banner = subprocess.run(command, capture_output=True, text=True, start_new_session=True).stdout
    match = re.search(r"\bV(\d[\d.]+)", banner)
    return match[1] if match else "unknown"


def require(arch: Arch) -> dict[str, str]:
    """The tools' versions, once it is known that they can build for `arch`."""
    supported = _nvrtc("nvrtcGetSupportedArchs")
    if int(re.sub(r"\D", "", arch.target)) not in supported:
        need = "a newer one" if arch.family == "unknown" else "{}.{}".format(*arch.least_cuda)
        raise UnusableError(
            f"The compiler is too old for this GPU: NVRTC {nvrtc_version()} cannot build for "
            f"{arch.target}, which needs {need}. {install_remedy()}"
        )
    return {"nvrtc": nvrtc_version(), "nvdisasm": nvdisasm_version()}


def compile_source(source: Path, options: list[str], output: str = "CUBIN") -> bytes:
    """`output` is CUBIN or PTX."""
    # NVRTC looks for headers beside the name that it is given, so a bare one would mean the cwd.
    program = _nvrtc("nvrtcCreateProgram", source.read_bytes(), bytes(source), 0, [], [])

    def fetch(what: str) -> bytes:
        buffer = bytearray(_nvrtc(f"nvrtcGet{what}Size", program))
        _nvrtc(f"nvrtcGet{what}", program, buffer)
        return bytes(buffer)

    try:
        if _nvrtc("nvrtcCompileProgram", program, len(options), [o.encode() for o in options]):
            log = fetch("ProgramLog").decode(errors="replace").strip("\0\n ")
            for folder in [source.parent, *(o[2:] for o in options if o.startswith("-I"))]:
                log = log.replace(f"{folder}/", "")  # A run stores it.
            raise Failure(f"{source.name} does not compile: {log[:2000]}")
        return fetch(output)
    finally:
        _nvrtc("nvrtcDestroyProgram", program)
        # NVRTC 13.0 borrows Ctrl-C's handler and returns it with SA_RESTART set, after which the
        # signal no longer wakes a thread that waits on a lock.
        signal.siginterrupt(signal.SIGINT, True)


def disassemble(cubin: Path) -> bytes:
    done = subprocess.run(
        [_nvdisasm(), "--emit-json", cubin], capture_output=True, start_new_session=True
    )
    if done.returncode:
        raise Failure(f"nvdisasm cannot read the kernel: {done.stderr.decode(errors='replace')}")
    return done.stdout
