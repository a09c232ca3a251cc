"""What the caller of one statement may do. Its role is read once, so each statement has the rights of its moment."""

from functools import cached_property

from icewake_shared.errors import AccessError
from icewake_shared.model.access import ADMIN, Caller, Privilege, Role, Scope
from icewake_shared.model.feed import Follower, Tag
from icewake_shared.model.record import NamedRecord
from icewake_shared.model.stream import Stream
from icewake_shared.names import TableName, display
from icewake_shared.state import roles
from icewake_shared.state.records import Transaction
from icewake_workers.runtime import Runtime

Securable = Scope | TableName


class Rights:
    def __init__(self, runtime: Runtime, caller: Caller, authors: frozenset[str] = frozenset()) -> None:
        """`authors` own the procedures that the statement is in, which may do no more than they could."""
        self._runtime = runtime
        self._caller = caller
        self._limited = sorted(role for role in {caller.role, *authors} if role and role != ADMIN)

    @property
    def is_admin(self) -> bool:
        return not self._limited

    @cached_property
    def _roles(self) -> list[Role]:
        tx = Transaction(self._runtime.state)
        return [roles.find(tx, name) or Role(name=name) for name in self._limited]  # a dropped role has no rights

    def scope_of(self, on: Securable) -> Scope:
        if isinstance(on, Scope):
            return on
        is_default = on.catalog == self._runtime.catalogs.default_name
        return Scope(kind="table", path=on.identifier if is_default else (on.catalog, *on.identifier))

    def allows(self, privilege: Privilege, on: Securable) -> bool:
        return all(roles.allows(role, privilege, self.scope_of(on)) for role in self._roles)

    def require(self, privilege: Privilege, on: Securable) -> None:
        for role in self._roles:
            if not roles.allows(role, privilege, scope := self.scope_of(on)):
                name = display(role.name)
                raise AccessError(
                    f"Role {name} lacks {privilege} on {scope}. An admin can give it: "
                    f"GRANT {privilege} ON {scope.kind.upper()}{str(scope).removeprefix(scope.kind)} TO ROLE {name}."
                )

    def require_admin(self, doing: str) -> None:
        if self._limited:
            raise AccessError(f"Role {display(self._limited[0])} may not {doing}. That takes the role admin.")

    def owns(self, record: NamedRecord) -> bool:
        return all(role == record.owner for role in self._limited)

    def require_owner(self, record: NamedRecord) -> None:
        if not self.owns(record):
            owner = f"role {display(record.owner)}" if record.owner else "the operator"
            raise AccessError(
                f"{record.kind.title()} {record.name} belongs to {owner}. Only its owner or an admin may change it."
            )

    def sees_table(self, table: TableName) -> bool:
        return any(self.allows(privilege, table) for privilege in Privilege)

    def sees(self, record: NamedRecord) -> bool:
        """Whether an object is in the caller's listings and histories."""
        if self.owns(record) or isinstance(record, Tag):
            return True
        if isinstance(record, Stream):
            return self.allows(Privilege.SELECT, record.table)
        schema = (
            Scope(kind="account") if isinstance(record, Follower) else Scope(kind="schema", path=record.name.schema)
        )
        return self.allows(Privilege.USAGE, schema) or self.allows(Privilege.OPERATE, schema)
