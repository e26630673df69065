"""Compiles a CuTe DSL kernel to a cubin, which then loads and launches like any other.

The DSL runs in a process of its own, so that a run needs it only for what is not built yet, and a
broken one costs only its own cases.
"""

import json
import math
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from microbench.compiler import dsl_compiler
from microbench.core import extras
from microbench.core.outcomes import Failure, Skip
from microbench.core.waiting import POLL_S

PACKAGE, VERSION = "nvidia-cutlass-dsl", "4.9.0"
ASSEMBLER_CUDA = (12, 9)  # Of the assembler that the DSL brings, whatever NVRTC is installed.
LEAST_DRIVER = 575  # The first for that CUDA, and the oldest that NVIDIA supports the DSL on.
REMEDY = extras.remedy("cute")
TIMEOUT_S = 600


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str


def driver_problem(driver_cuda: str) -> str | None:
    """Why the DSL's kernels cannot be used on a driver for this CUDA version, such as "12.4"."""
    if tuple(map(int, driver_cuda.split("."))) >= ASSEMBLER_CUDA:
        return None
    return (
        f"needs driver {LEAST_DRIVER} or later for the CuTe DSL's kernels, and this one supports "
        f"only CUDA {driver_cuda}. Upgrade the driver."
    )


def _require_installed() -> None:
    try:
        installed = metadata.version(PACKAGE)
    except metadata.PackageNotFoundError:
        raise Skip(f"needs the CuTe DSL, which is not installed. {REMEDY}") from None
    if installed != VERSION:
        raise Skip(f"needs the CuTe DSL {VERSION}, and {installed} is installed. {REMEDY}")


class _Server:
    """A process that has loaded the DSL, and builds one kernel at a time."""

    def __init__(self, cancel: threading.Event) -> None:
        _require_installed()
        self._cancel = cancel
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", dsl_compiler.__file__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
            if self._answer():
                return
            log.seek(0)
            cause = log.read().strip().rpartition("\n")[2]
        raise Skip(
            f"needs the CuTe DSL, which does not load ({cause or self._exit_code}). Uninstall each "
            f"{PACKAGE} package that `pip list` shows. {REMEDY}"
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def _exit_code(self) -> str:
        return f"exit code {self._process.returncode}"

    def compile(self, source: Path, defines: Mapping[str, int | str], target: str) -> Compiled:
        assert self._process.stdin
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            request = [name, str(source), dict(defines), target]
            self._process.stdin.write(f"{json.dumps(request)}\n".encode())
            folder, code = Path(name), self._answer()
            if not code:
                raise Failure(f"the process that compiles {source.name} ended ({self._exit_code})")
            if int(code):
                log = (folder / dsl_compiler.LOG).read_text(errors="replace")
                log = log.replace(f"{source.parent}/", "").strip()  # A run stores it.
                cause = log[-2000:] or f"exit code {code}"
                raise Failure(f"{source.name} does not compile: {cause}")
            (cubin,), (ptx,) = folder.glob("*.cubin"), folder.glob("*.ptx")
            return Compiled(cubin.read_bytes(), ptx.read_text().rstrip("\0"))

    def _answer(self) -> str:
        """The next line that it writes. If there is none, the process has been ended."""
        assert self._process.stdout
        line = ""
        try:
            with selectors.DefaultSelector() as output:
                output.register(self._process.stdout, selectors.EVENT_READ)
                for _ in range(math.ceil(TIMEOUT_S / POLL_S)):
                    if self._cancel.is_set():
                        raise CancelledError
                    if output.select(POLL_S):
                        line = self._process.stdout.readline().decode().strip()
                        return line
            raise Skip(f"needs the CuTe DSL, which gave no answer within {TIMEOUT_S} s")
        finally:
            if not line:
                self.close()

    def close(self) -> None:
        """Ends it and any build under way. It has a session of its own, so only we can."""
        with self._process:
            if self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGKILL)


class Compiler:
    """Keeps a server for each thread that compiles: loading the DSL takes as long as a build."""

    def __init__(self, cancel: threading.Event) -> None:
        self._cancel = cancel
        self._servers: dict[int, _Server] = {}

    def compile(self, source: Path, defines: Mapping[str, int | str], target: str) -> Compiled:
        thread = threading.get_ident()
        if thread in self._servers and not self._servers[thread].alive:
            self._servers.pop(thread).close()
        if thread not in self._servers:
            self._servers[thread] = _Server(self._cancel)
        return self._servers[thread].compile(source, defines, target)

    def close(self) -> None:
        for server in self._servers.values():
            server.close()


def require_loading() -> None:
    """Raises Skip, with the remedy, unless the pinned DSL is installed and loads."""
    _Server(threading.Event()).close()
