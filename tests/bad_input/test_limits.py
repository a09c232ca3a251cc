import subprocess
import sys
from pathlib import Path


def test_input_past_each_limit_is_refused_under_a_memory_cap(tmp_path):
    command = [sys.executable, "-m", "tests.bad_input.past_limits", tmp_path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 0
