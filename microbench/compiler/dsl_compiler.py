"""The process in which the CuTe DSL compiles kernels.

It loads the DSL and says so. Then it reads a request from each line of its input, and answers with
the build's exit code. Each build is a fork, so neither its state nor its crash reaches the next.

A kernel's file has a function `define`, which takes the defines and returns the arguments of
`cute.compile`.
"""

import json
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType

LOG = "build.log"


def load() -> None:
    # These settings would change the machine code under one cache key.
    for name in [name for name in os.environ if name.startswith("CUTE_DSL_")]:
        del os.environ[name]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # A process that forks should have one thread.
    import_module("cutlass.cute")


def build(file: str, defines: dict[str, int | str], target: str) -> None:
    from cutlass import cute

    source = Path(file)
    # The folder is a package, whatever its name, so that the file can import those beside it.
    package = sys.modules["kernel_folder"] = ModuleType("kernel_folder")
    package.__path__ = [str(source.parent)]
    module = import_module(f"{package.__name__}.{source.stem}")
    # With no --gpu-arch, it silently builds for sm_100a.
    options = f"--gpu-arch {target} --divmod-semantics=legacy --keep-cubin --keep-ptx --dump-dir ."
    cute.compile(*module.define(**defines), options=options)


def serve(answers: int) -> None:
    os.write(answers, b"loaded\n")
    for line in sys.stdin:
        folder, *request = json.loads(line)
        if child := os.fork():
            os.write(answers, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            continue
        try:
            os.close(answers)
            os.chdir(folder)
            os.dup2(os.open(LOG, os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
            build(*request)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)


if __name__ == "__main__":
    # What the DSL or a kernel prints must not be taken for an answer.
    output = os.dup(sys.stdout.fileno())
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    load()
    serve(output)
