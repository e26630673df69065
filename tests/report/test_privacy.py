import base64
import getpass
import io
import json
import random
import re
import socket
import tomllib
import zipfile

import msgspec
import pytest
from msgspec.structs import replace

from microbench.core.declarations import Metric, StoredProbe, StoredSuite
from microbench.core.records import Case, CaseResult
from microbench.report import nodes, page, words
from microbench.report.privacy import Scrubber
from microbench.results import catalogue, folder, sources
from microbench.results.run_sets import Named
from microbench.results.source import Finding
from tests.fakes.runs import dram, result, write_run

UUID = "GPU-0a1b2c3d-1111-2222-3333-444455556666"
PRIVATE = (
    *("/home/secret/run7.log", "secret/run7.log", "~/secret", "/secret", r"C:\secret\a.txt"),
    *(r"\\secret\share", "secret@lab.example", "gpu7.secret.example", "secret.lab", "secret:3442"),
    *("s3://secret/a", "https://wiki.lab/secret", "192.0.2.17", "192.0.2.17:8080", "2001:db8::17"),
    *("fe80::1", "0c:42:a1:b9:5c:02", "0c-42-a1-b9-5c-02", "ip-192-0-2-17", UUID, "51e6e7896958"),
    *("cuda.secret.de", "GPU01.SECRET.DE", "torch.secret.internal.x", "decode@192.0.2.17"),
    *("secret/llama.log", "/secret/Llama-3.1-8B", "a/secret/Llama-3.1-8B", "hf_" + "aZ" * 17),
)
CONFIG = '''# secret, it's said
description = """Two lines, with "quotes" # and a sign
from /home/secret/x"""  # secret
[sampling]
tolerance = 0.01
[[sweep]]  # secret
probe = "bandwidth.dram"
points = [{op = "read", label = 'by secret@lab.example'}]  # secret
'''


@pytest.fixture(autouse=True)
def identity(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "alice")
    monkeypatch.setattr(socket, "gethostname", lambda: "login3")


def everything_in(top):
    """With names of files, downloads within pages, and what archives hold."""
    text = ""
    for path in (path for path in top.rglob("*") if path.is_file() and path.suffix != ".png"):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                text += " ".join(f"{name} {archive.read(name)}" for name in archive.namelist())
        else:
            text += f" {path.relative_to(top)} {path.read_text()}"
    downloads = re.findall(r'text/csv;charset=utf-8;base64,(.*?)"', text)
    zipped = [base64.b64decode(each) for each in re.findall(r'zip;base64,(.*?)"', text)]
    text = re.sub(r'base64,.*?"', "", text, flags=re.DOTALL)
    text += " ".join(zipfile.Path(io.BytesIO(each), "results.csv").read_text() for each in zipped)
    return text + " ".join(base64.b64decode(each).decode() for each in downloads)


@pytest.mark.parametrize("private", PRIVATE)
def test_a_private_word_goes_wherever_it_stands(private):
    rng = random.Random(private)
    for _ in range(20):
        before, after = rng.choice(["", "at ", "'", "(", "x=", "a,"]), rng.choice("'.),: \n")
        shown = words.of_people(f"{before}{private}{after}")
        assert re.fullmatch(re.escape(before) + r"\[\w+\]\W?", shown), shown


@pytest.mark.parametrize(
    "text",
    [
        "812.5 TFLOP/s, 3 ms/token, 2:4 sparse, fp8/bf16, N/A, e.g. Llama-3.1-70B on 550.54.15.",
        "mma.sync.aligned.m16n8k16 and HGMMA.64x256x16.F32 need kind::f16 (cuBLASLt 12.9.1.4)",
        "gemm.cublaslt/dtype=bf16,m=16 failed at 2026-01-02T03:04:05+00:00: see mine.toml",
        r"$\alpha$ <br/> @SUM(1) \n",
        "Prüflabor München, <b>bold</b>, libcuda.so.1, 8589934592 bytes, F.scaled_mm",
        "flash.attn torch.compile xformers.ops F.sdpa fused.v2 my.kernel llama.cpp ld.global.ca",
        "meta-llama/Llama-3.1-8B Qwen/Qwen2.5-7B-Instruct deepseek-ai/DeepSeek-V3 acme/new-1.5b",
        "gate/up q/k/v prefill/decode bf16@8192 128:1 SXM5/80GB ns/elem samples/min tok/s/user",
        "2.5.0.dev20240901+cu124 v0.6.3.post1 arXiv:2402.13499 doi:10.1145/3581784",
    ],
)
def test_ordinary_words_stay(text):
    assert words.of_people(text, ["gemm"]) == text


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (f"https://github.com/a/b/blob/{'1f' * 20}/c.csv#L3", None),
        ("https://bo:pw@lab.org/p?id=7&token=abc", "https://lab.org/p?id=7"),
        *((url, "") for url in ("http://192.0.2.17/a", "http://wiki/a", "https://a.internal/b")),
    ],
)
def test_a_citation_is_a_public_page(url, shown):
    assert words.citation(url) == (url if shown is None else shown)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("--set host=zeus,hera --set m=16", "--set host=[hidden] --set m=16"),
        ("gemm.x/user=bo,m=16 password: pw", "gemm.x/user=[hidden],m=16 password: [hidden]"),
        ("NCCL: 10.2.3.4 and driver 10.0.0.1", "NCCL: [address] and driver [address]"),
        ("hung on dgx07, gpu-node-17 and nid001234", "hung on [host], [host] and [host]"),
        ("operator=add,max node=1 per_token=True nodes=16 on gpu0, node1 of a DGX-H100", None),
    ],
)
def test_what_names_a_person_or_a_machine_goes(text, shown):
    assert Scrubber.of([]).text(text) == (shown or text)


