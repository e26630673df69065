"""Reads machine code, and checks that the timed loop is the one that was meant."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from microbench.compiler.kernel import Kernel
from microbench.core.outcomes import Failure

INSTRUCTION_BYTES = 16
SPILL = r"(LDL|STL)\b"


class Instruction(NamedTuple):
    opcode: str
    successors: tuple[int, ...]


class Audit(NamedTuple):
    summary: str
    emulated: bool


def parse(listing: bytes) -> dict[str, list[Instruction]]:
    """Each function of the output of `nvdisasm --emit-json`."""
    _, functions = json.loads(listing)
    return {
        function["function-name"]: [
            Instruction(entry["opcode"], _successors(entry, index, function["start"]))
            for index, entry in enumerate(function["sass-instructions"])
        ]
        for function in functions
    }


def _successors(entry: dict[str, str], index: int, start: int) -> tuple[int, ...]:
    name = entry["opcode"].partition(".")[0]
    operands = entry.get("operands", "").split(",")
    conditional = "predicate" in entry or len(operands) > 1
    stops = name in ("BRA", "EXIT", "RET") or entry["opcode"] == "BPT.TRAP"
    onward = (index + 1,) if conditional or not stops else ()
    if name == "BRA":
        return (*onward, (int(operands[-1], 16) - start) // INSTRUCTION_BYTES)
    return onward


def loops(code: Sequence[Instruction]) -> Iterator[set[int]]:
    """The natural loops. A backward branch alone is not one: retry paths are laid out last."""
    predecessors = defaultdict(list)
    for index, instruction in enumerate(code):
        for successor in instruction.successors:
            predecessors[successor].append(index)
    for header, sources in list(predecessors.items()):
        bodies = []
        for source in sources if len(sources) > 1 or header == 0 else ():
            body, frontier = {header}, [source]
            while frontier:
                if (index := frontier.pop()) not in body:
                    body.add(index)
                    frontier += predecessors[index]
            entered_elsewhere = header != 0 and 0 in body
            if not entered_elsewhere and not body.isdisjoint(code[header].successors):
                bodies.append(body)
        yield from bodies
        if len(bodies) > 1:
            yield set().union(*bodies)


def _counts(opcodes: Counter[str], patterns: Mapping[str, int]) -> dict[str, int]:
    return {
        pattern: sum(count for opcode, count in opcodes.items() if re.match(pattern, opcode))
        for pattern in patterns
    }


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} × {opcode}" for opcode, count in counts.items()) or "nothing"


def _matching(opcodes: Counter[str], patterns: Mapping[str, int]) -> str:
    return _listed({op: n for op, n in opcodes.items() if any(re.match(p, op) for p in patterns)})


def audit(kernel: Kernel, code: Sequence[Instruction]) -> Audit:
    opcodes = Counter(instruction.opcode for instruction in code)
    if _counts(opcodes, {SPILL: 0})[SPILL]:
        raise Failure(
            f"SASS audit: {kernel.name} uses local memory ({_matching(opcodes, {SPILL: 0})})"
        )
    if (found := _counts(opcodes, kernel.whole)) != kernel.whole:
        raise Failure(
            f"SASS audit: {kernel.name} should hold {_listed(kernel.whole)}, "
            f"and holds {_listed(found)}"
        )
    if not kernel.loop:
        return Audit(f"{kernel.name}: {_matching(opcodes, kernel.whole)}; no spill", False)

    bodies = [Counter(code[index].opcode for index in sorted(body)) for body in loops(code)]
    for expected, emulated in ((kernel.loop, False), (kernel.emulated_loop, True)):
        for body in bodies:
            if expected and _counts(body, expected) == expected:
                held = _matching(body, expected)
                return Audit(f"{kernel.name}: the timed loop holds {held}; no spill", emulated)
    nearest = max(
        (_counts(body, kernel.loop) for body in bodies), key=lambda c: sum(c.values()), default=None
    )
    raise Failure(
        f"SASS audit: the timed loop of {kernel.name} should hold {_listed(kernel.loop)}, and "
        + (f"the nearest loop holds {_listed(nearest)}" if nearest else "the code has no loop")
    )
