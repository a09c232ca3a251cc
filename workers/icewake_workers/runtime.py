"""What a process keeps open: its settings, its state store and its catalogs, for each tenant that it serves."""

import threading
from dataclasses import dataclass

from pyiceberg.catalog import Catalog

from icewake_shared.errors import NotFoundError
from icewake_shared.model.tenant import DEFAULT_TENANT, Tenant
from icewake_shared.settings import Settings
from icewake_shared.state import tenants
from icewake_shared.state.location import open_state
from icewake_shared.state.records import State
from icewake_workers.lake.catalogs import Catalogs


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    state: State
    catalogs: Catalogs
    tenant: Tenant

    @classmethod
    def open(cls, settings: Settings, catalog: Catalog | None = None) -> "Runtime":
        state = open_state(settings)
        try:
            tenant = tenants.describe(state)
            return cls(_within_quota(settings, tenant), state, Catalogs(settings, catalog, tenant), tenant)
        except BaseException:
            state.store.close()
            raise

    def close(self) -> None:
        self.catalogs.close()
        self.state.store.close()


def _within_quota(settings: Settings, tenant: Tenant) -> Settings:
    memory = min(settings.memory_limit, tenant.quotas.memory or settings.memory_limit)
    return settings.model_copy(update={"tenant": tenant.name, "memory_limit": type(settings.memory_limit)(memory)})


class Runtimes:
    """For a process that outlives changes to the tenants. Threads may share it. All runtimes use one store."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        own = Runtime.open(settings)
        self.state = own.state  # of the process's own tenant
        self._open = {settings.tenant: own}
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        return tenants.served_with(self.state)

    def get(self, name: str) -> Runtime:
        """As the tenant is now. While that stays the same, so does the object. Do not close it."""
        if self.state.tenant not in (name, DEFAULT_TENANT):
            raise NotFoundError(f"This process serves only the tenant {self.state.tenant}.")
        tenant = tenants.require(self.state, name)
        with self._lock:
            known = self._open.get(name)
            if known is None or known.tenant != tenant:
                catalogs = Catalogs(self.settings, None, tenant, like=known.catalogs if known else None)
                state = State(self.state.store, name)
                known = self._open[name] = Runtime(_within_quota(self.settings, tenant), state, catalogs, tenant)
            return known

    def close(self) -> None:
        for runtime in self._open.values():
            runtime.catalogs.close()
        self.state.store.close()
