"""NCCL, through CuPy's binding, with every rank in this process."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from microbench.compiler import toolchain
from microbench.core.outcomes import Skip


@cache
def library() -> Any:
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        load_nvidia_dynamic_lib("nccl")  # The wheel's folder is not on the loader's path.
    except DynamicLibNotFoundError:
        driver = toolchain.driver_cuda_version()
        extra = "nccl12" if driver and driver < (13, 0) else "nccl13"
        raise Skip(f"needs NCCL: in microbench's checkout, pip install -e '.[{extra}]'") from None
    nccl = import_module("cupy.cuda.nccl")
    if not nccl.available:
        raise Skip("needs a release of NCCL that CuPy can load")
    return nccl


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
