"""What a run would do, without doing it."""

from collections.abc import Iterator

from microbench.core import arch
from microbench.core.errors import MicrobenchError, UnusableError
from microbench.harness import device
from microbench.runner.plan import Plan, skip_reason
from microbench.runner.supervisor import Supervisor, visible_gpus

NO_GPU_REMEDY = "To plan with no GPU, add --arch sm_90."


def preview(plan: Plan, arch_name: str | None, wanted: str) -> Iterator[str]:
    """A line a case, for the named architecture or else for the GPU."""
    if not arch_name and device.is_several(wanted):
        yield from _for_several(plan, wanted)
        return
    if arch_name:
        target = arch.parse(arch_name)
        shared_per_block = target.shared_per_block
    else:
        try:
            with Supervisor(wanted) as supervisor:
                target = supervisor.device.arch
                shared_per_block = supervisor.device.shared_per_block
        except UnusableError as error:
            raise UnusableError(f"{error} {NO_GPU_REMEDY}") from error
    yield from _cases(plan, target, shared_per_block, alone=not device.is_several(wanted))


def _for_several(plan: Plan, wanted: str) -> Iterator[str]:
    """The cases once for each kind of card."""
    try:
        uuids = visible_gpus().uuids
    except UnusableError as error:
        raise UnusableError(f"{error} {NO_GPU_REMEDY}") from error
    kinds: dict[tuple[str, int], list[str]] = {}
    unusable = []
    for number in device.select_several(wanted, uuids):
        try:
            with Supervisor(uuids[number]) as supervisor:
                gpu = supervisor.device
            kind = (gpu.arch.target, gpu.shared_per_block)
            kinds.setdefault(kind, []).append(f"gpu{number}: {gpu.name}")
        except MicrobenchError as error:
            unusable.append(f"gpu{number} would not run: {error}")
    alone = sum(map(len, kinds.values())) < 2
    for (target, shared_per_block), cards in kinds.items():
        yield from _cases(plan, arch.parse(target), shared_per_block, alone)
        yield from (f"  {card}" for card in cards)
    if unusable:
        raise UnusableError("\n".join(unusable))


def _cases(plan: Plan, target: arch.Arch, shared_per_block: int, alone: bool) -> Iterator[str]:
    cases, skipped = plan.resolve(target).cases, 0
    for case in cases:
        reason = skip_reason(case, target, shared_per_block, alone)
        skipped += bool(reason)
        remark = reason or case.label
        yield f"{'skip' if reason else 'run '}  {case.id}{f'  ({remark})' if remark else ''}"
    yield f"{len(cases) - skipped} cases would run on {target.target}, and {skipped} be skipped."
