"""A small volume that only the run's own processes can see, and that goes when they do."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

VOLUME_MEGABYTES = 64
_INSIDE = "CHAOS_HAS_OWN_MOUNTS"


def enter_own_mounts() -> None:
    """Start this program again in a mount namespace of its own."""
    if os.environ.get(_INSIDE):
        return
    command = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    with suppress(FileNotFoundError):
        if subprocess.run([*command, "true"]).returncode == 0:
            os.execvpe(command[0], [*command, sys.executable, *sys.orig_argv[1:]], os.environ | {_INSIDE: "1"})
    sys.exit("The small volume needs Linux, and leave to run `unshare --mount`. Add --without fill-volume to go on.")


@contextmanager
def mounted(folder: Path) -> Iterator[None]:
    assert os.environ.get(_INSIDE)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={VOLUME_MEGABYTES}m", "chaos", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