def test_columns_are_private_by_their_names_too(cli, tmp_path):
    (tmp_path / "f.csv").write_text(
        "key,value,unit,gpu7.secret.example,nccl_master,cudnn,model_id,impl\n"
        "mine.rate,3,GB/s,1,10.0.0.5,9.1.0.70,meta-llama/Llama-3.1-8B,flash.attn\n"
    )
    cli("import", tmp_path / "f.csv", "--device", "H100", "-o", tmp_path / "lab")
    (shown,) = Scrubber.of([]).sources([sources.resolve(tmp_path / "lab")])
    assert shown.findings[0].conditions == {
        **{"[address]": 1, "nccl_master": "[hidden]", "cudnn": "9.1.0.70"},
        **{"model_id": "meta-llama/Llama-3.1-8B", "impl": "flash.attn"},
    }


def test_a_name_in_a_private_column_goes_from_other_text_too(cli, tmp_path):
    (tmp_path / "f.csv").write_text(
        "key,value,unit,host,job,method\ngemm.bf16.peak,700,TFLOP/s,zeus,peak,its peak on Zeus\n"
    )
    cli("import", tmp_path / "f.csv", "--device", "H100", "-o", tmp_path / "zeus-march")
    (shown,) = Scrubber.of([]).sources([sources.resolve(tmp_path / "zeus-march")])
    assert (shown.name, shown.findings[0].key) == ("[hidden]-march", "gemm.bf16.peak")
    assert shown.findings[0].method == "its peak on [hidden]"


def test_what_we_ship_loses_nothing():
    shipped = [sources.resolve("H100"), catalogue.source(catalogue.find("B200"))]
    for source, shown in zip(shipped, Scrubber.of([]).sources(shipped), strict=True):
        assert (shown.findings, shown.curves) == (source.findings, source.curves)
        assert not source.run or shown.run.cases == source.run.cases


@pytest.fixture
def private_run(tmp_path):
    """With something private in every field that a user or a probe of theirs can fill."""
    own = [
        result("alice.load", {"file": f"/data/secret/{size}", "host": "secret"}, "time", size, "ms")
        for size in (1, 2)
    ]
    own[0] = replace(own[0], checks=["as on gpu7.secret.example"], details={"log": "/secret/a"})
    failed = CaseResult.of(Case(probe="mma.tmem", axes={}), "failed", f"dgx04: {' '.join(PRIVATE)}")
    cases = [replace(dram(3200), label="~/secret"), failed, *own]
    made = write_run(tmp_path / "made", cases, arrays={own[0].id: {"map": b""}})
    metric = Metric("time", "Time on /secret/disk", "ms", "lower")
    declared = StoredSuite(
        "Of secret@lab.example", "See /secret", {"alice.load": StoredProbe((metric,))}
    )
    info = replace(
        made.info,
        command="microbench run --file /home/secret/mine.py",
        config=replace(made.info.config, text=CONFIG),
        declarations={"alice": declared},
    )
    (made.path / folder.INFO).write_bytes(msgspec.json.encode(info))
    finding = Finding(
        **{"key": "lab.best", "title": "Best of /secret/all", "unit": "ms", "source": ""},
        **{"provenance": "measured", "value": 1, "cases": [own[0].id], "conditions": own[0].axes},
    )
    stored = {"cases": 4, "suites": {"lab": {"probes": [], "findings": [finding], "curves": []}}}
    (made.path / folder.FINDINGS).write_bytes(msgspec.json.encode(stored))
    return made.path.rename(tmp_path / "dgx04-gpu0")


@pytest.fixture
def private_import(cli, tmp_path):
    (tmp_path / "secret.csv").write_text(
        "key,value,unit,source,host,log,gpu_uuid,who,serial,cuda,batch\n"
        f"bandwidth.dram_read,3200,GB/s,our lab,192.0.2.17,/home/secret/7.log,{UUID},secret,"
        "1654123009876,12.8,32\nmine.rate,3,GB/s\n"
    )
    cli("import", tmp_path / "secret.csv", "--device", "H100", "-o", tmp_path / "lab")
    return tmp_path / "lab"


