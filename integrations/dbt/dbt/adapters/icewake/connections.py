"""A profile's target, and a connection for each of dbt's threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState, Credentials
from dbt.adapters.exceptions.connection import FailedToConnectError
from dbt.adapters.icewake.relations import OWN_CATALOG
from dbt.adapters.sql.connections import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError

from icewake import dbapi

_DBT_KEYS = ("type", "database", "schema", "threads", "settings", "_ALIASES")


@dataclass
class IcewakeCredentials(Credentials):
    """Every key that is not dbt's own is a setting of Icewake, which refuses those it does not know."""

    database: str = OWN_CATALOG
    schema: str = "public"
    settings: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def __pre_deserialize__(cls, data: dict[str, Any]) -> dict[str, Any]:
        settings = {name: value for name, value in data.items() if name not in _DBT_KEYS}
        own = {name: value for name, value in data.items() if name in _DBT_KEYS}
        return own | {"settings": own.get("settings", {}) | settings}

    @property
    def type(self) -> str:
        return "icewake"

    @property
    def unique_field(self) -> str:
        return self.type  # dbt's usage statistics hold a hash of this

    def _connection_keys(self) -> tuple[str, ...]:
        return "database", "schema"  # settings may hold passwords


class IcewakeConnectionManager(SQLConnectionManager):
    TYPE = "icewake"

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state != ConnectionState.OPEN:
            assert isinstance(connection.credentials, IcewakeCredentials)
            try:
                connection.handle = dbapi.connect(**connection.credentials.settings)
            except dbapi.Error as error:
                connection.handle, connection.state = None, ConnectionState.FAIL
                raise FailedToConnectError(str(error)) from error
            connection.state = ConnectionState.OPEN
        return connection

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except dbapi.Error as error:
            raise DbtDatabaseError(str(error)) from error

    @classmethod
    def get_response(cls, cursor: dbapi.Cursor) -> AdapterResponse:
        if cursor.rowcount < 0:
            return AdapterResponse("OK", code="OK")
        return AdapterResponse(f"OK {cursor.rowcount}", code="OK", rows_affected=cursor.rowcount)

    @classmethod
    def data_type_code_to_name(cls, type_code: int | str) -> str:
        return str(type_code)

    def cancel(self, connection: Connection) -> None:
        connection.handle.cancel()

    def begin(self) -> None:
        """Each statement commits by itself."""

    def commit(self) -> None:
        """Each statement commits by itself."""
