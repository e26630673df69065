import json

import pytest

from microbench.compiler import sass
from microbench.compiler.builder import Builder
from microbench.compiler.kernel import Kernel
from microbench.core import arch
from microbench.core.outcomes import Failure
from tests.planted.probe import kernel_for


def code(*lines):
    """Each line is `[@P0] OPCODE [index of the branch's target]`."""
    entries = []
    for line in lines:
        words = line.split()
        entry = {"predicate": words.pop(0)} if line.startswith("@") else {}
        operands = {"operands": hex(16 * int(words[1]))} if len(words) > 1 else {}
        entries.append(entry | {"opcode": words[0]} | operands)
    function = {"function-name": "k", "start": 0, "sass-instructions": entries}
    return sass.parse(json.dumps([{}, [function]]))["k"]


def audit(listing, **expected):
    return sass.audit(Kernel("k.cu", "k", **expected), listing)


def test_instructions_are_counted_inside_the_loop_only():
    listing = code("HMMA.16816", "HMMA.16816", "HMMA.16816", "@P0 BRA 1", "HMMA.16816", "EXIT")
    assert "2 × HMMA.16816" in audit(listing, loop={"HMMA": 2}, whole={"HMMA": 4}).summary
    with pytest.raises(Failure, match="should hold 4 × HMMA, and the nearest loop holds 2 × HMMA"):
        audit(listing, loop={"HMMA": 4})
    with pytest.raises(Failure, match="should hold 3 × HMMA, and holds 4"):
        audit(listing, whole={"HMMA": 3})


def test_a_retry_path_that_jumps_back_is_no_loop():
    listing = code("NOP", "@P0 BRA 4", "HMMA", "EXIT", "SYNCS", "@P0 BRA 4", "BRA 2", "BRA 7")
    assert [sorted(body) for body in sass.loops(listing)] == [[4, 5]]
    with pytest.raises(Failure):
        audit(listing, loop={"HMMA": 1})


def test_the_trap_that_pads_a_function_is_no_loop():
    with pytest.raises(Failure, match="no loop"):
        audit(code("LDG", "EXIT", "BRA 2"), loop={"LDG": 1})


def test_a_trap_does_not_run_on_into_the_retry_path_after_it():
    listing = code("@P0 BRA 5", "@P0 BRA 6", "HMMA", "@P0 BRA 1", "EXIT", "BPT.TRAP", "BRA 2")
    assert "1 × HMMA" in audit(listing, loop={"HMMA": 1}).summary


def test_an_emulated_instruction_is_marked():
    listing = code("NOP", "F2FP", "HMMA", "HMMA", "@P0 BRA 1", "EXIT")
    assert audit(listing, loop={"QMMA": 1}, emulated_loop={"HMMA": 2}).emulated
    assert not audit(listing, loop={"HMMA": 2}, emulated_loop={"F2FP": 1}).emulated


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_120"])
def test_faults_that_the_real_compiler_makes_are_caught(target):
    with Builder(arch.parse(target)) as builder:
        for unseen in ("none", "hang", "illegal_address", "wrong"):
            assert "1 × LDG" in builder.build([kernel_for(unseen)]).audits[0].summary
        for fault, message in (("hoisted", "should hold 1 × LDG"), ("spill", "local memory")):
            with pytest.raises(Failure, match=message):
                builder.build([kernel_for(fault)])
