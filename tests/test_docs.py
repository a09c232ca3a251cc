"""The examples in the docs run, and give what they say."""

import re
from pathlib import Path

import pytest

import icewake
from icewake_shared.settings import Settings
from tests.support.scripts import run_script

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sql") or blocks(page, "python")])
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    sql, python = blocks(page, "sql"), blocks(page, "python")
    with icewake.connect() as session:
        run_script(session, "".join(sql))
    for example in python:
        exec(example, {})


def test_every_setting_and_error_is_documented():
    assert [
        name
        for name in Settings.model_fields
        if f"`ICEWAKE_{name.upper()}`" not in (ROOT / "docs/running.md").read_text()
    ] == []
    errors = [getattr(icewake, name) for name in icewake.__all__ if name.endswith("Error") and name != "IcewakeError"]
    assert [
        error
        for error in errors
        if f"| `{error.__name__}` | `{error.code}` |" not in (ROOT / "docs/python.md").read_text()
    ] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def leads_somewhere(file, anchor):
        target = (ROOT / page).parent / file if file else ROOT / page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
        return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", (ROOT / page).read_text())
    assert [link for link in links if not leads_somewhere(*link)] == []
