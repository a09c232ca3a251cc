"""`icewake sql`: running a script, and the shell."""

from contextlib import suppress
from typing import BinaryIO

from icewake.cli import render
from icewake.session import Session
from icewake_shared.errors import IcewakeError, LimitError, SqlError
from icewake_shared.syntax.tokens import MAX_SCRIPT_CHARACTERS, is_blank, is_complete
from icewake_shared.text import decode

_MAX_BYTES = MAX_SCRIPT_CHARACTERS * 4
_GOODBYES = ("exit", "quit", "\\q")


def read(file: BinaryIO) -> str:
    data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise LimitError(f"A script may have {MAX_SCRIPT_CHARACTERS:,} characters at most. Split it into several.")
    return decode(data, "The script")


def run(session: Session, script: str, style: str) -> None:
    result = None
    for result in session.each(script):
        if style == "table":
            render.show(result, style)
    if result is None:
        raise SqlError("The SQL holds no statement.")
    if style != "table":
        render.show(result, style)


def shell(session: Session, style: str) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 - importing it gives input() line editing
    print("End each statement with ; and leave with Ctrl-D.")
    text = ""
    while True:
        try:
            text += input("     ... " if text else "icewake> ") + "\n"
            if text.strip(" ;\n").lower() in _GOODBYES:
                return
            if not is_blank(text):
                if not is_complete(text):
                    continue
                run(session, text, style)
        except IcewakeError as error:
            render.show_error(error)
        except KeyboardInterrupt:
            print()
        except EOFError:
            print()
            return
        text = ""
