"""Catalogs: finding tables by name, loading them, and turning drivers' errors into ours."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pyiceberg import exceptions as iceberg
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.table import Table
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from icewake_shared.errors import (
    AccessError,
    AlreadyExistsError,
    ConfigError,
    IcewakeError,
    NotFoundError,
    SqlError,
    StorageError,
    UnsupportedError,
)
from icewake_shared.names import Ident, Name, TableName, display
from icewake_shared.settings import Settings
from icewake_shared.state.location import make_home
from icewake_shared.state.sqlite import BUSY_SECONDS, connect_shared
from icewake_workers.lake import private
from icewake_workers.lake.storage import scrub
from icewake_workers.lake.table import LakeTable

T = TypeVar("T")

HOME_CATALOG = "icewake"
_ATTEMPTS = 4
_DENIED = (iceberg.ForbiddenError, iceberg.UnauthorizedError, iceberg.OAuthError, PermissionError)
_PASSING = (iceberg.ServerError, iceberg.ServiceUnavailableError, iceberg.TooManyRequestsError, OSError)
# Catalogs build a table's location from its name, and some join names with dots.
_UNSAFE_IN_NAME = re.compile(r"[/\\.#?%\x00-\x1f\x7f]")


def is_passing(error: BaseException) -> bool:
    if isinstance(error, (*_DENIED, FileNotFoundError)):
        return False
    return isinstance(error, _PASSING) or type(error).__name__ in ("OperationalError", "InterfaceError")


def translate(error: Exception, doing: str, properties: dict[str, Any]) -> IcewakeError:
    if isinstance(error, IcewakeError):
        return error
    if isinstance(error, iceberg.NoSuchTableError | iceberg.NoSuchNamespaceError):
        return NotFoundError(f"Cannot {doing}: it does not exist.")
    if isinstance(error, iceberg.TableAlreadyExistsError | iceberg.NamespaceAlreadyExistsError):
        return AlreadyExistsError(f"Cannot {doing}: the name is taken.")
    if isinstance(error, _DENIED):
        return AccessError(f"Cannot {doing}: access is denied. Check the catalog's credentials.")
    if unknown := re.search(r"Unsupported field type: '?(\w+)", str(error)):
        return UnsupportedError(f"Cannot {doing}: it has a column of type {unknown[1]}, which is not supported.")
    reason = scrub(str(error).strip().partition("\n")[0], properties).rstrip(".") or type(error).__name__
    return StorageError(f"Cannot {doing}: {reason}.")


def _open_home_catalog(home: Path) -> Catalog:
    from pyiceberg.catalog.sql import SqlCatalog
    from sqlalchemy import URL

    make_home(home)
    path = home / "catalog.db"
    with closing(connect_shared(path)):
        uri = URL.create("sqlite", database=str(path), query={"timeout": str(BUSY_SECONDS)}).render_as_string()
        # A plain path: in a file:// URL, a # or ? in the home's name would cut it short.
        return SqlCatalog(HOME_CATALOG, uri=uri, warehouse=str(home / "warehouse"))


class Catalogs:
    """The catalog in use, and any other that `.pyiceberg.yaml` names. Each is opened when first needed."""

    def __init__(self, settings: Settings, given: Catalog | None = None) -> None:
        private.reload_configuration()
        self._settings = settings
        self._given = given
        self._configured = private.configured_catalogs()
        self.default_name = given.name if given else settings.catalog or HOME_CATALOG
        self._open: dict[str, Catalog] = {self.default_name: given} if given else {}
        self._lock = threading.Lock()
        if not given and settings.catalog and settings.catalog.lower() not in self._configured:
            raise ConfigError(
                f"No catalog named {settings.catalog} is configured. Describe it in ~/.pyiceberg.yaml, or unset "
                f"ICEWAKE_CATALOG to use the home's own. Configured: {', '.join(self._configured) or 'none'}."
            )

    @property
    def default(self) -> Catalog:
        return self.get(self.default_name)

    def get(self, name: str) -> Catalog:
        # Another process may know the default catalog by another name. Table UUIDs catch a real mix-up.
        name = name if name in self._configured else self.default_name
        with self._lock:
            if name not in self._open:
                own = name == HOME_CATALOG and not self._settings.catalog
                self._open[name] = _patiently(
                    lambda: _open_home_catalog(self._settings.home) if own else load_catalog(name),
                    f"open the catalog {name}",
                    {},
                )
            return self._open[name]

    def close(self) -> None:
        for catalog in self._open.values():
            if catalog is not self._given:
                catalog.close()

    def ask(self, catalog_name: str, doing: str, call: Callable[[Catalog], T]) -> T:
        """Make a call that is safe to repeat."""
        catalog = self.get(catalog_name)
        return _patiently(lambda: call(catalog), doing, catalog.properties)

    @contextmanager
    def changing(self, catalog_name: str, doing: str) -> Iterator[Catalog]:
        catalog = self.get(catalog_name)
        try:
            yield catalog
        except Exception as error:
            raise translate(error, doing, catalog.properties) from None

    def load(self, name: TableName) -> LakeTable:
        table: Table = self.ask(name.catalog, f"load table {name}", lambda catalog: catalog.load_table(name.identifier))
        return LakeTable(table, name)

    def load_if_exists(self, name: TableName) -> LakeTable | None:
        try:
            return self.load(name)
        except NotFoundError:
            return None

    def namespaces(self, catalog: str, parent: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
        try:
            listed = self.ask(catalog, "list schemas", lambda opened: opened.list_namespaces(parent))
        except NotFoundError:
            return []
        return sorted(tuple(namespace) for namespace in listed if len(namespace) > len(parent))

    def all_namespaces(self, catalog: str, parent: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
        for namespace in self.namespaces(catalog, parent):
            yield namespace
            yield from self.all_namespaces(catalog, namespace)

    def tables(self, catalog: str, namespace: tuple[str, ...]) -> list[TableName]:
        try:
            listed = self.ask(catalog, f"list schema {display(*namespace)}", lambda it: it.list_tables(namespace))
        except NotFoundError:
            return []
        return [TableName(catalog, namespace, name) for name in sorted(identifier[-1] for identifier in listed)]

    def split_catalog(self, qualifier: Sequence[Ident]) -> tuple[str, tuple[Ident, ...]]:
        """The catalog that a qualifier starts with, and the rest. With no catalog it is a nested namespace."""
        if len(qualifier) > 1:
            for known in (self.default_name, *self._configured):
                if qualifier[0].matches(known):
                    return known, tuple(qualifier[1:])
        return self.default_name, tuple(qualifier)

    def resolve_schema(self, qualifier: Sequence[Ident]) -> tuple[str, tuple[str, ...]]:
        """A catalog and a namespace: spelled as it exists, or else as it would be created."""
        catalog, parts = self.split_catalog(qualifier)
        namespace: tuple[str, ...] = ()
        for part in parts:
            existing = part.pick((listed[-1] for listed in self.namespaces(catalog, namespace)), "schema")
            namespace = (*namespace, existing or part.stored)
        return catalog, namespace

    def resolve(self, name: Name) -> tuple[TableName, bool]:
        """The exact name of a qualified table, and whether it exists."""
        catalog, namespace = self.resolve_schema(name.qualifier)
        existing = name.last.pick((table.name for table in self.tables(catalog, namespace)), "table")
        return TableName(catalog, namespace, existing or name.last.stored), existing is not None

    def has_namespace(self, catalog: str, namespace: tuple[str, ...]) -> bool:
        return namespace in self.namespaces(catalog, namespace[:-1])

    def ensure_namespace(self, catalog: str, namespace: tuple[str, ...]) -> None:
        for depth in range(1, len(namespace) + 1):
            level = namespace[:depth]
            if not self.has_namespace(catalog, level):
                check_new_name(level[-1], "schema")
                try:
                    with self.changing(catalog, f"create schema {display(*level)}") as opened:
                        opened.create_namespace(level)
                except (AlreadyExistsError, StorageError):
                    if not self.has_namespace(catalog, level):  # otherwise a rival has just made it
                        raise

    def find_by_uuid(self, last_known: TableName, uuid: str, limit: int = 1000) -> LakeTable | None:
        """Look for a table that another engine has renamed, starting with its old neighbours."""
        catalog = last_known.catalog
        for namespace in dict.fromkeys((last_known.namespace, *self.all_namespaces(catalog))):
            for name in self.tables(catalog, namespace):
                if (limit := limit - 1) < 0:
                    return None
                with suppress(NotFoundError, AccessError, UnsupportedError):
                    if (table := self.load(name)).uuid == uuid:
                        return table
        return None


def check_new_name(name: str, kind: str) -> None:
    if unsafe := _UNSAFE_IN_NAME.search(name):
        raise SqlError(f"The name of a new {kind} cannot hold {unsafe[0]!r}, as it becomes a path. Choose another.")


def _patiently(call: Callable[[], T], doing: str, properties: dict[str, Any]) -> T:
    retrying = Retrying(
        retry=retry_if_exception(is_passing),
        wait=wait_random_exponential(0.2, 2, min=0.05),
        stop=stop_after_attempt(_ATTEMPTS),
        reraise=True,
    )
    try:
        return retrying(call)
    except Exception as error:
        raise translate(error, doing, properties) from None
