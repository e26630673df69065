"""Clusters that run the PTX of our Blackwell GEMMs on the CPU, as the PTX ISA describes it.

Each instruction completes at once, and tcgen05's epilogue moves only when no other warp of its
cluster can. Of mma.sync, only bf16 is modelled.
"""

import re
from collections import Counter

import ml_dtypes
import numpy as np

from microbench.core.formats import minifloat
from microbench.core.formats.block_scaled import BLOCK_SCALED
from microbench.suites.mma import table, tiles, tmem_layout
from microbench.suites.mma.operands import Shape
from tests.oracle import lanes, ptx_thread

ALPHA = 0.5  # Of every launch with block scales.
SHARED_START, RANK_SHIFT, POISON = 1024, 24, 0xFF
# Descriptors, less their addresses: rows of 128 bytes, swizzled; and rows of 16 bytes, plain.
OPERAND_DESCRIPTOR = tiles.TCGEN05_MODE | 64 << 32 | 1 << 16
K96_DESCRIPTOR = tiles.TCGEN05_MODE | 64 << 32 | 1 << 52
SCALES_DESCRIPTOR = 1 << 46 | 8 << 32 | 1 << 16
DECODERS = {
    "bf16": lambda codes: codes.view(ml_dtypes.bfloat16),
    "fp8": minifloat.decode_e4m3,
    **{name: format.decode_values for name, format in BLOCK_SCALED.items()},
}
KINDS = {
    "bf16": "kind::f16",
    "fp8": "kind::f8f6f4",
    "mxfp8": r"kind::mxf8f6f4\.block_scale\.block32",
    "mxfp4": r"kind::mxf4(nvf4)?\.block_scale\.block32",
    "nvfp4": r"kind::mxf4nvf4\.block_scale\.block16",
}
A_SCALE_ID_BIT, B_SCALE_ID_BIT = 29, 4  # In an instruction descriptor.
UNMODELLED = r"fence|tcgen05\.(fence|wait|alloc|relinq|dealloc)|grid|prefetch|bar\.warp|setmaxnreg"
UNMODELLED += r"|cp\.async\.bulk\.(wait|commit)|barrier\.cluster\.arrive"


class Barrier:
    def __init__(self, arrivals):
        self.arrivals, self.pending, self.byte_count, self.parity = arrivals, arrivals, 0, 0

    def update(self, arrivals, byte_count=0):
        self.pending -= arrivals
        self.byte_count += byte_count
        assert self.pending >= 0, "too many arrivals"
        if self.pending == self.byte_count == 0:
            self.pending, self.parity = self.arrivals, self.parity ^ 1


