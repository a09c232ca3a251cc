"""Pieces of SQL that is still being typed, which the real tokenizer would refuse, and their colours."""

import re
from collections.abc import Callable
from typing import NamedTuple

from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.lexers import Lexer, SimpleLexer

from icewake.cli.shell.vocabulary import FUNCTIONS, KEYWORDS, TYPES

# Longer text is neither coloured nor completed, so that a huge paste leaves the keys quick.
MAX_CHARACTERS = 100_000
# The terminal's own palette, which suits its background.
COLOURS = {
    "keyword": "ansiblue bold",
    "type": "ansicyan",
    "function": "ansimagenta",
    "string": "ansigreen",
    "number": "ansiyellow",
    "comment": "ansibrightblack italic",
}
# What stands between $$ and $$ is mostly a procedure's body, so it is taken as SQL.
_PIECE = re.compile(
    r"""
      (?P<comment>(?:--|//)[^\n]* | /\*.*?(?:\*/|\Z))
    | (?P<string>'(?:[^'\\]|\\.?|'')*+'?)
    | (?P<quoted>"(?:[^"]|"")*+"?)
    | (?P<number>\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)
    | (?P<word>\w[\w$]*)
    | (?P<space>\s+)
    | (?P<symbol>.)
    """,
    re.VERBOSE | re.DOTALL,
)


class Piece(NamedTuple):
    kind: str
    text: str
    end: int

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "quoted")

    @property
    def name(self) -> str:
        return self.text[1:].removesuffix('"').replace('""', '"') if self.kind == "quoted" else self.text


def pieces(text: str) -> list[Piece]:
    return [Piece(match.lastgroup or "", match[0], match.end()) for match in _PIECE.finditer(text)]


def _class_of(piece: Piece, text: str) -> str:
    if piece.kind != "word":
        return piece.kind
    word = piece.text.upper()
    if word in FUNCTIONS and text.startswith("(", piece.end):
        return "function"
    return "keyword" if word in KEYWORDS else "type" if word in TYPES else "word"


class SqlLexer(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        if len(document.text) > MAX_CHARACTERS:
            return SimpleLexer().lex_document(document)
        lines: list[StyleAndTextTuples] = [[]]
        for piece in pieces(document.text):
            style = f"class:{_class_of(piece, document.text)}"
            first, *rest = piece.text.split("\n")
            lines[-1].append((style, first))
            lines.extend([(style, part)] for part in rest)
        return lambda number: lines[number] if number < len(lines) else []
