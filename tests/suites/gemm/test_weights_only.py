"""NVFP4 weights with no GPU: the layout and the schedule on the CPU, and the choice of builds."""

from collections import defaultdict, namedtuple

import ml_dtypes
import numpy as np
import pytest
from msgspec.structs import replace

from microbench.compiler.builder import Builder
from microbench.core import arch
from microbench.core.formats import scale_layout
from microbench.core.formats.block_scaled import NVFP4
from microbench.suites.gemm.cute import PORTABLE, Cute
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.weights_only import mma_sync, reordered, tile_choice
from microbench.suites.gemm.weights_only.schedule import Schedule
from tests.fakes.devices import H100
from tests.fakes.runs import GEMM_AXES
from tests.oracle import host

HOPPER = arch.parse("sm_90")
Piece = namedtuple(
    "Piece", "block row token first steps slot is_last first_slot slots adder adders"
)


@pytest.fixture(scope="module")
def device():
    return host.library("weights_only.cpp")


def as_bf16(pairs):
    return np.ascontiguousarray(pairs, np.uint32).view(ml_dtypes.bfloat16).astype(np.float64)


@pytest.mark.parametrize(("n", "k"), [(1, 32), (131, 352)])
def test_reordered_weights_expand_to_the_quantised_ones_in_wgmmas_fragments(device, n, k):
    rng = np.random.default_rng(0)
    values = rng.integers(256, size=(n, k // 2), dtype=np.uint8)
    scales = rng.permutation(n * k // 16).reshape(n, -1) % 127
    scales = scales.astype(np.uint8)
    count, slabs, across = reordered.units(n, k), -(-n // 64), -(-k // 64)
    units = np.full((count, reordered.UNIT_BYTES), 0xFF, np.uint8)
    host.call(device.reorder_weights, values, scale_layout.tile(scales), n, k, units, count)
    assert not units[slabs * across :].any()

    fields = np.empty((slabs * across, 128, 4, 4), np.uint32)
    host.call(device.fields, units, len(fields), fields)
    # Slab, unit, row pair, lane of four, block, half of the block, row of the pair, value.
    codes = as_bf16(fields).reshape(slabs, across, 32, 4, 4, 2, 2, 2)
    stored = np.ascontiguousarray(units[: len(fields), 2048:]).view(ml_dtypes.float8_e4m3fn)
    halves = stored.astype(np.float16).view(np.uint32)
    factors = as_bf16((halves >> 3) + 0x70007000).reshape(slabs, across, 32, 1, 4, 1, 2, 1)
    weights = (codes * factors * 2**14).transpose(0, 2, 6, 1, 4, 5, 3, 7).reshape(64 * slabs, -1)
    expected = NVFP4.dequantise(values, scales, np.float32(1))
    assert np.array_equal(weights, np.pad(expected, ((0, -n % 64), (0, -k % 64))))


def test_reordering_keeps_nvfp4s_bytes():
    padding = reordered.MOST_STAGE_UNITS - 1
    stored = (reordered.units(4096, 8192) - padding) * reordered.UNIT_BYTES
    assert stored == Gemm("nvfp4_bf16", 1, 4096, 8192).weight_bytes


def pieces_of(device, schedule):
    rows = np.full((schedule.blocks * (schedule.waves + 2), len(Piece._fields)), -1)
    host.call(device.pieces, schedule.argument(), schedule.blocks, rows)
    return [Piece(*row) for row in rows.tolist() if row[0] >= 0]


def random_schedules():
    rng = np.random.default_rng(0)
    yield Schedule(131, 1, 2**14, 132).sharings()[-1]
    yield from Schedule(66, 2, 5, 132).sharings()
    for _ in range(150):
        sizes = rng.integers(1, [40, rng.choice([2, 21]), rng.choice([4, 90])]).tolist()
        sharings = Schedule(*sizes, int(rng.choice([1, 7, 78, 114, 132]))).sharings()
        yield from {sharings[rng.integers(len(sharings))], sharings[-1]}


def test_every_step_is_taken_once_and_every_split_tile_is_added_up(device):
    for schedule in random_schedules():
        tiles = defaultdict(list)
        for piece in pieces_of(device, schedule):
            tiles[piece.row, piece.token].append(piece)
        assert set(tiles) == set(np.ndindex(schedule.row_tiles, schedule.token_tiles)), schedule
        slots = []
        for pieces in tiles.values():
            ends = [piece.first + piece.steps for piece in pieces]
            assert [0, *ends] == [*(piece.first for piece in pieces), schedule.steps], schedule
            assert min(piece.steps for piece in pieces) > 0, schedule
            if len(pieces) > 1:
                slots += [piece.slot for piece in pieces]
                adders = [piece for piece in pieces if piece.is_last]
                assert [piece.adder for piece in adders] == list(range(adders[0].adders)), schedule
                for each in adders:
                    awaited = range(each.first_slot, each.first_slot + each.slots)
                    assert list(awaited) == [piece.slot for piece in pieces], schedule
                    assert awaited[each.adder] == each.slot, schedule
        assert len(set(slots)) == len(slots), schedule
        assert max(slots, default=-1) < schedule.slots, schedule


def test_every_m_has_a_few_builds_that_fit_and_waste_few_tokens():
    for m in [*range(1, 1100), 4097, 2**20]:
        tiles = tile_choice.tiles(Gemm("nvfp4_bf16", m, 8192, 8192))
        assert 1 <= len(tiles) <= 4
        for tile in tiles:
            assert tile.stages >= 3
            assert tile.step_units <= reordered.MOST_STAGE_UNITS
            assert tile.kernel.shared_bytes <= HOPPER.shared_per_block
            assert -m % tile.tokens < 8 * -(-m // tile.tokens)


@pytest.mark.slow
def test_no_width_of_any_tile_spills_or_serialises_its_mmas():
    shapes = (Gemm("nvfp4_bf16", m, 8192, 8192) for m in range(1, 1100))
    kernels = [tile.kernel for tile in {t for gemm in shapes for t in tile_choice.tiles(gemm)}]
    with Builder(HOPPER) as builder:
        assert len(builder.build(kernels).audits) == len(kernels)


@pytest.mark.parametrize("sm_count", [78, 114, 132])
@pytest.mark.parametrize(
    "shape", [(1, 1280, 28672), (32, 5120, 25600), (700, 4096, 14336)], ids=str
)
def test_the_likeliest_schedule_keeps_most_sms_busy(shape, sm_count):
    device = replace(H100, sm_count=sm_count)
    _, schedule = tile_choice.likeliest(Gemm("nvfp4_bf16", *shape), device)[0]
    assert 0.75 * sm_count <= schedule.blocks <= sm_count


@pytest.mark.parametrize(
    ("target", "asked", "backend", "file"),
    [
        ("sm_90", "cute", "cute", "wgmma.cu"),
        ("sm_90", PORTABLE, PORTABLE, "mma_sync.cu"),
        ("sm_80", "cute", "cute", "mma_sync.cu"),
        ("sm_100", "cute", "cute", "mma_sync.cu"),
        ("sm_120", PORTABLE, "cute", "mma_sync.cu"),
    ],
)
def test_every_card_has_a_kernel_for_any_m(target, asked, backend, file):
    probe, target = Cute(), arch.parse(target)
    axes = probe.resolve(GEMM_AXES | {"dtype": "nvfp4_bf16", "backend": asked, "m": 5000}, target)
    assert (axes["backend"], probe.unsupported(axes, target)) == (backend, None)
    assert {each.source.name for each in probe.kernels(axes, target) if each.audited} == {file}
    assert probe.reorders_weights(axes, target) == (file == "wgmma.cu")


def test_mma_sync_blocks_cover_whole_scale_tiles():
    gemm = Gemm("nvfp4_bf16", 40, 130, 8192)
    assert [split.blocks(gemm) for split in mma_sync.splits(gemm, HOPPER)] == [2 * 4, 2 * 8]
