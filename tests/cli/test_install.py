"""The wheel holds all that the command needs."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_a_built_wheel_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path, ROOT], check=True
    )
    # -S skips the .pth file that points at the checkout, so only the dependencies come from this environment.
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{sysconfig.get_path('purelib')}"}
    command = [sys.executable, "-S", tmp_path / "bin" / "icewake", "demo"]
    assert "OK: the target equals the source" in subprocess.check_output(
        command, cwd=tmp_path, env=environment, text=True
    )
