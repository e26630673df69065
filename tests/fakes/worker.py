"""A real worker process around a fake GPU.

FAKE_DEVICE holds JSON that changes the device. FAKE_CARDS, if set, names a file of several cards:
see tests/fakes/machine.py.
"""

import json
import os
import sys

from msgspec.structs import replace

from microbench.runner.worker import serve
from tests.fakes import machine
from tests.fakes.devices import H100
from tests.fakes.gpu import FakeGpu

if __name__ == "__main__":
    if "FAKE_CARDS" in os.environ:
        opener = machine.open_linked(sys.argv[1:]) if sys.argv[2:] else machine.open_gpu
        serve(opener, *sys.argv[1:], visible=machine.visible, missing=machine.missing)
    device = replace(H100, **json.loads(os.environ.get("FAKE_DEVICE", "{}")))
    serve(lambda wanted: FakeGpu(device), sys.argv[1])
