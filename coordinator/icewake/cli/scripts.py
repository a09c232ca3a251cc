"""`icewake sql`: reading a script, and running it."""

from typing import BinaryIO

from icewake.cli import progress, render
from icewake.result import Result
from icewake.session import Session, last
from icewake_shared.errors import LimitError
from icewake_shared.syntax.tokens import MAX_SCRIPT_CHARACTERS
from icewake_shared.text import decode

CANCELLED = "Cancelled. Earlier statements stand, and so does a commit that was already under way."
_MAX_BYTES = MAX_SCRIPT_CHARACTERS * 4


def read(file: BinaryIO) -> str:
    data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise LimitError(f"A script may have {MAX_SCRIPT_CHARACTERS:,} characters at most. Split it into several.")
    return decode(data, "The script")


def run(session: Session, script: str, style: str, *, show_each: bool) -> Result:
    def shown(result: Result) -> Result:
        render.show(result, style)
        return result

    results = session.each(script, watch=progress.watched)
    return last(map(shown, results)) if show_each else shown(last(results))
