"""Judges each card's NVLinks by what NVML said of them: see docs/suites/link.md."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from microbench.core.records import Device, Wiring
from microbench.health.verdict import Outcome, Verdict, shortfall
from microbench.suites.link import routes

# Boards have four cards that are wired to each other, or eight that are wired to switches.
SMALL_BOARD, LARGE_BOARD = 4, 8
# A link resends what was damaged, so a few errors do no harm.
TOLERATED_ERRORS = 100


class Card(NamedTuple):
    device: Device
    states: list[Wiring]  # At the end of each case.

    @property
    def worst(self) -> Wiring:
        return min(self.states, key=lambda state: state.active or 0)

    @property
    def active(self) -> int:
        return self.worst.active or 0

    @property
    def is_listed(self) -> bool:
        """Whether NVML gave any of its NVLinks, up or down."""
        return any(state.active or state.inactive for state in self.states)

    @property
    def is_on_board(self) -> bool:
        design = routes.design(self.device)
        return bool(design and design.on_board)


def may_be_part_of_a_board(cards: Sequence[Card]) -> bool:
    """A virtual machine with some of a board's cards has the links to the rest turned off."""
    on_board = [card for card in cards if card.is_on_board]
    if len({card.active for card in on_board}) > 1 or any(c.worst.to_switch for c in on_board):
        return False
    is_listed = any(card.is_listed for card in on_board)
    return len(on_board) < (SMALL_BOARD if is_listed else LARGE_BOARD)


def verdicts(cards: Sequence[Card]) -> Iterator[Verdict]:
    for rank, card in enumerate(cards):
        yield from _links_up(f"{{{rank}}} active NVLinks", card, cards)
        if card.states[-1].errors is None and card.states[-1].recoveries is None:
            continue
        errors = sum(state.new_errors for state in card.states)
        recoveries = sum(state.new_recoveries for state in card.states)
        outcome: Outcome = "fail" if recoveries else "warn" if errors > TOLERATED_ERRORS else "pass"
        found = f"{errors} errors and {recoveries} recoveries of a link under load"
        yield Verdict(f"{{{rank}}} NVLink errors", outcome, against=found, kind="link")


def _links_up(key: str, card: Card, cards: Sequence[Card]) -> Iterator[Verdict]:
    design, active = routes.design(card.device), card.active
    earlier = max(state.active or 0 for state in card.states)
    namesakes = [each for each in cards if each.device.name == card.device.name]
    others = max(each.active for each in namesakes)
    outcome: Outcome = "fail"
    if active < earlier:
        expected, against = earlier, "what it had earlier in the run"
    elif design and design.on_board:
        expected, against = design.links, "what its board wires"
        if may_be_part_of_a_board(cards):
            outcome, against = "warn", f"{against}, unless this machine has only part of one"
    elif not active:
        # An odd card out has none to be bridged to. Two may have lost the bridge between them.
        if not others or sum(not each.active for each in namesakes) == 1:
            return
        outcome, expected, against = "warn", others, "the bridge of another card here"
    elif active < others and not (design and active >= design.links):
        expected, against = others, "what another card here has"
    else:
        outcome, expected, against = "warn", design.links if design else active, "a full bridge"
    if active >= expected:
        outcome = "pass"
    elif down := card.worst.inactive if active else []:
        against += f"; inactive: link {', '.join(map(str, down))}"
    yield Verdict(key, outcome, active, expected, "", against, shortfall(active, expected), "link")


def notes(cards: Sequence[Card]) -> Iterator[str]:
    for rank, card in enumerate(cards):
        first = card.states[0]
        if older := (first.recoveries or 0) - first.new_recoveries:
            yield f"{{{rank}}} counted {older} recoveries of an NVLink before this run"
        same = [each.active for each in cards if each.device.name == card.device.name]
        if not (card.active or card.is_on_board) and any(same) and same.count(0) == 1:
            yield f"{{{rank}}} has no active NVLink, and is taken to have no bridge"
