"""What `scripts/quickstart` installs, with a stand-in for the driver and for pip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

QUICKSTART = Path(__file__).parents[1] / "scripts/quickstart"
DRIVER = """
int cuInit(int flags) { return 0; }
int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int* count) { *count = COUNT; return 0; }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("version", "count", "extras"),
    [
        (13000, 1, "[cu13,cute,cudnn13]"),
        (13000, 8, "[cu13,cute,cudnn13,nccl13]"),
        (12080, 2, "[cu12,cute,cudnn12,nccl12]"),
    ],
)
def test_nccl_is_installed_where_there_are_several_gpus(tmp_path, version, count, extras):
    build = ["cc", "-shared", "-xc", "-", f"-DVERSION={version}", f"-DCOUNT={count}"]
    subprocess.run([*build, "-o", tmp_path / "libcuda.so.1"], input=DRIVER, text=True, check=True)
    (tmp_path / "bin").mkdir()
    for program in ("pip", "python", "microbench"):
        (tmp_path / "bin" / program).symlink_to(shutil.which("echo"))
    own = {"LD_LIBRARY_PATH": tmp_path, "MICROBENCH_VENV": tmp_path, "PYTHON": sys.executable}
    done = subprocess.run([QUICKSTART], env=os.environ | own, capture_output=True, text=True)
    assert (done.stdout, done.stderr.endswith(f"{extras}\n")) == ("run\n", True)
