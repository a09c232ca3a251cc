"""The schedulers of all the tenants that a process serves."""

import threading

from icewake.scheduler.scheduler import Scheduler
from icewake_workers.runtime import Runtime, Runtimes


class Fleet:
    def __init__(self, runtimes: Runtimes) -> None:
        self._runtimes = runtimes
        self._schedulers: dict[str, Scheduler] = {}
        self._lock = threading.Lock()
        self._ended = False

    @property
    def is_alive(self) -> bool:
        """False once `serve` has ended. It asks no store."""
        return not self._ended

    @property
    def leads(self) -> bool:
        """Whether this process schedules now, and does not merely stand by. It asks no store."""
        return not self._ended

    def scheduler(self, runtime: Runtime) -> Scheduler:
        """The one that carries a tenant's EXECUTE TASK along. Do not close it."""
        with self._lock:
            if runtime.tenant.name not in self._schedulers:
                self._schedulers[runtime.tenant.name] = Scheduler(runtime, inline=False)
            return self._schedulers[runtime.tenant.name]

    def serve(self, stop: threading.Event) -> None:
        try:
            self.scheduler(self._runtimes.get(self._runtimes.settings.tenant)).serve(stop)
        finally:
            self._ended = True

    def close(self) -> None:
        for scheduler in self._schedulers.values():
            scheduler.close()
