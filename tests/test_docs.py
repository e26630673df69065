import re
import runpy
from pathlib import Path

import pytest

from microbench.core import arch, registry
from microbench.results.sources import resolve
from microbench.runner.plan import Plan

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_support_page_is_up_to_date():
    generated = runpy.run_path(str(ROOT / "scripts/support.py"))["page"]()
    assert (ROOT / "docs/support.md").read_text() == generated, (
        "scripts/support.py > docs/support.md"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_every_page_is_linked(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / target).exists()
    assert page.parent == ROOT or str(page.relative_to(ROOT)) in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_probes_that_commands_name_exist(page):
    named = set(re.findall(r"--probe ([a-z]+\.\w+)", page.read_text()))
    assert named <= registry.all_probes().keys()


def test_the_example_config_plans(tmp_path):
    (tmp_path / "c.toml").write_text(example("docs/usage.md", "toml"))
    cases = Plan(config_name=tmp_path / "c.toml").resolve(arch.parse("sm_90")).cases
    assert [case.label for case in cases if case.label] == ["up"] * 4 + ["down"] * 4


def test_the_example_probe_and_suite_pass_their_audit(cli, tmp_path):
    page = "docs/adding-a-probe.md"
    (tmp_path / "walk.cu").write_text(example(page, "cuda"))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (tmp_path / "mine.py").write_text("\n".join(blocks))
    done = cli("build", "--file", tmp_path / "mine.py", "--arch", "sm_90", "-o", tmp_path / "k")
    assert (done.exit_code, "mine.walk: 2 kernels, 1 audited" in done.stdout) == (0, True)


def test_the_figures_are_those_of_the_recorded_runs():
    rows = re.findall(
        r"^\| `(\S+)` \| ([^|,]+?)(?:,[^|]*)? \| ([^|,]+?)(?:,[^|]*)? \|.*\|$",
        (ROOT / "docs/figures.md").read_text().partition("\n## ")[0],
        re.M,
    )
    cards = resolve("H100"), resolve("H200")
    assert len(rows) > 30
    assert [(key, *(card.finding(key).shown for card in cards)) for key, *_ in rows] == rows
