"""Runs the integer arithmetic and branches of one PTX warp, which follows its first lane.

A register is an integer, or an array of 32 where lanes may differ.
"""

import operator
import re
from functools import cache

import numpy as np

from tests.oracle import ptx_rules


def first_lane(value):
    return int(value[0]) if isinstance(value, np.ndarray) else value


def _select(a, b, first):
    return np.where(first, a, b) if isinstance(first, np.ndarray) else a if first else b


BITWISE = ("mov", "and", "or", "xor")
OPERATIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul.lo": operator.mul,
    "mul.wide": operator.mul,
    "mul.hi": operator.mul,
    "mad.lo": lambda a, b, c: a * b + c,
    "div": operator.floordiv,
    "rem": operator.mod,
    "neg": operator.neg,
    "min": lambda a, b: _select(a, b, a < b),
    "max": lambda a, b: _select(a, b, a > b),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "selp": _select,
    **{f"setp.{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **dict.fromkeys(("mov", "cvt.u64", "cvta.param", "ld.param"), lambda value: value),
    "cvt.u16": lambda value: value % 2**16,
    "cvt.u32": lambda value: value % 2**32,
    "shfl.sync.idx": lambda value, *_: first_lane(value),
}


@cache
def _parsed(ptx, entry):
    """The loop that waits on an mbarrier becomes one instruction, `wait`."""
    ptx = re.sub(r"retry: \S+ %done, (.*?;).*?;", r"wait \1", ptx)
    statements = ptx_rules.statements(ptx, entry)
    code = []
    for index, statement in enumerate(statements):
        guard, opcode, rest = re.match(r"(?:@(\S+) )?([^ ;]+)(.*)", statement).groups()
        operands = re.findall(r"[-%$\w.+]+", rest)
        if opcode.startswith("bra"):
            operands = [ptx_rules.target(statements, index, operands[0])]
        code.append((guard, opcode, operands))
    return code


@cache
def _operand(text):
    """Its name, if it is no number; and its number or offset."""
    if text.startswith("0f"):
        return None, int(text[2:], 16)
    if re.fullmatch(r"-?\d+", text):
        return None, int(text)
    name, _, offset = text.partition("+")
    return name, int(offset or 0)


def _typed(value, kind):
    bits = 1 if kind == "pred" else int(kind[1:])
    if isinstance(value, np.ndarray):
        value = value.astype(np.int64, copy=False)
        if bits == 64:
            return value
    value = value & (1 << bits) - 1
    return value - (value >> bits - 1 << bits) if kind[0] == "s" else value


def effects(ptx, entry, registers):
    """Yields each other instruction, its operands' names, and their values.

    `registers` starts with the parameters and special registers, and the caller may add results.
    An operand that is not among them stays a name.
    """
    code, index = _parsed(ptx, entry), 0

    def value(operand):
        name, number = _operand(operand)
        if name in registers:
            return registers[name] + number if number else registers[name]
        return operand if name else number

    while code[index][1] != "ret":
        guard, opcode, operands = code[index]
        index += 1
        name, _, kind = opcode.rpartition(".")
        if opcode[0] == "." or opcode[-1] == ":" or (guard and not first_lane(registers[guard])):
            continue
        if opcode.startswith("bra"):
            index = operands[0]
        elif opcode == "elect.sync":
            registers[operands[1]] = 1
        elif opcode == "mov.b64" and len(operands) == 3:
            if operands[0].startswith("%rd"):
                registers[operands[0]] = value(operands[1]) | value(operands[2]) << 32
            else:
                registers[operands[1]], registers[operands[0]] = divmod(value(operands[2]), 2**32)
        elif kind == "b32" and name in BITWISE:  # Most of the work, so it takes a short way.
            registers[operands[0]] = OPERATIONS[name](*map(value, operands[1:])) & 0xFFFFFFFF
        elif name in OPERATIONS and kind != "f32":
            result = OPERATIONS[name](*(_typed(value(each), kind) for each in operands[1:]))
            if name == "mul.hi":
                result >>= int(kind[1:])
            width = f"u{2 * int(kind[1:])}" if name == "mul.wide" else kind.replace("s", "u")
            registers[operands[0]] = _typed(result, width)
        else:
            yield opcode, operands, [value(each) for each in operands]
