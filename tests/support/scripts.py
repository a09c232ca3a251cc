"""SQL scripts that state their own results, for tests/sql and for the docs.

After a statement, each `--> a | b` line is a row that it must return, in order; `--> (none)` means no rows.
`--! code: text` means that it must fail with that code and that text in its message.
"""

import re

import pytest

import icewake
from icewake.cli.render import as_text
from icewake_shared.syntax.tokens import is_complete


def steps(script):
    found, text = [], ""
    for line in script.splitlines():
        if line.startswith(("-->", "--!")):
            found[-1][1].append(line)
        elif is_complete(text := text + line + "\n"):
            found.append((text.strip(), []))
            text = ""
    assert not re.sub(r"--.*", "", text).strip(), f"unfinished statement: {text}"
    return found


def run_script(session, script):
    for statement, expected in steps(script):
        if expected and expected[0].startswith("--!"):
            code, _, fragment = expected[0][3:].partition(":")
            with pytest.raises(icewake.IcewakeError) as caught:
                session.sql(statement)
            assert (caught.value.code, fragment.strip() in str(caught.value)) == (code.strip(), True), (
                f"{statement}\n{caught.value.code}: {caught.value}"
            )
            continue
        try:
            result = session.sql(statement)
        except icewake.IcewakeError as error:
            pytest.fail(f"{statement}\n{error.code}: {error}", pytrace=False)
        if expected:
            rows = [" | ".join("NULL" if value is None else as_text(value) for value in row) for row in result]
            assert (rows or ["(none)"]) == [line[4:] for line in expected], statement
