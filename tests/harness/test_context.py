"""What reaches the driver when a kernel is launched."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from microbench.compiler import toolchain
from microbench.harness import context


@pytest.mark.parametrize(
    ("cuda", "target", "cluster", "expected"),
    [
        ((12, 2), 90, 1, []),
        ((12, 2), 90, 2, ["DIMENSION"]),
        ((12, 3), 90, 2, ["SERIALIZATION", "DIMENSION"]),
        ((13, 0), 100, 1, ["SERIALIZATION"]),
        ((13, 0), 80, 1, []),
    ],
)
def test_a_launch_is_early_only_where_a_graph_can_hold_it(
    monkeypatch, cuda, target, cluster, expected
):
    cupy, driver = pytest.importorskip("cupy"), pytest.importorskip("cuda.bindings.driver")
    given = []

    def launch(config, *arguments):
        attributes = config.attrs[: config.numAttrs]
        given.extend(each.id.name.rpartition("_")[2] for each in attributes)
        return (0,)

    monkeypatch.setattr(toolchain, "driver_cuda_version", lambda: cuda)
    uncached = context.driver_can_launch_early.__wrapped__
    monkeypatch.setattr(context, "driver_can_launch_early", uncached)
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda: SimpleNamespace(ptr=0))
    monkeypatch.setattr(driver, "cuLaunchKernelEx", launch)
    raw = SimpleNamespace(binary_version=target, kernel=SimpleNamespace(ptr=0))
    context.Function(raw, 0).launch_early(2, 32, [], cluster)
    assert given == expected


def test_selecting_a_gpu_leaves_current_the_stream_that_was():
    current = []

    def stream(name):
        made = SimpleNamespace(name=name, use=lambda: current.append(made))
        return made

    gpu = object.__new__(context.Gpu)
    gpu.stream, gpu._selected = stream("ours"), nullcontext
    gpu._cupy = SimpleNamespace(cuda=SimpleNamespace(get_current_stream=lambda: current[-1]))
    stream("earlier").use()
    with gpu.selected():
        assert current[-1] is gpu.stream
    assert current[-1].name == "earlier"
