from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from microbench.compiler import dsl
from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch, Feature
from microbench.core.formats.block_scaled import BLOCK_SCALED
from microbench.core.records import Axes
from microbench.suites.gemm import matrix, tiled
from microbench.suites.gemm.backend import Candidate, GemmBackend, gemm_axes
from microbench.suites.gemm.model import WEIGHTS_ONLY, Gemm, is_emulated
from microbench.suites.gemm.operands import Operands, element_types
from microbench.suites.gemm.tilings import mma_sync, tcgen05, wgmma
from microbench.suites.gemm.tilings.tiling import Tiling
from microbench.suites.gemm.weights_only import builds as weights_only

DTYPES = ("bf16", "fp8", "mxfp8", "mxfp4", "nvfp4", WEIGHTS_ONLY)
NOT_EMULATED = ("mxfp8", "mxfp4")
# Runs other cards' mma.sync kernels on Hopper, in place of Hopper's own.
PORTABLE = "cute_mma_sync"
# What N and K must be multiples of: TMA's rows are whole 16-byte words.
MULTIPLES = {"bf16": (8, 8), "fp8": (8, 16), WEIGHTS_ONLY: (1, 32)}
MULTIPLES |= dict.fromkeys(BLOCK_SCALED, (8, 32))


def takes_mma_sync(axes: Axes, arch: Arch) -> bool:
    if axes["dtype"] == WEIGHTS_ONLY:
        return axes["backend"] == PORTABLE or not arch.has(Feature.WGMMA)
    if arch.has(Feature.MMA_SYNC_BLOCK_SCALED):
        return True
    # Hopper has no fp8 mma.sync, and no other kernel for NVFP4.
    offered = ("bf16", "nvfp4") if axes["backend"] == PORTABLE else ("nvfp4",)
    return arch.has(Feature.WGMMA) and axes["dtype"] in offered


def tilings(axes: Axes, arch: Arch) -> list[Tiling]:
    """Empty where we have no kernel."""
    gemm, cold = Gemm.of(axes), axes["cache"] == "cold"
    if arch.least_cuda > dsl.ASSEMBLER_CUDA:
        return []
    if takes_mma_sync(axes, arch):
        return mma_sync.tilings(gemm, is_emulated(gemm.dtype, arch), cold)
    if arch.has(Feature.WGMMA):
        return wgmma.tilings(gemm, axes["accumulate"] == "fast", cold)
    if arch.has(Feature.TCGEN05):
        return tcgen05.tilings(gemm, arch.has(Feature.FP4_K96), cold)
    return []


class Cute(GemmBackend):
    """GEMM through our own kernels, with the fastest of a few tile configurations.

    It counts 2·m·n·k operations. With no FP4 units, NVFP4 is emulated: values are expanded to bf16
    in registers. `nvfp4_bf16` does that to the weights alone, on every GPU.
    """

    name = "gemm.cute"
    version = 2
    axes = gemm_axes("cute", DTYPES, variants=(PORTABLE,))
    checked_by = {
        Feature.TCGEN05: "Not on sm_110a, which the DSL's assembler does not know. Descriptors and "
        "scale layouts are CuTe's own. The scheduler, the hand-over of a divided K's sums and the "
        "swapped stores are the code that Hopper runs. The sm_100a PTX of every build keeps our "
        "rules for fences. In a model written from the PTX ISA, it gives exact products of ragged "
        "shapes, and of a K in parts and tails over two launches. The model has no weak memory "
        "order, and leaves out the pacing of long products. The sentryward verifier finds no fault "
        "in small builds, of one block and of a pair, for bf16 and NVFP4, nor in a swapped one or "
        "one for each MX format, and, where torch is installed, proves the bf16 ones equal to the "
        "product. It sees only full tiles with an undivided K, and we have no such proof with "
        "block scales. The race that it reports in every second 64-column tile with block scales "
        "is not real: one thread issues the copy of the scales and then the MMA, which the PTX ISA "
        "orders (9.7.16.6.2)",
        Feature.FP4_K96: "The descriptors and the places of the scales equal CUTLASS's. The "
        "sm_103a PTX of every such build keeps our rules for fences, and gives exact products in "
        "the same model, whether loads come early or late, and with K in parts and tails. The "
        "verifier has no K=96",
        Feature.MMA_SYNC_BLOCK_SCALED: "The same tiles and stages are exact on Hopper: bf16 as it "
        "is, and NVFP4 with that one instruction replaced by software. In a model written from the "
        "PTX ISA, the sm_120a PTX of each bf16 build gives exact products of ragged shapes, and of "
        "a K in parts and tails over two launches. For every build of every dtype, the registers "
        "given to mma.sync make the exact product under CUTLASS's layouts; which lanes a scale "
        "selector above 0 names is from the PTX ISA alone. On full tiles with an undivided K, the "
        "sentryward verifier finds no race or deadlock in the sm_120a PTX of each NVFP4 build and "
        "of the larger MXFP8 one. It cannot check that instruction's arithmetic, and is not run on "
        "the other builds. A rule of our own checks the proxy fences",
    }

    def invalid(self, axes: Axes) -> str | None:
        return None

    def resolve(self, axes: Axes, arch: Arch) -> Axes:
        axes = super().resolve(axes, arch)
        own = axes | {"backend": "cute"}
        return own if takes_mma_sync(own, arch) else axes

    def needs(self, axes: Axes) -> Iterable[Feature]:
        if axes["dtype"] in NOT_EMULATED:
            return [Feature.BLOCK_SCALED]
        return [] if axes["dtype"] == WEIGHTS_ONLY else [Feature.TMA]

    def unsupported(self, axes: Axes, arch: Arch) -> str | None:
        gemm = Gemm.of(axes)
        if axes["backend"] == PORTABLE and not takes_mma_sync(axes, arch):
            return f"needs {WEIGHTS_ONLY}, bf16 or nvfp4 on Hopper, or sm_12x, for {PORTABLE}"
        if gemm.dtype != WEIGHTS_ONLY and not tilings(axes, arch):
            return f"needs a kernel of ours for {gemm.dtype}, which {arch.target} does not have"
        for name, multiple in zip("nk", MULTIPLES[gemm.dtype], strict=True):
            if int(axes[name]) % multiple:
                return f"needs {name} to be a multiple of {multiple}, for {gemm.dtype}"
        return None

    def reorders_weights(self, axes: Axes, arch: Arch) -> bool:
        return axes["dtype"] == WEIGHTS_ONLY and not takes_mma_sync(axes, arch)

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        gemm = Gemm.of(axes)
        preparing = matrix.kernels(element_types(gemm.dtype)[1] in BLOCK_SCALED)
        if gemm.dtype == WEIGHTS_ONLY:
            return preparing + weights_only.kernels(gemm, arch, self.reorders_weights(axes, arch))
        return preparing + [build.kernel for build in tilings(axes, arch)]

    @contextmanager
    def candidates(self, operands: Operands, fast_accumulate: bool) -> Iterator[list[Candidate]]:
        bench, axes = operands.bench, operands.bench.result.axes
        if axes["dtype"] == WEIGHTS_ONLY:
            yield weights_only.candidates(operands)
        else:
            bench.note(library=f"CuTe DSL {dsl.VERSION}")
            builds = tilings(axes, bench.device.arch)
            yield [
                Candidate(str(each), tiled.launcher(each.tiling, operands, each.division))
                for each in tiled.raced(builds, operands, axes["cache"] == "cold")
            ]
