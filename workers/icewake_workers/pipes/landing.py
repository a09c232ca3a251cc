"""Finding the files at a place, and opening them."""

import codecs
import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple, cast

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from icewake_shared.errors import NotFoundError, SqlError
from icewake_shared.model.pipe import FileType, Load
from icewake_workers.lake.places import Place
from icewake_workers.pipes.faults import FileFault

BLOCK_CHARACTERS = 4 * 2**20
MAX_RECORD_CHARACTERS = 16 * 2**20
_DOWNLOAD_IN_MEMORY = 16 * 2**20
# What writers and editors call a file that is not finished, or not data.
_PASSED_OVER = re.compile(r"(^|/)([._]|~\$)|\.(tmp|temp|part|partial|filepart|crdownload|inprogress|swp)$", re.I)
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_FOREIGN = {
    b"PK\x03\x04": "a ZIP archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"Obj\x01": "an Avro file",
}
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Landed(NamedTuple):
    url: str
    name: str  # its path below the location
    path: str  # as its file system takes it
    size: int
    modified_ns: int


def list_files(place: Place, load: Load) -> list[Landed]:
    """By name."""
    root = place.storage.retrying(place.location, lambda: place.files.get_file_info(place.path), "list")
    if root.type == fs.FileType.NotFound and not place.is_remote:  # in a bucket, an empty folder does not exist
        hint = "Choose among a folder's files with PATTERN." if "*" in place.path else "Create it, or name another."
        raise NotFoundError(f"There is no folder or file {place.location}. {hint}")
    if root.is_file:
        found = [_landed(place, root, root.base_name)]
    elif load.files:
        found = [_named(place, name) for name in dict.fromkeys(load.files)]
    else:
        selector = fs.FileSelector(place.path, recursive=True, allow_not_found="/" in place.path)
        listed = place.storage.retrying(place.location, lambda: place.files.get_file_info(selector), "list")
        found = [_landed(place, info, info.path[len(place.path) :].lstrip("/")) for info in listed if info.is_file]
        found = [file for file in found if not _PASSED_OVER.search(file.name)]
    if load.pattern is not None:
        by_name = matching(load.pattern, [file.name for file in found])
        by_path = matching(load.pattern, [file.url for file in found])
        found = [file for file, *matches in zip(found, by_name, by_path, strict=True) if any(matches)]
    return sorted(found)


def matching(pattern: str, names: list[str]) -> list[bool]:
    """With RE2, which no pattern can make slow."""
    try:
        return list(pc.match_substring_regex(pa.array([*names, ""]), f"^(?:{pattern})$").to_pylist()[:-1])
    except pa.ArrowInvalid:
        raise SqlError(
            f"PATTERN '{pattern[:100]}' is not a regular expression. For CSV files, write '.*[.]csv'."
        ) from None


def _landed(place: Place, info: fs.FileInfo, name: str) -> Landed:
    modified = info.mtime_ns or 0
    # A bucket gives milliseconds in a listing, and whole seconds for one file.
    return Landed(place.url_of(info.path), name, info.path, info.size, modified - modified % 10**9 * place.is_remote)


def _named(place: Place, name: str) -> Landed:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts or "\0" in name:
        raise SqlError(f"FILES names files below the location, and '{name[:100]}' is not one.")
    path = "/".join((place.path, *parts))
    info = place.storage.retrying(place.url_of(path), lambda: place.files.get_file_info(path))
    if not info.is_file:
        raise NotFoundError(f"There is no file {place.url_of(path)}. Take it out of FILES.")
    return _landed(place, info, "/".join(parts))


def has_changed(place: Place, file: Landed) -> bool:
    info = place.storage.retrying(file.url, lambda: place.files.get_file_info(file.path))
    return not info.is_file or _landed(place, info, file.name) != file


@contextmanager
def opened(place: Place, file: Landed) -> Iterator[IO[bytes]]:
    """The bytes, uncompressed. A file in a bucket is fetched first, so that a fault in reading is the file's own."""
    with ExitStack() as stack:

        def fetch() -> IO[bytes]:
            if not place.is_remote:
                return stack.enter_context(open(file.path, "rb"))
            copy = stack.enter_context(tempfile.SpooledTemporaryFile(_DOWNLOAD_IN_MEMORY, prefix="icewake-"))
            with place.files.open_input_stream(file.path, compression=None) as source:
                shutil.copyfileobj(source, copy, _DOWNLOAD_IN_MEMORY)
            copy.seek(0)
            return copy

        data = place.storage.retrying(file.url, fetch)
        try:
            if _start_of(data).startswith(b"\x1f\x8b"):
                data = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=data, mode="rb")))
            yield data
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise FileFault("The gzip data is cut short or damaged. Copy the file again.") from None


def _start_of(data: IO[bytes]) -> bytes:
    start = data.read(16)
    data.seek(0)
    return start


def type_of(data: IO[bytes], name: str, declared: FileType | None) -> FileType:
    start = _start_of(data)
    for mark, what in _FOREIGN.items():
        if start.startswith(mark):
            raise FileFault(f"It is {what}. Save it as CSV, JSON or Parquet, or leave it out with PATTERN.")
    if start.startswith(b"PAR1\x15"):
        if declared not in (None, "PARQUET"):
            raise FileFault(f"It is Parquet, and not {declared}. Set TYPE = PARQUET, or leave it out with PATTERN.")
        return "PARQUET"
    ending = name.lower().removesuffix(".gz").rpartition(".")[2]
    by_name: dict[str, FileType] = {"json": "JSON", "jsonl": "JSON", "ndjson": "JSON", "parquet": "PARQUET"}
    return declared or by_name.get(ending, "JSON" if start.startswith(b'{"') else "CSV")


def text_blocks(data: IO[bytes], encoding: str | None) -> Iterator[str]:
    """With every line ending in a line feed. A byte-order mark outranks `encoding`."""
    start = _start_of(data)
    encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), encoding or "utf-8")
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("surrogateescape"), translate=True)
    line, ended = 1, False
    while not ended:
        raw = data.read(BLOCK_CHARACTERS)
        ended = not raw
        try:
            text = decoder.decode(raw, final=ended)
        except UnicodeError:
            text = "\0"
        if ("\0" in text or not text.isascii()) and (stray := _NOT_TEXT.search(text)):
            raise FileFault(
                f"The text is not {encoding.upper()}, or holds a NUL. Name its encoding, as in "
                "ENCODING = 'WINDOWS1252' or 'UTF16LE'.",
                line + text.count("\n", 0, stray.start()),
            )
        # Files that were joined end to end have a mark at the start of each.
        yield (text.removeprefix("\ufeff") if line == 1 else text).replace("\n\ufeff", "\n")
        line += text.count("\n")
