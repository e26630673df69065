"""What the stress suite's numbers mean."""

from functools import partial

from msgspec.structs import replace

from microbench.core import throttling
from microbench.core.declarations import Metric
from microbench.core.health_rules import Health, Tolerated
from microbench.suites.quantities import compute_rate, undirected
from microbench.suites.stress.timeline import PASSING_PERCENT


def _bounded(key: str, title: str, unit: str, warn: float, fail: float) -> Metric:
    """It has no direction, since a ratio of two values near zero would mean nothing."""
    return undirected(key, title, unit, health=Health(tolerated=Tolerated(warn, fail)))


TESTED = undirected("tested", "Memory tested", "bytes")
# What another process holds cannot be tested, and says nothing against the card.
OCCUPIED = _bounded("occupied", "Memory that was in use, and so not tested", "%", 20, 100)
# A stray one does no harm. A bit that is stuck is corrected in pass after pass.
CORRECTED_ERRORS = _bounded("corrected_errors", "New corrected ECC errors", "count", 0, 20)
RATE = compute_rate("rate", "Soak rate, once warm", "TFLOP/s", comparable_on=("seconds",))
# At its power cap a healthy card loses a little as it warms, since a hot chip leaks more.
SAG = _bounded("sag", "Fall in rate during the soak", "%", 10, 20)
TEMPERATURE = undirected("temperature", "Highest temperature", "°C")
MEMORY_TEMPERATURE = undirected("memory_temperature", "Highest memory temperature", "°C")
AT_POWER_CAP = undirected("power_cap", "Time at the power cap", "%")
# The driver trims the clock to hold a temperature. The hardware cuts it by half or more.
THERMAL = _bounded("thermal_slowdown", "Time in thermal slowdown", "%", PASSING_PERCENT, 25)
HARDWARE = _bounded("hardware_slowdown", "Time in hardware slowdown", "%", PASSING_PERCENT, 5)
THROTTLED = (
    (AT_POWER_CAP, {throttling.POWER_CAP}),
    (THERMAL, {throttling.THERMAL}),
    (HARDWARE, set(throttling.SLOWDOWNS - {throttling.THERMAL})),
)

OF_SOAK = (
    *(RATE, TESTED, SAG, TEMPERATURE, MEMORY_TEMPERATURE),
    *(AT_POWER_CAP, THERMAL, HARDWARE, CORRECTED_ERRORS),
)

_over_time = partial(undirected, x=("time", "s"), across_devices=False)
# By the timeline's field.
CURVES = {
    field: _over_time(f"stress.timeline.{field}", title, unit)
    for field, title, unit in (
        ("rate", "Rate during the soak", "TFLOP/s"),
        ("clock", "SM clock during the soak", "MHz"),
        ("power", "Power during the soak", "W"),
        ("temperature", "Temperature during the soak", "°C"),
        ("memory_temperature", "Memory temperature during the soak", "°C"),
    )
}

METRICS = (
    replace(TESTED, key="stress.memory.tested", title="Memory that passed the pattern test"),
    replace(
        CORRECTED_ERRORS,
        key="stress.memory.corrected_errors",
        title="Corrected ECC errors in the pattern test",
    ),
    *(
        replace(each, key=f"stress.soak.{each.key}", headline=each is RATE)
        for each in OF_SOAK
        if each is not TESTED
    ),
    *CURVES.values(),
)
