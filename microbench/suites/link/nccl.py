"""NCCL, through CuPy's binding, with every rank in this process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from microbench.compiler import toolchain
from microbench.core.outcomes import Skip

SYSTEM_ERROR = 2  # ncclSystemError
WHERE_TO_LOOK = "To see why, run it with NCCL_DEBUG=WARN NCCL_DEBUG_FILE=nccl.log."
SMALL_SHARED_MEMORY = "In a container, /dev/shm is often too small: give Docker --shm-size=1g."


@cache
def absence() -> str | None:
    """How to install NCCL, if it cannot be found."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        load_nvidia_dynamic_lib("nccl")  # The wheel's folder is not on the loader's path.
    except DynamicLibNotFoundError:
        return f"needs NCCL. {toolchain.install_remedy('nccl')}"
    return None


@cache
def library() -> Any:
    if reason := absence():
        raise Skip(reason)
    nccl = import_module("cupy.cuda.nccl")
    if not nccl.available:
        raise Skip("needs a release of NCCL that CuPy can load")
    return nccl


@contextmanager
def errors_explained() -> Iterator[None]:
    """NCCL's errors name no cause. They stay errors, so that the worker is replaced."""
    error_of_nccl = library().NcclError
    try:
        yield
    except error_of_nccl as error:
        hints = [SMALL_SHARED_MEMORY] if error.status == SYSTEM_ERROR else []
        raise RuntimeError(" ".join([f"{error}.", *hints, WHERE_TO_LOOK])) from error


def version() -> str:
    number = library().get_version()
    return f"{number // 10000}.{number % 10000 // 100}.{number % 100}"


@cache
def settings() -> str:
    """The names of the user's variables that steer NCCL. Their values may name machines."""
    names = (name for name in os.environ if name.startswith("NCCL_"))
    unrelated = ("NCCL_DEBUG", "NCCL_VERSION", "NCCL_HOME")
    return ", ".join(sorted(name for name in names if not name.startswith(unrelated)))


@cache
def communicators(ordinals: tuple[int, ...]) -> list[Any]:
    """One for each GPU. They take seconds to make, so they last as long as the worker.

    After an error or a hang the worker is ended, which frees them where aborting them may hang too.
    """
    settings()  # Before ours is added.
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")  # No rank is on another machine.
    return list(library().NcclCommunicator.initAll(list(ordinals)))
