"""An open GPU: memory, kernels and one stream, through CuPy.

Only CuPy's allocation, copies and launches are used. Its array arithmetic would compile kernels
of its own, which costs seconds and needs the CUDA headers.
"""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import DTypeLike, NDArray

from microbench.compiler import toolchain
from microbench.compiler.kernel import Kernel
from microbench.core.errors import UnusableError
from microbench.core.outcomes import Skip
from microbench.core.units import KIB, size
from microbench.harness import device

DeviceArray = Any  # cupy.ndarray
# NaN in every floating-point format that we write, and -1 as an integer.
POISON = 0xFF
# Older drivers cannot capture an early launch in a graph, which is how all work is timed.
EARLY_LAUNCH_CUDA = (12, 3)
# From here on, an event can be recorded on all of a context's streams, and awaited by them all.
CONTEXT_EVENTS_CUDA = (12, 5)


@cache
def driver_can_launch_early() -> bool:
    """Whether the driver supports programmatic dependent launch inside a graph."""
    return (toolchain.driver_cuda_version() or (0, 0)) >= EARLY_LAUNCH_CUDA


@contextmanager
def _needing_packages() -> Iterator[None]:
    try:
        yield
    except (ImportError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UnusableError(
            f"A CUDA package is missing or broken ({cause}). {toolchain.install_remedy()}"
        ) from error


class Function:
    """A loaded kernel. Python numbers arrive as 64-bit; pass NumPy scalars for narrower ones."""

    def __init__(self, raw: Any, shared_bytes: int) -> None:
        self.raw = raw
        self.shared_bytes = shared_bytes
        if shared_bytes:
            raw.max_dynamic_shared_size_bytes = shared_bytes

    def __call__(self, blocks: int, threads: int, *arguments: Any) -> None:
        self.raw((blocks,), (threads,), arguments, shared_mem=self.shared_bytes)

    def launch_early(
        self, blocks: int, threads: int, arguments: Sequence[Any], cluster: int = 1
    ) -> None:
        """Lets the kernel start while the one before it ends, so it must wait for that one before
        it touches memory. Where `Gpu.can_launch_early` is false, this is a plain launch. The
        arguments are NumPy values."""
        import cupy
        from cuda.bindings import driver

        early, clustered = driver.CUlaunchAttribute(), driver.CUlaunchAttribute()
        names = driver.CUlaunchAttributeID
        early.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early.value.programmaticStreamSerializationAllowed = 1
        clustered.id = names.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        shape = clustered.value.clusterDim
        shape.x, shape.y, shape.z = cluster, 1, 1
        attributes = [early] if self.raw.binary_version >= 90 and driver_can_launch_early() else []
        if cluster > 1:
            attributes.append(clustered)

        config = self._config(blocks, threads)
        config.hStream = cupy.cuda.get_current_stream().ptr
        config.attrs, config.numAttrs = attributes, len(attributes)
        values = [np.asarray(argument) for argument in arguments]
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        device.checked(
            driver.cuLaunchKernelEx(config, self.raw.kernel.ptr, pointers.ctypes.data, 0)
        )

    def _config(self, blocks: int, threads: int) -> Any:
        from cuda.bindings import driver

        config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.sharedMemBytes = self.shared_bytes
        return config

    def prefer_l1(self) -> None:
        """Gives L1 all that it can have of the array that it shares with shared memory."""
        self.raw.preferred_shared_memory_carveout = 0

    def prefer_shared(self) -> None:
        """The reverse: shared memory gets all that it can, whatever this kernel needs."""
        self.raw.preferred_shared_memory_carveout = 100

    def blocks_per_sm(self, threads: int) -> int:
        """How many blocks can really be resident together."""
        from cuda.bindings import driver

        occupancy = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return int(device.checked(occupancy(self.raw.kernel.ptr, threads, self.shared_bytes)))

    def resident_clusters(self, threads: int, cluster: int) -> int:
        """For a kernel with these `__cluster_dims__`. It is often fewer than SMs ÷ size."""
        from cuda.bindings import driver

        config = self._config(cluster, threads)
        return int(device.checked(driver.cuOccupancyMaxActiveClusters(self.raw.kernel.ptr, config)))

    def cluster(self, threads: int, blocks: int) -> int:
        """Makes later launches run in clusters of `blocks`, for a kernel with no cluster size of
        its own. Returns how many can be resident together: 0 if the GPU refuses the size.
        """
        from cuda.bindings import driver

        settings = {
            "NON_PORTABLE_CLUSTER_SIZE_ALLOWED": 1,
            "REQUIRED_CLUSTER_WIDTH": blocks,
            "REQUIRED_CLUSTER_HEIGHT": 1,
            "REQUIRED_CLUSTER_DEPTH": 1,
        }
        try:
            for name, value in settings.items():
                key = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
                device.checked(driver.cuFuncSetAttribute(self.raw.kernel.ptr, key, value))
            return self.resident_clusters(threads, blocks)
        except device.DriverError as error:
            if "INVALID_CLUSTER_SIZE" in str(error):
                return 0
            raise


class Gpu:
    """One open GPU: its facts and telemetry, its memory, and the stream on which we launch.

    `wanted` is CUDA's ordinal or the start of a UUID. A worker has its process to itself, so
    opening the GPU makes it and our stream current for good. With `borrowed`, the process is the
    caller's: nothing is made current outside `borrow`, and no library is loaded until it is used.

    Work is enqueued in order and returns at once. An array's `get` waits for it, as `wait` does.
    """

    def __init__(self, wanted: str, borrowed: bool = False) -> None:
        self._cuda_version = device.require_driver()
        with _needing_packages():
            import cupy
            import pynvml
            from cuda.bindings import driver

            self._require_supported(cupy.cuda.runtime.runtimeGetVersion() // 1000)
        self._cupy, self._driver = cupy, driver
        self.ordinal, self.device, self.telemetry = device.find(wanted, driver, pynvml)
        self.can_launch_early = self.device.capability >= (9, 0) and driver_can_launch_early()
        self.can_order_streams = self._cuda_version >= CONTEXT_EVENTS_CUDA
        self.platform = {
            "python": platform.python_version(),
            "driver": self.telemetry.driver_version() or "unknown",
            "cuda": "{}.{}".format(*self._cuda_version),
            "cupy": cupy.__version__,
        }
        self._modules: dict[str, Any] = {}
        self._pool = cupy.get_default_memory_pool()
        try:
            with self._selected():
                self.stream = cupy.cuda.Stream(non_blocking=True)
                self._event = cupy.cuda.Event(disable_timing=True)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise UnusableError(
                f"{self.device.name} cannot be opened ({error}). See in `nvidia-smi` whether "
                "another process holds it or its memory, or choose another GPU with --device."
            ) from error
        if borrowed:  # The caller may have opened the GPU already, and is no other process.
            processes = self.telemetry.processes()
            others = None if processes is None else max(0, processes - 1)
            self.device = structs.replace(self.device, other_processes=others)
        else:
            self.software  # noqa: B018  A broken library is reported before any case runs.
            cupy.cuda.Device(self.ordinal).use()
            self.stream.use()

    def _require_supported(self, packages_major: int) -> None:
        if packages_major > self._cuda_version[0]:
            raise UnusableError(
                f"The installed packages are for CUDA {packages_major}, and the driver supports "
                f"only {self._cuda_version[0]}. Make a new environment. "
                f"{toolchain.install_remedy()}"
            )

    @cached_property
    def software(self) -> dict[str, str]:
        """The versions in `platform`, and that of cuBLASLt, which this loads."""
        with _needing_packages():
            from nvmath.bindings import cublasLt

            library = cublasLt.get_version()
        self._require_supported(library // 10000)
        version = f"{library // 10000}.{library % 10000 // 100}.{library % 100}"
        return self.platform | {"cublaslt": version}

    @contextmanager
    def _selected(self) -> Iterator[None]:
        """Restores the context, since restoring an ordinal would open a GPU that nobody uses."""
        earlier = device.checked(self._driver.cuCtxGetCurrent())
        self._cupy.cuda.Device(self.ordinal).use()
        try:
            yield
        finally:
            if int(earlier):
                self._driver.cuCtxSetCurrent(earlier)

    @contextmanager
    def selected(self) -> Iterator[None]:
        """In a worker with several GPUs, makes this one and our stream on it current."""
        with self._selected():
            # CuPy's `with stream` would leave the default stream current afterwards.
            earlier = self._cupy.cuda.get_current_stream()
            self.stream.use()
            try:
                yield
            finally:
                earlier.use()

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        """Makes this GPU, our stream and a memory pool of our own current in CuPy until the block
        ends. It yields the stream that was current, which is the caller's."""
        with self._selected():
            theirs, shared_pool = self._cupy.cuda.get_current_stream(), self._pool
            self._pool = self._cupy.cuda.MemoryPool()
            try:
                with self.stream, self._cupy.cuda.using_allocator(self._pool.malloc):
                    yield theirs
            finally:
                self.release_memory()
                self._pool = shared_pool

    def release_memory(self) -> None:
        """Gives the pool's unused blocks back to the driver, for other libraries to have."""
        self._pool.free_all_blocks()

    def load(self, kernel: Kernel, cubin: str) -> Function:
        """The kernel from a compiled file, which is loaded once. A probe uses `Bench.load`."""
        if cubin not in self._modules:
            self._modules[cubin] = self._cupy.RawModule(path=cubin)
        return Function(self._modules[cubin].get_function(kernel.name), kernel.shared_bytes)

    def set_constant(self, cubin: str, name: str, host: NDArray[Any]) -> None:
        """Writes the start of a `__constant__` array of a loaded module."""
        pointer = self._modules[cubin].get_global(name)
        self._cupy.ndarray(host.shape, host.dtype, pointer).set(host)

    def free_bytes(self) -> int:
        """What a case can have, with the blocks that earlier cases left in the pool."""
        pooled = self._pool.free_bytes()
        if self.device.integrated:
            # CUDA counts the page cache as used there, though it gives way to an allocation.
            _, _, available = Path("/proc/meminfo").read_text().partition("MemAvailable:")
            return int(available.split()[0]) * KIB + int(pooled)
        return int(self._cupy.cuda.runtime.memGetInfo()[0] + pooled)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.uint8) -> DeviceArray:
        """A new array with every byte 0xFF, so that an element that nothing writes fails its
        check. It raises Skip if there is no room."""
        try:
            array = self._cupy.empty(shape, dtype)
        except self._cupy.cuda.memory.OutOfMemoryError:
            need = int(np.prod(shape, dtype=float)) * np.dtype(dtype).itemsize
            raise Skip(
                f"needs another {size(need)} of GPU memory; {size(self.free_bytes())} is free"
            ) from None
        self.fill(array, POISON)
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.uint8) -> DeviceArray:
        array = self.empty(shape, dtype)
        self.fill(array, 0)
        return array

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        """A copy of a NumPy array on the GPU."""
        array = self.empty(host.shape, host.dtype)
        array.set(np.ascontiguousarray(host))
        return array

    def view(
        self,
        buffer: DeviceArray,
        offset: int,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        strides: tuple[int, ...],
    ) -> DeviceArray:
        """An array over part of `buffer`. The offset and the strides are in bytes."""
        return self._cupy.ndarray(shape, dtype, buffer.data + offset, strides)

    def fill(self, array: DeviceArray, byte: int) -> None:
        """Sets every byte of a contiguous array."""
        array.data.memset_async(byte, array.nbytes, self.stream)

    def copy(self, target: DeviceArray, source: DeviceArray) -> None:
        target.data.copy_from_device_async(source.data, source.nbytes, self.stream)

    def pinned(self, count: int) -> NDArray[np.uint8]:
        """Page-locked host memory, which the copy engines can reach directly."""
        try:
            return np.frombuffer(self._cupy.cuda.alloc_pinned_memory(count), np.uint8, count)
        except self._cupy.cuda.runtime.CUDARuntimeError:
            raise Skip(f"needs {size(count)} of page-locked host memory") from None

    def copy_in(self, target: DeviceArray, pinned: NDArray[Any]) -> None:
        self.transfer(target.data.ptr, pinned.ctypes.data, pinned.nbytes)

    def copy_out(self, pinned: NDArray[Any], source: DeviceArray) -> None:
        self.transfer(pinned.ctypes.data, source.data.ptr, pinned.nbytes)

    def transfer(self, target: int, source: int, count: int) -> None:
        """Copies bytes between two addresses. Unlike CuPy's own copies to and from the host, it
        can be captured in a graph."""
        runtime = self._cupy.cuda.runtime
        runtime.memcpyAsync(target, source, count, runtime.memcpyDefault, self.stream.ptr)

    def wait(self) -> None:
        """Returns once our stream's work is done."""
        self.stream.synchronize()

    def wait_for_all(self) -> None:
        """Returns once the work of every stream in this process is done."""
        self._cupy.cuda.runtime.deviceSynchronize()

    def lead_all(self) -> None:
        """Later work on any stream waits for what our stream holds now. The host does not wait.
        This and `follow_all` need `can_order_streams`."""
        self._event.record(self.stream)
        context = device.checked(self._driver.cuCtxGetCurrent())
        device.checked(self._driver.cuCtxWaitEvent(context, self._event.ptr))

    def follow_all(self) -> None:
        """Later work on our stream waits for what every stream holds now."""
        context = device.checked(self._driver.cuCtxGetCurrent())
        device.checked(self._driver.cuCtxRecordEvent(context, self._event.ptr))
        self.stream.wait_event(self._event)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Records what `enqueue` launches as a graph, and returns what replays it."""
        self.stream.begin_capture()
        enqueue()
        graph = self.stream.end_capture()
        graph.upload(self.stream)
        return lambda: graph.launch(self.stream)
