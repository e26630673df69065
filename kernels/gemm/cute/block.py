"""What every kernel is given, and how the DSL is made to compile one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from cutlass import Float32, GridConstant, Int32, Int64, Uint8, cute
from cutlass.experimental.cuda import TensorMap, create_tensor_map_tiled

from .config import SWIZZLE_ALIGNMENT, Config
from .pipeline import Ring
from .scheduler import Divided, Listed, Schedule

AnyConfig = TypeVar("AnyConfig", bound=Config, covariant=True)


class Edge(NamedTuple):
    """Where a dense operand ends. TMA is slow to fill rows beyond it with zeros, so the last box is
    loaded through a map whose boxes are just as short. The rest of the stage keeps what it held,
    which reaches only outputs that are never stored."""

    rows: Int32
    map: TensorMap


@dataclass(frozen=True)
class Block(Generic[AnyConfig]):
    """One block's view of the product. TMA reads zeros outside a map, and writes nothing there."""

    config: AnyConfig
    a: TensorMap
    b: TensorMap
    d: TensorMap
    a_scales: TensorMap
    b_scales: TensorMap
    alpha: Float32
    schedule: Schedule
    shared: cute.Pointer
    shared_address: Int32
    box_rows: Int32 = None  # A grouped build loads A in as many boxes as a tile's rows need.
    edges: tuple[Edge, ...] = ()  # Of A and of B, in a dense build.

    def address(self, offset: Int32 | int) -> Int32:
        return self.shared_address + offset

    @property
    def k_steps(self) -> Int32:
        return self.schedule.k_steps

    @property
    def stages(self) -> Ring:
        """Further barriers go from its `end` on."""
        return Ring(self.address(self.config.barriers_offset), self.config.stages)


def _shared_memory() -> tuple[cute.Pointer, Int32]:
    shared = cute.arch.get_dyn_smem(Uint8, SWIZZLE_ALIGNMENT)
    # Through a shuffle, or the assembler reads a special register for it in every loop.
    return shared, Int32(cute.arch.make_warp_uniform(Int32(shared.toint())))


def entry(body: Callable[[Block[Any]], None], config: Config, instruction: str) -> Any:
    """A host function for `cute.compile`. Only its kernel is kept: microbench launches that."""

    @cute.kernel
    def dense(
        a: GridConstant[TensorMap],
        b: GridConstant[TensorMap],
        d: GridConstant[TensorMap],
        a_edge: GridConstant[TensorMap],
        b_edge: GridConstant[TensorMap],
        k_steps: Int32,
        rows: Int32,
        columns: Int32,
        band: Int32,
        a_rows: Int32,
        b_rows: Int32,
        whole: Int32,
        parts: Int32,
        part_steps: Int32,
        partials: Int64,
        # The DSL drops parameters that are not used, so those for scales come last.
        a_scales: GridConstant[TensorMap],
        b_scales: GridConstant[TensorMap],
        alpha: Float32,
    ) -> None:
        shared, path = _shared_memory(), (config, k_steps, rows, columns, band)
        schedule = Divided(*path, whole, parts, part_steps, partials)
        maps, edges = (a, b, d, a_scales, b_scales), (Edge(a_rows, a_edge), Edge(b_rows, b_edge))
        body(Block(config, *maps, alpha, schedule, *shared, None, edges))

    @cute.kernel
    def grouped(
        a: GridConstant[TensorMap],
        b: GridConstant[TensorMap],
        d: GridConstant[TensorMap],
        k_steps: Int32,
        tiles: Int64,
        box_rows: Int32,
        a_scales: GridConstant[TensorMap],
        b_scales: GridConstant[TensorMap],
        alpha: Float32,
    ) -> None:
        shared, schedule = _shared_memory(), Listed(config, k_steps, tiles)
        body(Block(config, a, b, d, a_scales, b_scales, alpha, schedule, *shared, box_rows))

    kernel, kind = (grouped, "grouped") if config.grouped else (dense, "gemm")
    leading_maps = 3 if config.grouped else 5
    name = f"{kind}_{instruction}"
    kernel.set_name_prefix(name, remove_cutlass_symbol=True, keep_mangled_name=False)

    @cute.jit
    def host(alpha: Float32, blocks: Int32, sizes: tuple[Any, ...]) -> None:
        # The DSL builds what it learns here into the kernel: a constant grid would become the only
        # grid, and equal arguments one parameter.
        maps = [create_tensor_map_tiled(16 * i, Uint8, [16, 1], [1], [16, 1]) for i in range(7)]
        kernel(*maps[:leading_maps], *sizes, *maps[-2:], alpha).launch(
            grid=[blocks, 1, 1],
            block=[config.threads, 1, 1],
            cluster=[config.cluster, 1, 1] if config.cluster > 1 else None,
            smem=config.shared_bytes,
            min_blocks_per_mp=1,
        )

    sizes = (Int32(1), Int64(1), Int32(1)) if config.grouped else (*[Int32(1)] * 9, Int64(1))
    return host, Float32(1), Int32(1), sizes
