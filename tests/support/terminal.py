"""The real `icewake` command on a pseudo-terminal, and the screen that a person would see."""

from contextlib import suppress

import pexpect
import pyte

from tests.support.commands import COMMAND, environment
from tests.support.waiting import wait_for

ROWS, COLUMNS = 80, 120
ENTER, TAB, UP, CTRL_C, CTRL_D, CTRL_L = "\r", "\t", "\x1b[A", "\x03", "\x04", "\x0c"


class Terminal:
    def __init__(self, home, *arguments, program=COMMAND, **settings):
        env = {name: value for name, value in environment(home, **settings).items() if name != "NO_COLOR"}
        self.process = pexpect.spawn(program, list(arguments), env=env | {"TERM": "xterm"}, dimensions=(ROWS, COLUMNS))
        self.process.delaybeforesend = None
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self.screen.write_process_input = self.process.send  # answers where the cursor is
        self._stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                self._stream.feed(self.process.read_nonblocking(65_536, timeout=0))
        rows = (self.screen.buffer[row] for row in range(ROWS))
        return "\n".join(
            "".join(row[at].data for at in range(max(row, default=-1) + 1)).rstrip() for row in rows
        ).rstrip()

    def send(self, keys):
        self.process.send(keys)
        return self

    def paste(self, text):
        return self.send(f"\x1b[200~{text}\x1b[201~")

    def shows(self, *texts):
        return self.until(lambda screen: all(text in screen for text in texts), texts)

    def prompts(self):
        return self.until(lambda screen: screen.rpartition("\n")[2].startswith("icewake") and screen.endswith(">"), ">")

    def until(self, condition, what):
        try:
            wait_for(lambda: condition(self.text), what)
        finally:
            print(self.text)
        return self

    def colour_of(self, text):
        row, line = next((row, line) for row, line in enumerate(self.text.splitlines()) if text in line)
        return self.screen.buffer[row][line.index(text)].fg

    def exit_status(self):
        self.until(lambda _: not self.process.isalive(), "the command's end")
        return self.process.exitstatus

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close(force=True)
