"""How to add one of microbench's optional extras to this installation."""

import json
import shlex
from importlib import metadata

DISTRIBUTION = "gpu-microbench"


def remedy(extra: str) -> str:
    """A sentence with no stop. It names where this copy came from, since no index has it."""
    installed = next(iter(metadata.distributions(name=DISTRIBUTION)), None)
    origin = json.loads((installed and installed.read_text("direct_url.json")) or "{}")
    if vcs := origin.get("vcs_info"):
        # Older versions of pip refuse a repository's address that has no host.
        address = origin["url"].replace("file:///", "file://localhost/")
        url = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    elif "archive_info" in origin:
        url = origin["url"]
    else:
        return f"In microbench's checkout, run: pip install --upgrade -e '.[{extra}]'"
    return f"Run: pip install {shlex.quote(f'{DISTRIBUTION}[{extra}] @ {url}')}"
