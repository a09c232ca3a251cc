"""Roles, their rights, and the audit log."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, Literal

from icewake_shared.model.record import Frozen, IdentifiedRecord, NamedRecord, Record
from icewake_shared.model.tenant import Token
from icewake_shared.names import display

ADMIN, WRITER, READER = BUILT_IN_ROLES = ("admin", "writer", "reader")


@dataclass(frozen=True)
class Caller:
    """On whose behalf a statement runs. With no role it is the operator, who holds the home or the Redis URL."""

    role: str | None
    name: str  # for the audit log

    @classmethod
    def holding(cls, token: Token) -> "Caller":
        return cls(token.role, f"token {token.id}" + (f" ({token.name})" if token.name else ""))

    @classmethod
    def running(cls, record: NamedRecord) -> "Caller":
        """A task or a sink acts as its owner."""
        return cls(record.owner, f"{record.kind} {record.name}")


OPERATOR = Caller(None, "operator")


class Privilege(StrEnum):
    SELECT = "SELECT"
    INSERT = "INSERT"
    UPDATE = "UPDATE"
    DELETE = "DELETE"
    CONSUME = "CONSUME"
    MODIFY = "MODIFY"
    CREATE = "CREATE"
    OPERATE = "OPERATE"
    USAGE = "USAGE"


class Scope(Frozen):
    """What a right is on. A schema's or table's path starts with its catalog's name, unless that is the default."""

    kind: Literal["account", "schema", "table", "warehouse"]
    path: tuple[str, ...] = ()

    def covers(self, other: "Scope") -> bool:
        if self.kind == "schema" and other.kind in ("schema", "table"):
            schema = other.path[:-1] if other.kind == "table" else other.path
            return schema[: len(self.path)] == self.path
        return self.kind == "account" or self == other

    def __str__(self) -> str:
        return f"{self.kind} {display(*self.path)}".strip()


ACCOUNT = Scope(kind="account")


class Rule(Frozen):
    """One that does not allow is an exception to a wider one that does."""

    privilege: Privilege
    on: Scope
    allows: bool = True


class Role(Record):
    """A built-in role is stored only once its rules have been changed."""

    kind = "role"

    name: str
    created_on: float = 0
    comment: str | None = None
    rules: tuple[Rule, ...] = ()  # of those that cover something, the last decides

    @property
    def key(self) -> str:
        return self.name


class AuditEntry(IdentifiedRecord):
    kind = "audit"
    BY_TIME: ClassVar[str] = "time"

    at: float
    actor: str
    role: str | None
    action: str
    object: str
    text: str | None = None
    outcome: str

    def indexes(self) -> dict[str, float]:
        return {self.BY_TIME: self.at}
