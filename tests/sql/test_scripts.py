from pathlib import Path

import pytest

from tests.support.scripts import run_script

SCRIPTS = sorted(Path(__file__).parent.glob("*.sql"))
USES_STATE = ("stream", "task", "pipe", "feed")


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(Path(__file__).parents[2] / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", [p for p in SCRIPTS if p.name.startswith(USES_STATE)], ids=lambda path: path.stem)
def test_script_on_both_stores(either_session, path):
    run_script(either_session, path.read_text())


@pytest.mark.parametrize("path", [p for p in SCRIPTS if not p.name.startswith(USES_STATE)], ids=lambda path: path.stem)
def test_script(session, path):
    run_script(session, path.read_text())
