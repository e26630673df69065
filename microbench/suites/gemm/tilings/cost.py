"""Estimates how long a build takes on a shape, to choose the few that are worth racing.

A wave of tiles lasts as long as the slowest of what it needs: the tensor cores, the loop, the
ring's loads, the L2 and DRAM. The constants were fitted to an H200's times for 5,000 pairs of build
and shape. Blackwell's builds bring their own rates, but the rest is Hopper's, not tuned for them.
The estimates only rank: a race picks the winner, and none is ever reported.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from microbench.core import limits
from microbench.core.records import Device
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings.tiling import Tiling
from microbench.suites.gemm.tilings.waves import WHOLE, Division, Waves

CYCLES_PER_US = 1800
SHARPNESS = 5  # Of the maximum: two limits that are close slow each other down.
LOAD_US = 0.75  # The ring must cover this latency.
# A byte costs the L2 mostly for each SM that gets it, so multicast saves only a quarter.
L2_BYTES_PER_US_PER_SM, MULTICAST_SAVING = 125_000, 0.25
# Two SMs share a port. Where some have it to themselves, those that do not finish late.
UNEVEN_PORTS = 0.25
# The clock falls as power rises, so work costs time even where it is hidden. These are shares of
# the time that the tensor cores are busy, that they read shared memory, and that the L2 is read.
MULTIPLY_POWER, OPERAND_POWER, L2_POWER = 0.1, 0.055, 0.025
CLUSTER_US, SWAPPED_STORE = 0.2, 1.07
# For each 32,768 outputs of a block: storing its last tile, and each before that.
AREA, LAST_STORE_US, STORE_US = 32768, 2.0, 0.65
# Adding up parts: for any, for the share of the sums that travels, and for each further part.
HANDOVER_US, TRAVEL_US, PART_US, TAIL_US = 0.4, 5.3, 1.5, 1.7
MOST_PARTS, FEWEST_STEPS = 16, 2
ALIKE = 0.005
USUAL_DRAM_GB_S = 3350  # Where the card does not say.
# GPCs are no multiple of four SMs, so larger clusters leave about a tenth of them unused.
LARGE_CLUSTER_SMS = 0.91


class Card(NamedTuple):
    sms: int
    dram_gb_s: float  # At the pins.

    @classmethod
    def of(cls, device: Device) -> Self:
        pins = limits.dram(device)
        return cls(device.sm_count, pins.value if pins else USUAL_DRAM_GB_S)

    def likely_clusters(self, tiling: Tiling) -> int:
        """How many are resident together, as far as is known before the driver can be asked."""
        sms = self.sms * (LARGE_CLUSTER_SMS if tiling.cluster > 2 else 1)
        return max(1, int(sms // tiling.cluster))


class Choice(NamedTuple):
    microseconds: float
    tiling: Tiling
    division: Division
    waves: Waves

    def __str__(self) -> str:
        return ", ".join(filter(None, map(str, (self.tiling, self.waves))))


def _slowest(*times: float) -> float:
    return float(sum(time**SHARPNESS for time in times) ** (1 / SHARPNESS))


class Estimate:
    """Of one build on one shape. Times are in µs."""

    def __init__(self, tiling: Tiling, gemm: Gemm, card: Card, cold: bool) -> None:
        self._tiling, self._gemm, self._card = tiling, gemm, card
        (down, across), (a, b) = tiling.cluster_tiles(gemm), tiling.sides(gemm)
        a_rows, b_rows = a / down / tiling.cluster_m, b / across / tiling.cluster_n
        self._tiles, self._steps = down * across, tiling.k_steps(gemm.k)
        self._area, self._outputs = tiling.m * tiling.n / AREA, a_rows * b_rows / AREA
        self._multiply = max(tiling.multiply_cycles, tiling.operand_cycles) / CYCLES_PER_US
        loop, ring = tiling.loop_cycles / CYCLES_PER_US, LOAD_US / (tiling.stages - 1)
        self._stage = _slowest(self._multiply, loop, ring)

        # What a stage of one cluster takes of the time of the whole GPU's L2 and DRAM.
        received = a_rows + b_rows * tiling.b_rows / tiling.n
        fetched = a_rows / tiling.cluster_n + b_rows / tiling.cluster_m
        rows = received - MULTICAST_SAVING * (received - fetched)
        l2 = tiling.cluster * rows * tiling.row_bytes / (L2_BYTES_PER_US_PER_SM * card.sms)
        dram = cold * gemm.weight_bytes / (card.dram_gb_s * 1e3) / (self._tiles * self._steps)
        self._shared = _slowest(l2, dram)
        operands = tiling.operand_cycles / CYCLES_PER_US
        power = (MULTIPLY_POWER * self._multiply + OPERAND_POWER * operands) / card.sms
        power = power * tiling.cluster + L2_POWER * l2 * fetched / rows
        self._power = power * self._tiles * self._steps

    def _waves(self, steps: float, all_steps: int, clusters: float) -> float:
        """Where the busiest of these clusters takes `steps`, and all together `all_steps`."""
        sms, busy = self._card.sms, clusters * self._tiling.cluster
        uneven = UNEVEN_PORTS * (sms / busy - 1) if busy > sms / 2 else 0
        return _slowest(steps * self._stage, all_steps * self._shared * (1 + uneven))

    def microseconds(self, waves: Waves) -> float:
        """Without what every launch costs."""
        tiling, steps, area = self._tiling, self._steps, self._area
        full, last = divmod(self._tiles, waves.clusters)
        time = self._power + CLUSTER_US * (tiling.cluster > 1)
        store = self._outputs * (SWAPPED_STORE if tiling.swapped else 1)
        time += store * LAST_STORE_US / waves.parts
        if not waves.rest:
            time += store * STORE_US * (full + bool(last) - 1)
            time += self._waves(full * steps, full * waves.clusters * steps, waves.clusters)
            return time + self._waves(bool(last) * steps, last * steps, last)
        full = waves.whole // waves.clusters
        time += store * STORE_US * full + self._waves(
            full * steps, waves.whole * steps, waves.clusters
        )
        tails = waves.tails_each * (waves.tail_steps + TAIL_US * area / self._stage)
        busy = waves.rest * (steps / waves.part_steps if tails else waves.parts)
        time += self._waves(max(waves.part_steps, tails), waves.rest * steps, busy)
        others = waves.pieces // waves.rest - 1
        return time + HANDOVER_US + area * others * (TRAVEL_US / (others + 1) + PART_US)

    def divisions(self, resident: int) -> Iterator[Division]:
        yield WHOLE
        if not (rest := self._tiles % resident):
            return
        fitting = resident // rest
        most = min(fitting, MOST_PARTS, max(1, self._steps // FEWEST_STEPS))
        yield from map(Division, sorted({most, most * 3 // 4, most // 2, min(most, 2)} - {0, 1}))
        if most == fitting and (spare := resident - most * rest):
            # As long as lets a cluster finish all of its tails when the others finish their parts.
            tails = math.ceil(rest / spare)
            tail = int((self._steps / most - tails * (1 + self._area)) / (tails + 1 / most))
            if tail >= FEWEST_STEPS:
                yield Division(most, tail)


def ranked(
    builds: Iterable[Tiling],
    gemm: Gemm,
    card: Card,
    cold: bool,
    resident: Callable[[Tiling], int] | None = None,
) -> list[Choice]:
    """Each way to run each build, the likeliest first. `resident` gives a build's clusters."""
    choices = []
    for tiling in builds:
        if clusters := (resident or card.likely_clusters)(tiling):
            estimate = Estimate(tiling, gemm, card, cold)
            ways = {Waves.of(tiling, gemm, clusters, d): d for d in estimate.divisions(clusters)}
            choices += [Choice(estimate.microseconds(w), tiling, d, w) for w, d in ways.items()]
    return sorted(choices, key=lambda choice: choice.microseconds)


def best_ways(choices: Iterable[Choice]) -> list[Choice]:
    """The first for each build."""
    found: dict[Tiling, Choice] = {}
    for choice in choices:
        found.setdefault(choice.tiling, choice)
    return list(found.values())


def varied(choices: Sequence[Choice], most: int) -> list[Choice]:
    """The likeliest of ranked choices. An estimate errs alike on builds that are alike, so each
    trait that a choice shares with one already taken counts against it."""
    left, taken = list(choices[: 8 * most]), Counter[tuple[int, ...]]()

    def traits(choice: Choice) -> list[tuple[int, ...]]:
        tiling = choice.tiling
        shape = (tiling.m, tiling.n, tiling.cluster_m, tiling.cluster_n)
        return [shape[:1], shape[:2], shape]

    def handicapped(choice: Choice) -> float:
        return choice.microseconds * (1 + ALIKE * sum(taken[each] for each in traits(choice)))

    chosen: list[Choice] = []
    while left and len(chosen) < most:
        chosen.append(min(left, key=handicapped))
        left.remove(chosen[-1])
        taken.update(traits(chosen[-1]))
    return chosen
