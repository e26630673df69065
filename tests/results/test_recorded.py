import re

import pytest

from microbench.results import folder, sources

PRIVATE = r"[0-9a-f]{8}-[0-9a-f]{4}-|/(home|root|tmp|work|opt|usr)/"


@pytest.mark.parametrize("path", sources.recorded(), ids=lambda path: path.name)
def test_a_recorded_run_is_whole_clean_and_anonymous(path):
    run = folder.read(path)
    assert (run.unfinished, run.with_status("failed")) == ([], [])
    assert all(case.checks for case in run.with_status("ok"))
    assert {each.name for each in path.iterdir()} <= {folder.INFO, folder.CASES, folder.ARRAYS}
    assert sum(each.stat().st_size for each in path.rglob("*") if each.is_file()) < 3e6
    for name in (folder.INFO, folder.CASES):
        assert not re.search(PRIVATE, (path / name).read_text())


@pytest.mark.parametrize("name", ["H100", "h100", "NVIDIA H100", "h 100"])
def test_a_devices_name_gives_our_run_of_it(name):
    assert sources.resolve(name).finding("gemm.bf16.peak").provenance == "measured"


def test_every_recorded_device_is_listed_named_and_comparable(cli):
    infos = [folder.read_info(path) for path in sources.recorded()]
    listed = cli("list", "devices").stdout
    for info in infos:
        source = sources.resolve(info.device.name)
        assert source.run.info.device.name == info.device.name
        day = source.run.info.started[:10]
        assert re.search(rf"^{source.name} +{info.device.arch.target} +{day}", listed, re.M)
    compared = cli("compare", " vs ".join([*(info.device.name for info in infos), "B200"]))
    assert (compared.exit_code, "Memory bandwidth, copy" in compared.stdout) == (0, True)
