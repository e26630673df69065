"""What the supervisor and a worker say to each other, as one line of JSON each."""

from msgspec import Struct

from microbench.core.records import Case, CaseResult, Device, Sampling


class Job(Struct):
    """One case for the worker to measure."""

    probe: str  # MODULE:CLASS, or empty for one that the registry must find by its name.
    case: Case
    sampling: Sampling
    cubins: dict[str, str]
    wake: bool = False  # The GPU has been left idle.
    files: list[str] = []  # The user's files, if the probe is in one.
    prepare_only: bool = False  # The case is measured later.
    peer_cubins: list[dict[str, str]] = []  # For each further GPU that the case spans.


class Visible(Struct, tag=True):
    """The GPUs that CUDA offers, from a worker that was asked for none."""

    uuids: list[str]
    missing: list[str] = []  # A sentence for each that NVML lists, and that nobody hid from CUDA.


class Ready(Struct, tag=True):
    """The GPU is open."""

    device: Device
    software: dict[str, str]
    peers: list[Device] = []  # The further GPUs that were asked for.


class Refused(Struct, tag=True):
    """The GPU could not be opened."""

    message: str
    exit_code: int


class ExtendWatchdog(Struct, tag=True):
    """The next step should take about this long."""

    seconds: float


class Done(Struct, tag=True):
    """A case has ended. After a CUDA fault the worker is not usable, and is replaced."""

    result: CaseResult
    arrays: dict[str, bytes] = {}
    worker_usable: bool = True


Reply = Visible | Ready | Refused | ExtendWatchdog | Done
