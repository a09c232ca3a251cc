"""Each example runs, and gives the right answer."""

import runpy
from pathlib import Path

import pytest

from tests.support.scripts import run_script

EXAMPLES = Path(__file__).parents[1] / "examples"
PRINTED = {
    "inspect_changes.py": [
        "DELETE 1 free (half of an update)",
        "INSERT 1 pro (half of an update)",
        "DELETE 2 free",
        "INSERT 3 free",
        "After a failure: 4 pending",
        "Handled 4",
        "After success: 0 pending",
    ],
    "standing_question.py": [
        "monday.csv: SUCCEEDED, [('/checkout', 1, 1)]",
        "tuesday.csv: SUCCEEDED, [('/checkout', 1, 2)]",
        "wednesday.jsonl: SUCCEEDED, [('/checkout', 2, 3)]",
        "no file: SKIPPED, [('/checkout', 2, 3)]",
    ],
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.sql")), ids=lambda path: path.name)
def test_script(session, path):
    assert "\n--> " in path.read_text()
    run_script(session, path.read_text())


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_program(path, capsys):
    runpy.run_path(str(path))
    assert capsys.readouterr().out.splitlines() == PRINTED[path.name]