def assert_nothing_private(text):
    for private in (*PRIVATE, "secret", "alice", "dgx04", "1654123009876"):
        assert private not in text


@pytest.mark.parametrize(
    "words",
    [
        "report {run} {lab} -o {out}/page.html --figures {out}",
        "compare {run} {lab} --html {out}/page.html --figures {out}",
        "publish {run} {lab} -o {out}",
    ],
)
def test_no_page_or_figure_holds_anything_private(
    cli, private_run, private_import, tmp_path, words
):
    words = words.format(run=private_run, lab=private_import, out=tmp_path / "out").split()
    assert cli(*words).exit_code == 0
    text = everything_in(tmp_path / "out")
    assert_nothing_private(text)
    assert all(each in text for each in ("machine-1-gpu0", "our lab", "cuda=12.8", "batch=32"))


def test_nor_does_a_runs_own_report(private_run, tmp_path):
    page.write_beside_record(sources.resolve(private_run))
    for name in (folder.INFO, folder.CASES, folder.FINDINGS, "results.csv"):
        (private_run / name).unlink()
    next((private_run / folder.ARRAYS).iterdir()).unlink()
    assert_nothing_private(everything_in(private_run))


def test_a_bundle_loses_what_is_private_and_no_case_or_setting(cli, private_run, tmp_path):
    assert cli("bundle", private_run, "-o", tmp_path / "out/b.zip").exit_code == 0
    assert_nothing_private(everything_in(tmp_path / "out"))
    with zipfile.ZipFile(tmp_path / "out/b.zip") as archive:
        archive.extractall(tmp_path / "sent")
    sent = sources.resolve(next((tmp_path / "sent").iterdir()))
    assert (len(sent.run.cases), sent.run.unfinished) == (4, [])
    assert sorted(each.value for each in sent.findings) == [1, 1, 2, 3200]
    assert sent.finding("lab.best").cases[0] in sent.run.finished
    assert tomllib.loads(sent.run.info.config.text) == {
        "description": 'Two lines, with "quotes" # and a sign\nfrom [path]',
        "sampling": {"tolerance": 0.01},
        "sweep": [{"probe": "bandwidth.dram", "points": [{"op": "read", "label": "by [address]"}]}],
    }


def test_hidden_conditions_stay_equal_or_unequal(cli, tmp_path):
    for name, owner in (("a", "bo"), ("b", "cy"), ("c", "bo")):
        (tmp_path / "f.csv").write_text(f"key,value,unit,team\nmine.rate,3,GB/s,{owner}\n")
        cli("import", tmp_path / "f.csv", "--device", "H100", "-o", tmp_path / name)
    shown = Scrubber.of([]).sources([sources.resolve(tmp_path / name) for name in "abc"])
    teams = [each.findings[0].conditions["team"] for each in shown]
    assert teams == ["[hidden]", "[hidden] 2", "[hidden]"]


@pytest.mark.parametrize(
    ("names", "found", "hidden"),
    [
        (["zeus-gpu0", "hera/gpu1"], True, {"zeus", "hera"}),
        (["dgx04", "before", "h100-20260102-030405", "driver-580", "gpu1"], True, {"dgx04"}),
        (["exp42", "after"], False, set()),
        (["dgx04", "gpu-node-17-rerun", "gpu01", "gpu1"], False, {"dgx04", "gpu-node-17", "gpu01"}),
        ([*"abcdef", "run7"], False, set("abcdef")),
    ],
)
def test_which_folders_are_named_after_nodes(names, found, hidden):
    named = [Named(f"/results/{name}", name, found) for name in names]
    assert nodes.find(named).stand_ins.keys() == hidden


def test_a_site_hides_nodes_unless_asked_and_a_fleet_report_keeps_them(cli, tmp_path):
    failed = CaseResult.of(Case(probe="mma.tmem", axes={}), "failed", "hung on zeus at /secret/a")
    for node in ("zeus", "login3", "hera"):
        write_run(tmp_path / "runs" / node / "gpu0", [failed])
    (tmp_path / "runs/hera/gpu0" / folder.INFO).write_text(json.dumps({"format": "x"}))
    for name, arguments in {
        "site": ("publish", "-o", tmp_path / "site"),
        "named": ("publish", "--node-names", "-o", tmp_path / "named"),
        "own": ("report", "-o", tmp_path / "own/fleet.html"),
    }.items():
        assert cli(*arguments, tmp_path / "runs").exit_code == 0
        text = everything_in(tmp_path / name)
        assert {node in text for node in ("zeus", "login3", "hera")} == {name != "site"}
        assert ("secret" in text, str(tmp_path) in text) == (False, False)
    for name in ("index.html", "fleet/index.html"):
        assert "<b>machine-1/gpu0</b>: [path] is damaged" in (tmp_path / "site" / name).read_text()
