"""PTX wrappers. An address is a 32-bit one in this block's shared memory."""

from collections.abc import Sequence
from typing import Any

from cutlass import Boolean, Float32, Int16, Int32, Int64, Uint32
from cutlass._mlir.dialects import llvm
from cutlass.experimental.cuda import TensorMap

# Past this, a wait is taken for a deadlock and traps, so that a mistake costs one case.
LONGEST_WAIT_CYCLES = 4_000_000_000
TRY_WAIT = "mbarrier.try_wait.parity.shared::cta.b64 %done, [$0], $1;"
WAIT = f"""{{
    .reg .pred %done, %patient;
    .reg .u64 %started, %waited;
    {TRY_WAIT}
    @%done bra ready;
    mov.u64 %started, %clock64;
retry:
    {TRY_WAIT}
    @%done bra ready;
    mov.u64 %waited, %clock64;
    sub.u64 %waited, %waited, %started;
    setp.lt.u64 %patient, %waited, {LONGEST_WAIT_CYCLES};
    @%patient bra retry;
    trap;
ready:
}}"""


def asm(
    code: str,
    *inputs: Any,
    gives: Sequence[type] = (),
    holding: Sequence[Any] = (),
    pure: bool = False,
) -> list[Any]:
    """$0, $1 and so on are the results, then the inputs. The results start out `holding` those
    values, if any. Unless `pure`, it keeps its place."""

    def register(kind: Any) -> str:
        return "f" if kind is Float32 else {16: "h", 32: "r", 64: "l"}[kind.width]

    constraints = [f"={register(kind)}" for kind in gives] + [register(type(x)) for x in inputs]
    constraints += map(str, range(len(holding)))
    kinds: list[Any] = list(gives)
    types = [kind.mlir_type for kind in kinds]
    result = llvm.inline_asm(
        llvm.StructType.get_literal(types) if len(types) > 1 else next(iter(types), None),
        [each.ir_value() for each in (*inputs, *holding)],
        code,
        ",".join(constraints + ["~{memory}"] * (not pure)),
        has_side_effects=not pure,
    )
    if len(kinds) <= 1:
        return [kind(result) for kind in kinds]
    return [kind(llvm.extractvalue(kind.mlir_type, result, [i])) for i, kind in enumerate(kinds)]


def barrier_init(barrier: Int32, arrivals: int) -> None:
    asm(f"mbarrier.init.shared::cta.b64 [$0], {arrivals};", barrier)


def barrier_arrive(barrier: Int32) -> None:
    asm("mbarrier.arrive.shared::cta.b64 _, [$0];", barrier)


def address_in(rank: Int32 | int, address: Int32) -> Int32:
    """The cluster-wide address of the same place in block `rank`."""
    return asm("mapa.shared::cluster.u32 $0, $1, $2;", address, Int32(rank), gives=[Int32])[0]


def barrier_arrive_in(rank: Int32 | int, barrier: Int32) -> None:
    asm("mbarrier.arrive.shared::cluster.b64 _, [$0];", address_in(rank, barrier))


def barrier_arrive_expecting(barrier: Int32, byte_count: Int32) -> None:
    asm("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", barrier, byte_count)


def barrier_wait(barrier: Int32, parity: Uint32) -> None:
    asm(WAIT, barrier, Uint32(parity))


def barrier_has_passed(barrier: Int32, parity: Uint32) -> Boolean:
    """It does not wait."""
    test = "mbarrier.test_wait.parity.shared::cta.b64 %done, [$1], $2;"
    code = f"{{ .reg .pred %done; {test} selp.b32 $0, 1, 0, %done; }}"
    return asm(code, barrier, Uint32(parity), gives=[Int32])[0] != 0


def meet(barrier: int, threads: int, when: Boolean, waits: bool) -> None:
    """Arrives at a named barrier, if `when`, which a warp's lanes agree on."""
    arrive = f"bar.{'sync' if waits else 'arrive'} {barrier}, {threads};"
    asm(f"{{ .reg .pred %when; setp.ne.b32 %when, $0, 0; @%when {arrive} }}", Int32(when))


def map_address(tensor_map: TensorMap) -> Int64:
    return Int64(tensor_map.get_ptr().toint())


def prefetch_map(tensor_map: TensorMap) -> None:
    asm("prefetch.tensormap [$0];", map_address(tensor_map))


def load_box(
    target: Int32,
    source: TensorMap | Int64,
    place: Sequence[Int32],
    barrier: Int32,
    blocks: Int32 | None,
    paired: bool = False,
) -> None:
    """Into this block, or into every block of the cluster whose bit is set in `blocks`.

    If `paired`, `barrier` is in this pair's leader, and each block's bytes count at its own leader.
    """
    space = "cluster" if paired or blocks is not None else "cta"
    pair = ".cta_group::2" if paired else ""
    copy = f"cp.async.bulk.tensor.{len(place)}d.shared::{space}.global.mbarrier::complete_tx::bytes"
    operands = f"[$0], [$1, {vector(2, len(place))}], [${2 + len(place)}]"
    address = source if isinstance(source, Int64) else map_address(source)
    inputs = (target, address, *map(Int32, place), barrier)
    if blocks is None:
        asm(f"{copy}{pair} {operands};", *inputs)
    else:
        asm(f"{copy}.multicast::cluster{pair} {operands}, ${len(inputs)};", *inputs, Int16(blocks))


def store_box(target: TensorMap, place: Sequence[Int32], source: Int32) -> None:
    copy = f"cp.async.bulk.tensor.{len(place)}d.global.shared::cta.bulk_group"
    operands = f"[$0, {vector(1, len(place))}], [${1 + len(place)}]"
    asm(f"{copy} {operands};", map_address(target), *map(Int32, place), source)


def vector(first: int, count: int) -> str:
    return "{" + ", ".join(f"${first + i}" for i in range(count)) + "}"


def load_global(address: Int64, offset: int) -> Int32:
    """The assembler drops the load if nothing uses its result."""
    return asm(f"ld.global.b32 $0, [$1+{offset}];", address, gives=[Int32])[0]


def pack_bf16(low: Float32, high: Float32) -> Uint32:
    return asm("cvt.rn.bf16x2.f32 $0, $1, $2;", high, low, gives=[Uint32], pure=True)[0]


def store_matrices(row: Int32, pairs: Sequence[Uint32], transposed: bool = False) -> None:
    """Two or four 8 × 8 bf16 matrices. Lane l gives the address of row l % 8 of matrix l // 8."""
    store = f"stmatrix.sync.aligned.m8n8.x{len(pairs)}{'.trans' if transposed else ''}.shared.b16"
    asm(f"{store} [$0], {vector(1, len(pairs))};", row, *pairs)


def pinned(value: Any) -> Any:
    """The same value, computed by now. The compiler would put that off until it is used."""
    return asm(f"mov.b{type(value).width} $0, $1;", value, gives=[type(value)])[0]


def load_matrices(row: Int32) -> list[Uint32]:
    """The reverse of `store_matrices`: lane l gets word l % 4 of row l // 4 of each."""
    load = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];"
    return asm(load, row, gives=[Uint32] * 4)


def load_words(address: Int32, count: int) -> list[Uint32]:
    load = {1: "ld.shared.b32 $0, [$1];", 2: "ld.shared.v2.b32 {$0, $1}, [$2];"}[count]
    return asm(load, address, gives=[Uint32] * count)
