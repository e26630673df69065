import numpy as np

from microbench.analysis import limits
from microbench.gpu.bench import Bench
from microbench.probes.probe import Axis, Probe
from microbench.results.records import Axes
from microbench.units import GIB, KIB, MIB

DIRECTIONS = ("host_to_device", "device_to_host")


class Host(Probe):
    """Transfers between pinned host memory and the GPU, by the copy engines.

    It counts the bytes of one copy, which are compared on arrival.
    """

    name = "bandwidth.host"
    shares_host_link = True
    axes = (
        Axis("direction", DIRECTIONS, choices=DIRECTIONS),
        Axis("transfer", (128 * MIB,), least=KIB, most=4 * GIB),
    )

    def measure(self, axes: Axes, bench: Bench) -> None:
        gpu, count = bench.gpu, int(axes["transfer"])
        inward = axes["direction"] == "host_to_device"
        bench.require_memory(count)
        bench.timer.allow(count / 1e8)
        sent = bench.rng.integers(2**64, size=count // 8 + 1, dtype=np.uint64).view(np.uint8)[
            :count
        ]
        pinned = gpu.pinned(count)
        pinned[:] = sent if inward else ~sent
        on_device = gpu.empty(count) if inward else gpu.upload(sent)

        def launch(_: int) -> None:
            if inward:
                gpu.copy_in(on_device, pinned)
            else:
                gpu.copy_out(pinned, on_device)

        launch(0)
        gpu.wait()
        bench.check_equal("every byte arrived", on_device.get() if inward else pinned, sent)
        bench.record_rate("bandwidth", bench.time(launch), count, "GB/s", limits.pcie(bench.device))
