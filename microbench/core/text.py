"""Users' text and a figure's conditions, as progress lines and reports write them."""

import re

from microbench.core import registry
from microbench.core.records import Axes
from microbench.core.units import number, size


def printable(text: str) -> str:
    """Without the control characters that would act on a terminal or break XML."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def conditions_text(conditions: Axes) -> str:
    wording = registry.wording()
    rest = {name: value for name, value in conditions.items() if wording.usual.get(name) != value}
    words = []
    for names in wording.shapes:
        if rest.keys() >= set(names):
            sides = [str(rest.pop(name)) for name in names]
            words.append(f"{sides[0]}³" if sides == [sides[0]] * 3 else "×".join(sides))
    for name, value in rest.items():
        if isinstance(value, str):
            words.append(value if name in ("label", *wording.unnamed) else f"{name} {value}")
        elif isinstance(value, bool):
            words.append(name if value else f"not {name}")
        else:
            words.append(f"{name} {size(value) if name in wording.in_bytes else number(value)}")
    return ", ".join(words)
