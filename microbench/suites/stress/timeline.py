"""A soak's record, with a row for each lap, and what is read from it. It needs no GPU."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microbench.core.throttling import POWER_BRAKE
from microbench.harness.telemetry import THROTTLE_REASONS

ARRAY = "timeline"
# `end_s` is the seconds of load so far. `reasons` has NVML's bits. NaN and -1 mean not known.
LAP = np.dtype(
    [
        ("end_s", "f8"),
        *((name, "f4") for name in ("rate", "clock", "power", "temperature", "memory_temperature")),
        ("reasons", "i4"),
        ("wrong_words", "u8"),
    ]
)
Timeline = NDArray[Any]
# A card runs above its power limit at first, and its clock then swings about once a second.
SETTLING_S, WINDOW_S = 3.0, 5.0
# NVML also reports a slowdown during a mere change of clocks.
PASSING_PERCENT = 2.0


def bits_of(reasons: Collection[str] | None) -> int:
    if reasons is None:
        return -1
    return sum(bit for bit, reason in THROTTLE_REASONS.items() if reason in reasons)


def durations(laps: Timeline) -> NDArray[np.float64]:
    return np.diff(laps["end_s"], prepend=0.0)


def throttled(laps: Timeline, reasons: Collection[str]) -> NDArray[np.bool_]:
    """The laps in which NVML gave any of these reasons."""
    found: NDArray[np.bool_] = (laps["reasons"] > 0) & (laps["reasons"] & bits_of(reasons) != 0)
    return found


def percent_throttled(laps: Timeline, reasons: Collection[str]) -> float | None:
    """Of the time in which NVML answered."""
    known = durations(laps)[laps["reasons"] >= 0].sum()
    return float(100 * durations(laps)[throttled(laps, reasons)].sum() / known) if known else None


def lasting_reasons(laps: Timeline) -> list[str] | None:
    """Those that held for more than a moment. A power brake is a fault however short."""
    if (laps["reasons"] < 0).all():
        return None
    return sorted(
        reason
        for reason in THROTTLE_REASONS.values()
        if (percent_throttled(laps, [reason]) or 0)
        > (0 if reason == POWER_BRAKE else PASSING_PERCENT)
    )


def means(laps: Timeline, field: str, edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean over time between each two edges. It is NaN where the field is never known."""
    known = np.where(np.isnan(laps[field]), 0, durations(laps))
    ends = np.append(0, laps["end_s"])
    sums, seconds = (
        np.diff(np.interp(edges, ends, np.append(0, np.cumsum(each))))
        for each in (np.nan_to_num(laps[field]) * known, known)
    )
    found: NDArray[np.float64] = sums / np.where(seconds > 0, seconds, np.nan)
    return found


def sag(laps: Timeline) -> float | None:
    """The largest fall in rate from one window to any later one, in percent."""
    end = laps["end_s"][-1]
    if (windows := int((end - SETTLING_S) / WINDOW_S)) < 2:
        return None
    rates = means(laps, "rate", np.linspace(SETTLING_S, end, windows + 1))
    return float(100 * (1 - rates / np.maximum.accumulate(rates)).max())