def placed(start, rows, width, swizzle):
    addresses = start + np.arange(rows)[:, None] * (swizzle or width) + np.arange(width)
    return addresses ^ (addresses >> 7 & swizzle // 16 - 1) << 4 if swizzle else addresses


def described(descriptor, expected):
    assert descriptor & ~0x3FFF == expected
    return (descriptor & 0x3FFF) << 4


def k96_places(descriptor, rows):
    """By the PTX ISA: bytes past the end of a row come from the descriptor's second address."""
    start = described(descriptor & ~(0x3FFF << 16), K96_DESCRIPTOR)
    here = min(48, 128 - start % 128)
    rest = placed((descriptor >> 16 & 0x3FFF) << 4, rows, 48 - here, 128)
    return np.hstack([placed(start, rows, here, 128), rest])


def scale_cells(rows, first, count):
    """By the PTX ISA: the lane, column and byte of each row's scales, from byte `first` on."""
    row, scale = np.indices((rows, count))
    word, byte = np.divmod(first + scale, 4)
    return row % 32, word * (rows + -rows % 128) // 32 + row // 32, byte


def launch(ptx, tiling, maps, memory, sizes, clusters, late_loads=False):
    """`memory` holds each map's matrix of bytes, D as floats, and the words of `partials` or of a
    grouped build's `tiles`. `sizes` are the kernel's integer parameters.

    The first cluster that can move does, so an owner looks for sums before they have come.
    """
    warps = []
    for index in range(clusters):
        cluster = Cluster(tiling, maps, memory)
        warps += cluster.warps(ptx, sizes, clusters, index, late_loads)
    ready = dict.fromkeys(warps, lambda: True)
    while ready:
        warp = next((warp for warp, may_move in ready.items() if may_move()), None)
        assert warp, "deadlock"
        with np.errstate(all="ignore"):  # Rows past an edge hold anything.
            ready[warp] = next(warp, None)
        if not ready[warp]:
            del ready[warp]


class Cluster:
    def __init__(self, tiling, maps, memory):
        self.tiling, self.maps, self.memory = tiling, maps, memory
        size = SHARED_START + tiling.kernel.shared_bytes
        self.shared = np.full((tiling.cluster, size), POISON, np.uint8)
        self.staging = np.full((tiling.cluster, size // 2), np.nan, np.float32)
        self.tmem = np.full((tiling.cluster, 128, 512, 4), POISON, np.uint8)
        self.sums = self.tmem.view(np.float32)[..., 0]
        self.barriers, self.met = {}, Counter()

    def warps(self, ptx, sizes, clusters, index, late_loads):
        """The first to move first. A stage of tcgen05 is filled as soon as it is released, a pair's
        leader last. With `late_loads`, it is when no other warp can move, and the leader first."""
        tiling, name, warps = self.tiling, self.tiling.kernel.name, []
        parameters = list(range(len(self.maps)))
        leading = len(parameters) - 2 * tiling.scaled
        parameters[leading:leading] = sizes
        parameters.append(int(np.float32(ALPHA).view(np.uint32)))
        for warp, rank in np.ndindex(tiling.threads // 32, tiling.cluster):
            registers = {f"{name}_param_{i}": value for i, value in enumerate(parameters)}
            registers |= {
                "%tid.x": 32 * warp + lanes.LANES,
                "%laneid": lanes.LANES,
                "%ctaid.x": index * tiling.cluster + rank,
                "%nctaid.x": clusters * tiling.cluster,
                "__dynamic_shmem__0": rank << RANK_SHIFT | SHARED_START,
            }
            warps.insert(0, self._warp(ptx_thread.effects(ptx, name, registers), registers, rank))
        return warps[tiling.cluster :] + warps[: tiling.cluster][::-1] if late_loads else warps

    def _warp(self, effects, registers, rank):
        """Yields, after each instruction that others can see, what tells whether it may go on."""
        passed, polled, warp = Counter(), [], registers["%tid.x"][0] // 32
        for opcode, names, operands in effects:
            if opcode.startswith("ld.relaxed"):
                polled.append((operands[-1][0] - lanes.PARTIALS) // 4)
            if opcode == "wait":
                barrier, parity = self.barriers[operands[0]], operands[1]
                yield lambda barrier=barrier, parity=parity: barrier.parity != parity
            elif opcode in ("bar.sync", "barrier.cluster.wait"):
                key = (rank, operands[0]) if operands else "cluster"
                threads = self.tiling.threads * (1 if operands else self.tiling.cluster)
                passed[key] += operands[1] if operands[1:] else threads
                self.met[key] += 32
                yield lambda key=key: self.met[key] >= passed[key]
            elif opcode == "vote.sync.any.pred":  # Whether to read the parts' sums again.
                registers[names[0]] = int(np.any(operands[1]))
                if registers[names[0]]:
                    yield self._changed(np.array(polled))
                polled.clear()
            elif (results := self._results(opcode, operands, rank, warp)) is not None:
                registers.update(zip(names, results, strict=False))
            elif not re.match(UNMODELLED, opcode):
                self._execute(opcode, operands, rank)
                yield lambda: True

    def _changed(self, places):
        words = self.memory["partials"]
        seen = words[places].tobytes()
        return lambda: words[places].tobytes() != seen

    def _results(self, opcode, operands, rank, warp):
        """Of an instruction that reads or writes data in registers. For any other, None."""
        if opcode in ("add.f32", "mul.f32"):
            a, b = map(lanes.floats, operands[1:])
            return [lanes.words(a + b if opcode == "add.f32" else a * b)]
        if opcode == "cvt.rn.bf16x2.f32":
            return [(lanes.floats(operands[2]), lanes.floats(operands[1]))]
        if opcode == "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32":
            return lanes.mma_bf16(*operands[4:])
        if opcode.startswith("ldmatrix"):
            return lanes.load_matrices(self.shared[rank], operands[-1])
        if opcode.startswith("stmatrix"):
            rows = operands[0] % (1 << RANK_SHIFT)
            lanes.store_matrices(self.staging[rank], ".trans" in opcode, rows, *operands[1:])
            return []
        if opcode.startswith("mapa"):
            return [operands[2] << RANK_SHIFT | operands[1] % (1 << RANK_SHIFT)]
        if opcode.startswith("ld.shared"):
            return [0]  # Where an allocation of all of TMEM starts.
        if re.match(r"ld\.(relaxed\.gpu\.)?global", opcode):
            held, places = lanes.global_words(self.memory, operands[-1], len(operands) - 1)
            return [held[at].astype(np.int64) if np.ndim(at) else int(held[at]) for at in places]
        if re.match(r"st\.(relaxed\.gpu\.)?global", opcode):
            held, places = lanes.global_words(self.memory, operands[0], len(operands) - 1)
            for place, word in zip(places, operands[1:], strict=True):
                held[place] = word
            return []
        if opcode.startswith("tcgen05.ld.sync.aligned.16x256b"):
            (lane, column), columns = divmod(operands[-1], 1 << 16), 2 * len(operands[:-1])
            assert lane // 32 == warp % 4, "another warp's lanes"
            return lanes.fragment(self.sums[rank, lane : lane + 16, column : column + columns])
        return None

    def _execute(self, opcode, operands, rank):
        blocks = [rank]
        if "multicast" in opcode:
            blocks = [block for block in range(16) if operands[-1] >> block & 1]
        group = 2 if "cta_group::2" in opcode else 1
        if opcode.startswith("mbarrier.init"):
            self.barriers[operands[0]] = Barrier(operands[1])
        elif opcode.startswith("mbarrier.arrive"):
            self.barriers[operands[1]].update(1, *operands[2:])
        elif opcode.startswith("tcgen05.commit"):
            for block in blocks:
                self.barriers[operands[0] + (block - rank << RANK_SHIFT)].update(1)
        elif match := re.match(r"cp\.async\.bulk\.tensor\.(\d)d\.shared", opcode):
            *source, barrier = operands[: 3 + int(match[1])]
            self._load(blocks, group, barrier, *source)
        elif re.match(r"cp\.async\.bulk\.tensor\.\dd\.global", opcode):
            self._store(rank, operands[-1], *operands[:-1])
        elif opcode == f"tcgen05.cp.cta_group::{group}.32x128b.warpx4":
            source = placed(described(operands[1], SCALES_DESCRIPTOR), 32, 16, 0)
            for block in range(rank, rank + group):
                cells = self.shared[block, source].reshape(32, 4, 4)
                self.tmem[block, :, operands[0] : operands[0] + 4] = np.tile(cells, (4, 1, 1))
        else:
            assert opcode.startswith("tcgen05.mma"), f"{opcode} is not modelled"
            assert rank % group == 0, "only a leader may multiply"
            assert re.search(KINDS[self.tiling.dtype], opcode)
            self._multiply(rank, group, *operands)

    def _plane(self, name, z):
        """The rows that a map has at its third coordinate, if it has one."""
        (rows, pitch), planes = self.maps[name].matrix, self.maps[name].planes
        assert len(z) == bool(planes)
        if not planes:
            return 0, rows
        # The planes of D start one plane before it.
        first = z[0] * planes[1] // pitch - (rows if name == "d" else 0)
        return first, rows if z[0] < planes[0] else 0

    def _load(self, blocks, group, barrier, target, parameter, x, y, *z):
        name = list(self.maps)[parameter]
        layout, box = self.maps[name], np.zeros(self.maps[name].box, np.uint8)
        first, rows = self._plane(name, z)
        plane = self.memory[name.removesuffix("_edge")][first : first + rows]
        assert len(plane) == rows, "a map that reaches beyond its memory"
        inside = plane[y:, x * layout.element_bytes :][: len(box), : box.shape[1]]
        box[: len(inside), : inside.shape[1]] = inside
        owner, barrier = divmod(barrier, 1 << RANK_SHIFT)
        for block in blocks:
            self.shared[block, placed(target % (1 << RANK_SHIFT), *box.shape, layout.swizzle)] = box
            signalled = block - block % group + owner % group
            self.barriers[signalled << RANK_SHIFT | barrier].update(0, -box.size)

    def _store(self, rank, source, parameter, x, y, *z):
        assert list(self.maps)[parameter] == "d"
        layout, (first, rows) = self.maps["d"], self._plane("d", z)
        addresses = placed(source % (1 << RANK_SHIFT), *layout.box, layout.swizzle)
        box = self.staging[rank, addresses[:, ::2] // 2]
        assert y >= 0 <= first + y, "a store before D"
        inside = self.memory["d"][first + y :][: max(0, min(len(box), rows - y))]
        inside = inside[:, x : x + box.shape[1]]
        assert np.isnan(inside).all(), "stored twice"
        inside[:] = box[: len(inside), : inside.shape[1]]

    def _multiply(self, leader, group, sums, a, b, instruction, *rest):
        tiling = self.tiling
        rows = (row for row in table.TCGEN05 if row.dtype == tiling.dtype)
        row = next(row for row in rows if (row.k == 96) == tiling.k96)
        shape = Shape(group * tiling.m, tiling.n, row.k)
        # CUTLASS keeps the first byte of the scales in the top bits of their address.
        ids = [address >> 30 for address in rest[:2]] if tiling.scaled else (0, 0)
        selectors = ids[0] << A_SCALE_ID_BIT | ids[1] << B_SCALE_ID_BIT
        assert instruction == tiles.instruction_descriptor(row, shape) | selectors, "descriptor"

        def values(block, descriptor, rows):
            if tiling.k96:
                addresses = k96_places(descriptor, rows)
            else:
                addresses = placed(described(descriptor, OPERAND_DESCRIPTOR), rows, 32, 128)
            return DECODERS[tiling.dtype](self.shared[block][addresses]).astype(np.float32)

        def scales(block, address, rows):
            format, (first, start) = BLOCK_SCALED[tiling.dtype], divmod(address, 1 << 30)
            lane, column, byte = scale_cells(rows, first, row.k // format.block)
            cells = self.tmem[block, lane, start + column, byte]
            return format.decode_scales(cells).repeat(format.block, axis=1)

        blocks = range(leader, leader + group)
        all_of_b = np.vstack([values(block, b, tiling.n // group) for block in blocks])
        _, used, _ = tmem_layout.accumulator_cells(shape, group)
        cells = (used[: tiling.m, 0], slice(sums, sums + tiling.n))
        for block in blocks:
            left, right = values(block, a, tiling.m), all_of_b
            if tiling.scaled:
                left = left * scales(block, rest[0], tiling.m)
                right = right * scales(block, rest[1], tiling.n)
            self.sums[block][cells] = left @ right.T + (self.sums[block][cells] if rest[-1] else 0)
