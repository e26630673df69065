"""Every build of the tcgen05 kernel that a case can race."""

from pathlib import Path

from microbench.compiler.builder import Builder
from microbench.core import arch
from microbench.suites.gemm.tilings import tcgen05
from tests.oracle import ptx_rules

SM_100 = arch.parse("sm_100")
TILINGS = [each for dtype in tcgen05.OPCODES for each in tcgen05.builds(dtype, has_k96=False)]
K96 = [each for dtype in tcgen05.OPCODES for each in tcgen05.builds(dtype, True) if each.k96]


def name_of(tiling):
    name = f"{tiling.dtype}-{tiling.m}x{tiling.n}-{tiling.cluster_m}x{tiling.cluster_n}"
    return f"{name}-swapped" if tiling.swapped else name


def ptx_of(tilings, target=SM_100):
    with Builder(target, spare_cores=0) as builder:
        cubins = builder.build([tiling.kernel for tiling in tilings]).cubins
    files = {each: Path(cubins[each.kernel.unit]).with_suffix(".ptx") for each in tilings}
    return {each: ptx_rules.with_bare_waits(file.read_text()) for each, file in files.items()}


def expecting_fewer(byte_count):
    """An edit of the PTX by which the barriers wait for so many fewer bytes a stage."""
    return r"(mbarrier\.arrive\.expect_tx[^;]*), (\S+);", (
        rf"{{ .reg .b32 %fewer; sub.s32 %fewer, \2, {byte_count}; \1, %fewer; }}"
    )
