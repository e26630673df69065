"""Judges what a run measured between cards. That belongs to their node, and to none of them."""

import pkgutil
from collections.abc import Mapping
from dataclasses import replace

from msgspec import structs

from microbench.core import registry
from microbench.health.verdict import LinkCheck, Verdict
from microbench.results.folder import Run


def apart(run: Run) -> tuple[Run, LinkCheck | None]:
    """The run without its cases that span cards, and the check of those."""
    spanning = [case for case in run.cases if case.cards]
    if not spanning:
        return run, None
    suites = (registry.suites().get(name) for name in dict.fromkeys(c.suite for c in spanning))
    judge = next((each.check_links for each in suites if each and each.check_links), None)
    found: LinkCheck = pkgutil.resolve_name(judge)(run) if judge else LinkCheck()
    found.cards = spanning[0].cards
    skipped: dict[str, list[str]] = {}
    for case in spanning:
        if case.status == "failed":
            found.verdicts.append(Verdict(case.id, "fail", against=case.reason, kind="case"))
        elif case.status == "skipped":
            skipped.setdefault(case.reason, []).append(case.probe)
    for reason, probes in skipped.items():
        if run.info.config.verdict:
            found.skipped += probes
            found.verdicts.append(
                Verdict(", ".join(probes), "warn", against=f"skipped: {reason}", kind="link")
            )
        else:
            found.not_checked += [f"{probe}, which {reason}" for probe in probes]
    return replace(run, cases=[case for case in run.cases if not case.cards]), found


def named(links: LinkCheck, runs: Mapping[str, str]) -> LinkCheck:
    """With a name in the place of each rank in braces. `runs` has a name for each `card_id`."""
    names = [runs.get(card, f"rank {rank}") for rank, card in enumerate(links.cards)]
    return structs.replace(
        links,
        names=names,
        verdicts=[
            structs.replace(each, key=each.key.format(*names)) if each.kind == "link" else each
            for each in links.verdicts
        ],
        notes=[each.format(*names) for each in links.notes],
    )
