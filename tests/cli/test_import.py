import csv
import io
import json
import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "import.md"


def test_the_manuals_example_imports_shows_exports_and_compares(cli, tmp_path):
    file, folder = tmp_path / "own.csv", tmp_path / "lab"
    file.write_text(re.search(r"```csv\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1])
    assert cli("import", file, "--device", "Prototype 7", "-o", folder).exit_code == 0
    shown = json.loads(cli("show", folder, "--format", "json").stdout)
    assert shown["device"] == "Prototype 7"
    assert {finding["provenance"] for finding in shown["findings"]} == {"published"}
    assert len(list(csv.DictReader(io.StringIO(cli("export", folder).stdout)))) == 4
    assert "large bf16 GEMMs (1.74×" in " ".join(cli("compare", folder, "B200").stdout.split())


def test_one_bad_file_among_good_ones_writes_nothing(cli, tmp_path):
    good, bad = tmp_path / "good.csv", tmp_path / "bad.csv"
    good.write_text("key,value,unit\nlatency.l2,270,cycles\n")
    bad.write_text("key,value,unit\nlatency.l2,270,GB/s\n")
    result = cli("import", good, bad, "--device", "B200", "-o", tmp_path / "out")
    assert result.exit_code == 2
    assert "bad.csv, line 2" in result.stderr
    assert not (tmp_path / "out").exists()


def test_users_text_stays_text(cli, tmp_path):
    file, folder = tmp_path / "own.csv", tmp_path / "[bold]lab"
    file.write_text("key,value,unit,title,source\ngemm.bf16.peak,1,TFLOP/s,<script>|$x$\x1b,=cmd\n")
    cli("import", file, "--device", "H100", "-o", folder)
    table, markdown, flat = (
        cli("compare", folder, "B200", "--format", format).stdout
        for format in ("table", "markdown", "csv")
    )
    assert "[bold]lab" in table
    assert "\x1b" not in table
    assert "<script>" not in markdown
    assert r"&lt;script>\|\$x\$" in markdown
    assert ",'=cmd," in flat


def own(cli, tmp_path, row):
    (tmp_path / "own.csv").write_text(f"key,value,unit\n{row}\n")
    return cli("import", tmp_path / "own.csv", "--device", "H100", "-o", tmp_path / "own")


def test_a_rate_for_units_that_the_device_lacks_is_never_divided_by_a_native_one(cli, tmp_path):
    assert "marked emulated" in own(cli, tmp_path, "gemm.nvfp4.peak,700,TFLOP/s").stderr
    assert (
        "No ratio is given for large NVFP4 GEMMs" in cli("compare", tmp_path / "own", "B200").stdout
    )


def test_bits_are_not_taken_for_bytes_and_an_absurd_rate_is_flagged(cli, tmp_path):
    assert "counts bits" in own(cli, tmp_path, "bandwidth.dram_read,3000,Gb/s").stderr
    assert "505% of the rating" in own(cli, tmp_path, "gemm.bf16.peak,5000,TFLOP/s").stderr


def test_zeros_lead_nothing_and_the_verdict_says_why(cli, tmp_path):
    file = tmp_path / "own.csv"
    file.write_text("key,value,unit,m,n,k,Fill\ngemm.bf16.peak,930,TFLOP/s,8192,8192,8192,Zeros\n")
    cli("import", file, "--device", "H100", "-o", tmp_path / "lab")
    shown = cli("compare", tmp_path / "lab", "H100").stdout
    assert "No ratio is given for bf16 GEMM, burst: lab's has fill zeros" in shown
    assert " leads " not in shown


def test_a_file_of_curves_shows_them_and_an_empty_one_beside_it_only_warns(cli, tmp_path):
    spread = "LatencyCyclesMedian,LatencyCyclesMin,LatencyCyclesMax"
    header = f"CTAsPerSM,SmemWidth,SmemHeight,TileBytes,{spread},LatencyNsMedian\n"
    (tmp_path / "empty.csv").write_text(header)
    (tmp_path / "tma.csv").write_text(f"{header}1,64,2,256,1700,1300,2000,866.5\n")
    done = cli("import", *tmp_path.glob("*.csv"), "--device", "H100", "-o", tmp_path / "lab")
    assert (done.exit_code, "Warning: empty.csv" in done.stderr) == (0, True)
    formats = (("show", "--format", each) for each in ("table", "markdown", "csv", "json"))
    for words in (("export",), *formats):
        shown = cli(*words, tmp_path / "lab").stdout
        assert all(each in shown for each in ("1700", "866.5", "microbench-blackwell")), words
        assert "SemiAnalysis" not in shown


def test_a_condition_named_like_a_column_is_exported_beside_it(cli, tmp_path):
    (tmp_path / "a.csv").write_text(
        "key,value,unit,x,status\nmine.rate,3,GB/s,,draft\nlatency.chase,33,cycles,1024,final\n"
    )
    cli("import", tmp_path / "a.csv", "--device", "H100", "-o", tmp_path / "lab")
    rows = json.loads(cli("export", tmp_path / "lab", "--format", "json").stdout)
    assert [(row["status"], row["axis.status"]) for row in rows] == [
        ("ok", "draft"),
        ("ok", "final"),
    ]
