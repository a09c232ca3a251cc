"""The schedulers of all the tenants that a process serves."""

import threading

from icewake.scheduler.scheduler import Scheduler
from icewake_workers.runtime import Runtime, Runtimes


class Fleet:
    def __init__(self, runtimes: Runtimes) -> None:
        self._runtimes = runtimes
        self._schedulers: dict[str, Scheduler] = {}
        self._lock = threading.Lock()

    def scheduler(self, runtime: Runtime) -> Scheduler:
        """The one that carries a tenant's EXECUTE TASK along. Do not close it."""
        with self._lock:
            if runtime.tenant.name not in self._schedulers:
                self._schedulers[runtime.tenant.name] = Scheduler(runtime, inline=False)
            return self._schedulers[runtime.tenant.name]

    def serve(self, stop: threading.Event) -> None:
        self.scheduler(self._runtimes.get(self._runtimes.settings.tenant)).serve(stop)

    def close(self) -> None:
        for scheduler in self._schedulers.values():
            scheduler.close()
