"""Checks a tcgen05 kernel's PTX for what the verifier does not model: fences, waits, alignment.

A rule says that every path through the code from one instruction to another passes a third.
"""

import re

BARRIER = r"(bar|barrier)\.(sync|cluster\.arrive)"
BARRIER_END = r"(bar|barrier)\.(sync|cluster\.wait)|mbarrier\.try_wait"
MMA, LOAD, STORE = r"tcgen05\.mma", r"tcgen05\.ld\.", r"tcgen05\.st\."
FREE, EXIT = r"tcgen05\.dealloc", r"(ret|exit)\b"
SHARED_STORE, PROXY_FENCE = r"st\.shared", r"fence\.proxy\.async"
ARRIVE, COPY, TMA = r"mbarrier\.arrive", r"tcgen05\.cp", r"cp\.async\.bulk\.tensor"
# Name: from, to, through.
RULES = {
    "proxy fence": (SHARED_STORE, MMA, PROXY_FENCE),
    "barrier after the proxy fence": (PROXY_FENCE, MMA, BARRIER),
    "wait for loads": (
        LOAD,
        rf"mov\.b32 \S+, %bank|{BARRIER}|{ARRIVE}|{STORE}|{MMA}|{FREE}|{EXIT}",
        r"tcgen05\.wait::ld",
    ),
    "wait for stores": (STORE, f"{BARRIER}|{LOAD}|{MMA}|{FREE}|{EXIT}", r"tcgen05\.wait::st"),
    "fence before a barrier": (f"{LOAD}|{STORE}|{MMA}", BARRIER, r"tcgen05\.fence::before"),
    "fence before an arrival": (LOAD, ARRIVE, r"tcgen05\.fence::before"),
    "proxy fence before a TMA store": ("stmatrix", TMA, PROXY_FENCE),
    "wait for the kernel before": (
        r"mbarrier\.init",
        rf"{TMA}|(ld|st|red)\.(relaxed\.gpu\.)?global",
        r"griddepcontrol\.wait",
    ),
    "fence after a barrier": (
        BARRIER_END,
        f"{LOAD}|{STORE}|{MMA}|{COPY}|{FREE}",
        r"tcgen05\.fence::after",
    ),
    "relinquish": (r"tcgen05\.alloc", EXIT, r"tcgen05\.relinquish_alloc_permit"),
}


def with_bare_waits(ptx):
    """A DSL kernel's PTX, with no time limit on its waits."""
    bounded = r"(?s){\s*\.reg \.pred %done, %patient;.*?(mbarrier\.try_wait.*?;).*?ready:\s*}"
    bare, count = re.subn(bounded, r"{ .reg .pred %done; retry: \1 @!%done bra retry; }", ptx)
    assert count
    return bare


def statements(ptx, entry):
    """Instructions and labels, in order."""
    kernel = re.sub(r"//.*", "", ptx).split(f".entry {entry}(")[1].split(".entry ")[0]
    body = re.search(r"(?s)\n{(.*)\n}\n", kernel)[1]
    pieces = re.findall(r"[\w$]+:(?!:)(?=\s)|[@\w.][^;]*;", body)
    return [" ".join(piece.split()) for piece in pieces]


def target(code, index, label):
    """A label inside an asm statement repeats wherever that is inlined. A retry goes back."""
    searched = code[:index] if label == "retry" else code
    places = [i for i, each in enumerate(searched) if each == f"{label}:"]
    return min(places, key=lambda place: abs(place - index))


def successors(code, index):
    guarded, text = code[index].startswith("@"), re.sub(r"^@\S+ ", "", code[index])
    onward = [index + 1] if index + 1 < len(code) else []
    if branch := re.match(r"bra(?:\.uni)? (\S+);", text):
        return [target(code, index, branch[1]), *onward * guarded]
    return [] if re.match(rf"{EXIT}|trap", text) and not guarded else onward


def violations(ptx, entry):
    code = statements(ptx, entry)
    bare = [re.sub(r"^@\S+ ", "", statement) for statement in code]
    following = [successors(code, index) for index in range(len(code))]
    assert any(re.match(r"tcgen05\.alloc", each) for each in bare), "this is no tcgen05 kernel"
    broken = set()
    for name, (start, end, through) in RULES.items():
        frontier = [j for i, each in enumerate(bare) if re.match(start, each) for j in following[i]]
        seen = set()
        while frontier:
            index = frontier.pop()
            # An instruction under a guard may not run, so it makes no path safe.
            if index not in seen and not re.match(through, code[index]):
                seen.add(index)
                frontier += following[index]
        if any(re.match(end, bare[index]) for index in seen):
            broken.add(name)
    if "griddepcontrol" not in ptx:  # It is launched only after the kernel before has ended.
        broken.discard("wait for the kernel before")
    if any(re.match(MMA, each) for each in bare):
        alignments = re.findall(r"\.extern \.shared \.align (\d+)", ptx)
        if not alignments or int(alignments[0]) % 1024:
            broken.add("alignment")
    return broken
