"""The real `icewake` command, in real processes."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import wait_for

COMMAND = str(Path(sys.executable).with_name("icewake"))


def environment(home, **settings):
    return os.environ | {f"ICEWAKE_{name.upper()}": str(value) for name, value in {"home": home, **settings}.items()}


def run(home, *arguments, stdin=b"", **settings):
    done = subprocess.run([COMMAND, *arguments], input=stdin, capture_output=True, env=environment(home, **settings))
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, done.stdout.decode(), done.stderr.decode()


class Service:
    """A long-lived command, in a process group of its own."""

    def __init__(self, log, home, *arguments, **settings):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [COMMAND, *arguments],
                stdout=output,
                stderr=output,
                env=environment(home, **settings),
                start_new_session=True,
            )

    def wait_for(self, text):
        def said():
            assert self.process.poll() is None, self.log.read_text()
            return text in self.log.read_text()

        wait_for(said, f"'{text}' in {self.log}", seconds=180)
        return self

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()


def all_gone(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return not any(map(lives, processes))
