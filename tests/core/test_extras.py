import json

import pytest

from microbench.core import extras


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        (
            {"url": "file:///tmp/a.whl", "archive_info": {}},
            "pip install 'gpu-microbench[cute] @ file:///tmp/a.whl'",
        ),
        (
            {"url": "https://example.org/m", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "pip install 'gpu-microbench[cute] @ git+https://example.org/m@abc'",
        ),
        (
            {"url": "file:///src", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "pip install 'gpu-microbench[cute] @ git+file://localhost/src@abc'",
        ),
        ({"url": "file:///src", "dir_info": {}}, "pip install --upgrade -e '.[cute]'"),
    ],
)
def test_an_extra_is_added_from_where_microbench_came(tmp_path, monkeypatch, origin, command):
    record = tmp_path / "gpu_microbench-1.dist-info"
    record.mkdir()
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    assert extras.remedy("cute").endswith(f"un: {command}")
