"""The exceptions that PEP 249 prescribes, and which of them each of our errors becomes."""

from collections.abc import Iterator
from contextlib import contextmanager

from icewake_shared import errors as ours
from icewake_shared.errors import IcewakeError


class Warning(Exception):
    pass


class Error(Exception):
    """`code`, `line` and `column` are those of the Icewake error, which is the `__cause__`."""

    def __init__(
        self, message: str, code: str = "interface", line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.line = line
        self.column = column


class InterfaceError(Error):
    pass


class DatabaseError(Error):
    pass


class DataError(DatabaseError):
    pass


class OperationalError(DatabaseError):
    pass


class IntegrityError(DatabaseError):
    pass


class InternalError(DatabaseError):
    pass


class ProgrammingError(DatabaseError):
    pass


class NotSupportedError(DatabaseError):
    pass


_KINDS: dict[type, type[Error]] = {
    ours.UnsupportedError: NotSupportedError,
    ours.DataError: DataError,
    ours.LimitError: OperationalError,
    ours.SqlError: ProgrammingError,
    ours.NotFoundError: ProgrammingError,
    IcewakeError: OperationalError,
}


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except IcewakeError as error:
        kind = next(_KINDS[cls] for cls in type(error).__mro__ if cls in _KINDS)
        if error.code == IcewakeError.code:
            kind = InternalError
        raise kind(str(error), error.code, error.line, error.column) from error
