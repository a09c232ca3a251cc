"""What all the requests to one process share."""

import time

from icewake.api.pool import Pool
from icewake.scheduler.fleet import Fleet
from icewake_shared.errors import QuotaError
from icewake_shared.model.tenant import Tenant
from icewake_workers.runtime import Runtimes

DRAIN_SECONDS = 20
_HALT_SECONDS = 5


class Service:
    def __init__(self, runtimes: Runtimes, fleet: Fleet) -> None:
        self.runtimes = runtimes
        self.fleet = fleet
        self.settings = runtimes.settings
        self.pool = Pool(self.settings.query_slots)
        self.requests = 0  # let in, and not yet answered in full
        self.halt_at: float | None = None  # set once the process is stopping
        self._allowances: dict[str, tuple[float, float]] = {}  # by tenant: the requests left, and when

    @property
    def is_draining(self) -> bool:
        return self.halt_at is not None

    def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Let nobody else in, and halt the work that has not ended after that time."""
        self.halt_at = self.halt_at or time.monotonic() + seconds

    def close(self) -> None:
        """Wait for the requests under way to be answered."""
        self.drain()
        while self.requests and time.monotonic() < (self.halt_at or 0) + _HALT_SECONDS:
            time.sleep(0.02)
        self.pool.close()

    def count_request(self, tenant: Tenant) -> None:
        """A token bucket that holds one second's worth."""
        if (rate := tenant.quotas.requests) is None:
            return
        now = time.monotonic()
        left, then = self._allowances.get(tenant.name, (rate, now))
        left = min(rate, left + (now - then) * rate)
        if left < 1:
            raise QuotaError(
                f"Tenant {tenant.name} may make {rate:,} request(s) a second. Slow down, or ask the operator for more."
            )
        self._allowances[tenant.name] = (left - 1, now)
