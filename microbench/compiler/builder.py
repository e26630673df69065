"""Compiles and audits kernels in the background, through an on-disk cache."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

import platformdirs

from microbench.compiler import dsl, sass, sources, toolchain
from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch
from microbench.core.errors import UnusableError
from microbench.core.files import write_whole
from microbench.core.outcomes import Failure
from microbench.core.waiting import result_of


@dataclass
class Build:
    """The compiled files of a case's kernels, and what the audit found in them."""

    cubins: dict[str, str] = field(default_factory=dict)  # By unit.
    audits: list[sass.Audit] = field(default_factory=list)


def default_cache() -> Path:
    return Path(os.environ.get("MICROBENCH_CACHE") or platformdirs.user_cache_path("microbench"))


def compile_options(kernel: Kernel, arch: Arch) -> list[str]:
    includes = [f"-I{folder}" for folder in sources.include_folders(kernel)]
    return [f"-arch={arch.target}", "-std=c++17", *includes, *kernel.options]


class Builder:
    """Compiles kernels for one architecture on a pool of threads, while earlier cases run."""

    def __init__(self, arch: Arch, cache: Path | None = None, spare_cores: int = 1) -> None:
        self.versions = toolchain.require(arch)
        self._arch = arch
        self._cache = (cache or default_cache()) / arch.target
        try:
            self._cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unwritable(error) from error
        # Spare cores are left to the worker, which is timing meanwhile.
        self._pool = ThreadPoolExecutor(max(1, min(8, len(os.sched_getaffinity(0)) - spare_cores)))
        self._closing = threading.Event()
        self._dsl = dsl.Compiler(self._closing)
        self._units: dict[str, Future[Path]] = {}
        self._audits: dict[str, sass.Audit] = {}
        self._functions = lru_cache(8)(lambda cubin: sass.parse(self._listing(cubin)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._pool.shutdown(cancel_futures=True)
        self._dsl.close()

    def start(self, kernels: Iterable[Kernel]) -> None:
        new = defaultdict(list)
        for kernel in kernels:
            if kernel.unit not in self._units:
                new[kernel.unit].append(kernel)
        for unit, of_unit in new.items():
            self._units[unit] = self._pool.submit(self._prepare, of_unit)

    def build(self, kernels: list[Kernel]) -> Build:
        """Waits for these kernels. Raises Failure if one does not compile or fails its audit, and
        Skip if one needs a DSL that cannot be used."""
        self.start(kernels)
        build = Build()
        for kernel in kernels:
            cubin = result_of(self._units[kernel.unit])
            build.cubins[kernel.unit] = str(cubin)
            if kernel.audited:
                build.audits.append(self._audit(kernel, cubin))
        return build

    def _prepare(self, of_unit: list[Kernel]) -> Path:
        """Audits ahead too, so that the GPU does not wait for that between cases."""
        cubin = self._compile(of_unit[0])
        for kernel in of_unit:
            if kernel.audited:
                with suppress(Failure):  # `build` meets it again, for this kernel's cases alone.
                    self._audit(kernel, cubin)
        return cubin

    def _audit(self, kernel: Kernel, cubin: Path) -> sass.Audit:
        if (key := repr(kernel)) not in self._audits:
            functions = self._functions(cubin)
            if kernel.name not in functions:
                raise Failure(f"{Path(kernel.file).name} has no kernel {kernel.name}")
            self._audits[key] = sass.audit(kernel, functions[kernel.name])
        return self._audits[key]

    def _compile(self, kernel: Kernel) -> Path:
        source = kernel.source
        # The DSL is pinned and brings its own assembler, so NVRTC's version does not bear on it.
        tools = "" if kernel.in_dsl else self.versions
        key = hashlib.sha256(f"{sources.digest(kernel)} {tools}".encode()).hexdigest()
        cubin = self._cache / f"{source.stem}-{key[:20]}.cubin"
        if kernel.in_dsl and not cubin.exists():
            compiled = self._dsl.compile(source, kernel.defines, self._arch.target)
            self._store(cubin.with_suffix(".ptx"), compiled.ptx.encode())
            self._store(cubin, compiled.cubin)
        elif not cubin.exists():
            options = compile_options(kernel, self._arch)
            self._store(cubin, toolchain.compile_source(source, options))
        return cubin

    def _listing(self, cubin: Path) -> bytes:
        path = cubin.with_suffix(".json")
        if not path.exists():
            self._store(path, toolchain.disassemble(cubin))
        return path.read_bytes()

    def _store(self, path: Path, data: bytes) -> None:
        """Whole or not at all, since runs on other GPUs share the cache."""
        try:
            write_whole(path, data)
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> UnusableError:
        return UnusableError(
            f"Cannot write the kernel cache {self._cache}: {error.strerror}. "
            "Set MICROBENCH_CACHE to a folder that you can write."
        )
