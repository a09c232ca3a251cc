"""Reading text files as people's editors save them."""

import codecs
import os

from icewake_shared.errors import ConfigError

BYTE_ORDER_MARK = "\ufeff"


def decode(data: bytes, what: str) -> str:
    """Decode UTF-8, or UTF-16 with a byte-order mark, and make every line end in a line feed."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{what} is not UTF-8 text: line {line} has a stray byte. Save it as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{what} is not UTF-8 text: it holds NUL bytes. Save it as UTF-8.")
    return plain_lines(text)


def from_argument(text: str) -> str:
    """Under an ASCII locale, Python leaves a command line's other bytes undecoded."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return decode(os.fsencode(text), "The SQL")
    return text


def plain_lines(text: str) -> str:
    return text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")
