"""How `icewake up` tells the other commands in its home where its servers are."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from icewake_shared.errors import ConfigError

_ADDRESSES = "cluster.json"
_GUARD = "cluster.lock"


def running(home: Path) -> dict[str, str]:
    """The settings that reach the home's cluster, or nothing if none is running."""
    try:
        with (home / _ADDRESSES).open() as file:
            try:
                # The lock dies with its process, so a file left by a crash is ignored.
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return dict(json.load(file))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        pass
    return {}


@contextmanager
def own(home: Path) -> Iterator[Callable[[dict[str, str]], None]]:
    """Be the home's only cluster. Yields the function that publishes its settings."""
    draft = home / f"{_ADDRESSES}.new"
    with (home / _GUARD).open("w") as guard:
        try:
            fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"`icewake up` is already running in {home}. Use it, or stop it first.") from None
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)

            def publish(settings: dict[str, str]) -> None:
                json.dump(settings, file)
                file.flush()
                draft.replace(home / _ADDRESSES)

            try:
                yield publish
            finally:
                draft.unlink(missing_ok=True)
                (home / _ADDRESSES).unlink(missing_ok=True)
