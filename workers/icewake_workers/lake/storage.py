"""A table's files, with passing faults retried and every other fault turned into one of our errors."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa
from pyiceberg.io import FileIO

from icewake_shared.errors import AccessError, IcewakeError, StorageError, redact

T = TypeVar("T")
log = logging.getLogger(__name__)

RETRY_PAUSES = (0.1, 0.4, 1.5)
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_DENIED = ("ACCESS_DENIED", "InvalidAccessKeyId", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH")
_SECRET_WORDS = ("secret", "password", "token", "credential", "key")


def scrub(text: str, properties: dict[str, Any]) -> str:
    """Remove from a driver's message every credential that the driver was given."""
    for name, value in properties.items():
        if isinstance(value, str) and len(value) > 3 and any(part in name.lower() for part in _SECRET_WORDS):
            text = text.replace(value, "***")
    return redact(text)


def _is_denied(error: BaseException) -> bool:
    return isinstance(error, PermissionError) or any(code in str(error) for code in _DENIED)


class Storage:
    """Can be sent to another process."""

    def __init__(self, io: FileIO) -> None:
        self.io = io
        self._directory = os.getcwd()

    def locate(self, path: str) -> str:
        """A form of the path that means the same in a process with another working directory."""
        return path if ":" in path.partition("/")[0] else os.path.join(self._directory, path)

    def open(self, path: str) -> Any:
        return self.io.new_input(self.locate(path)).open()

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        def chunks() -> Iterator[bytes]:
            with self.open(path) as file:
                file.seek(offset)
                yield file.read() if length is None else file.read(length)

        return b"".join(self.resuming(path, chunks))

    def resuming(self, path: str, produce: Callable[[], Iterable[T]], verb: str = "read") -> Iterator[T]:
        """The items of `produce`, which is started again after a passing fault and must repeat itself exactly."""
        delivered = 0
        with self.translated(verb, path):
            for pause in (*RETRY_PAUSES, None):
                try:
                    for item in itertools.islice(produce(), delivered, None):
                        delivered += 1
                        yield item
                    return
                except OSError as error:
                    if pause is None or isinstance(error, _LASTING) or _is_denied(error):
                        raise
                    time.sleep(pause)

    def retrying(self, path: str, call: Callable[[], T], verb: str = "read") -> T:
        (result,) = self.resuming(path, lambda: [call()], verb)
        return result

    def discard(self, paths: Iterable[str]) -> int:
        """Delete files that nothing refers to, and return how many went. A failure costs space and no more."""
        deleted = 0
        for path in paths:
            try:
                self.io.delete(self.locate(path))
                deleted += 1
            except FileNotFoundError:
                pass
            except OSError as error:
                log.warning("Could not delete the unused file %s: %s", path, scrub(str(error), self.io.properties))
        return deleted

    @contextmanager
    def translated(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except IcewakeError:
            raise
        except (OSError, EOFError, ValueError, pa.ArrowException) as error:
            reason = scrub(str(error), self.io.properties).strip().rstrip(".")
            if _is_denied(error):
                raise AccessError(f"Cannot {verb} {path}: access is denied. Check the storage credentials.") from None
            if isinstance(error, FileNotFoundError) and verb == "read":
                reason = "the file is missing. Restore it, or roll the table back to a snapshot that is whole"
            raise StorageError(f"Cannot {verb} {path}: {reason}.") from None
