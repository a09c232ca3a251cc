"""What a process keeps open: its settings, its state store and its catalogs."""

from dataclasses import dataclass

from pyiceberg.catalog import Catalog

from icewake_shared.settings import Settings
from icewake_shared.state.location import open_state
from icewake_shared.state.records import State
from icewake_workers.lake.catalogs import Catalogs


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    state: State
    catalogs: Catalogs

    @classmethod
    def open(cls, settings: Settings, catalog: Catalog | None = None) -> "Runtime":
        catalogs = Catalogs(settings, catalog)
        return cls(settings, open_state(settings), catalogs)

    def close(self) -> None:
        self.catalogs.close()
        self.state.store.close()
