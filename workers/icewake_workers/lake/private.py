"""Every private pyiceberg name that Icewake relies on. Check each when the pinned version moves."""

from collections.abc import Callable
from typing import Any

from pyiceberg import catalog, manifest
from pyiceberg.manifest import ManifestEntry, ManifestFile
from pyiceberg.table import Transaction
from pyiceberg.table.update import TableRequirement, TableUpdate

inherit_from_manifest: Callable[[ManifestEntry, ManifestFile], ManifestEntry] = manifest._inherit_from_manifest


def staged(transaction: Transaction) -> tuple[tuple[TableRequirement, ...], tuple[TableUpdate, ...]]:
    """What a transaction would commit. Its own commit retries without the assertions, so we never call that."""
    return transaction._requirements, transaction._updates


def table_of(transaction: Transaction) -> Any:
    return transaction._table


class DeleteManifestWriter(manifest.ManifestWriterV2):
    """pyiceberg writes only manifests of data files."""

    def content(self) -> manifest.ManifestContent:
        return manifest.ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


def reload_configuration() -> None:
    """pyiceberg reads `.pyiceberg.yaml` once, at import, which a long-lived process outlives."""
    catalog._ENV_CONFIG = type(catalog._ENV_CONFIG)()


def configured_catalogs() -> list[str]:
    return list(catalog._ENV_CONFIG.get_known_catalogs())
