"""Stored SQL other than tasks. Names in it resolve in its own schema."""

from icewake_shared.model.record import Frozen, NamedRecord


class View(NamedRecord):
    kind = "view"

    query: str
    columns: tuple[str, ...] = ()


class Argument(Frozen):
    name: str
    type: str


class Procedure(NamedRecord):
    kind = "procedure"

    arguments: tuple[Argument, ...]
    returns: str | None
    body: str
