"""The errors that only a server and its clients raise."""

from icewake_shared.errors import IcewakeError


class RequestError(IcewakeError):
    """An HTTP request is malformed."""

    code = "request"


class UnavailableError(IcewakeError):
    """The server cannot be reached, or is stopping."""

    code = "unavailable"
