"""SQL that may hold a sink's secrets is never shown back or stored."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from sqlglot.tokenizer_core import Token

from icewake_shared.errors import IcewakeError, UnsupportedError

E = TypeVar("E", bound=IcewakeError)

_TAKE_SETTINGS = ("sink_add", "sink_alter")
# The second is for a call whose name is misspelled.
_CALL = re.compile(r"""(?i)\bsink_(?:add|alter)\b|\bicewake\.\w*sink\w*\s*\([^)]{0,1000}\{""")
# A message may cut what it quotes short, so there is no telling where that ends.
_SETTINGS = re.compile(r"""\{\s*+(?!"(?:env|file)")["'].*""", re.DOTALL)


def may_hold_secret(text: str) -> bool:
    return _CALL.search(text) is not None


def discreet(error: E, text: str) -> E:
    """Without what it quotes of a sink's settings. `text` is the script that it comes from."""
    if may_hold_secret(text):
        error.message, error.source_line = _SETTINGS.sub("{...}", error.message), None
        error.args = (error.message,)
    return error


def refuse_to_store(body: Sequence[Token]) -> None:
    for name, following in pairwise(body):
        if name.text.lower() in _TAKE_SETTINGS and following.text == "(":
            raise UnsupportedError(
                f"A task or a procedure cannot call {name.text.lower()}: its text is shown in listings, and a sink's "
                "settings may hold secrets. Run the statement by itself."
            )
