"""Takes over from processes whose leases have run out."""

import logging
from functools import partial

from icewake_shared import metrics
from icewake_shared.errors import IcewakeError
from icewake_shared.model.claim import Claim
from icewake_shared.model.run import Run
from icewake_shared.state import runs
from icewake_shared.state.store import Span
from icewake_workers.consume import claims, recovery
from icewake_workers.runtime import Runtime

log = logging.getLogger(__name__)


class Rescuer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def run_once(self, now: float) -> None:
        state = self._runtime.state
        for claim in state.scan(Claim, Claim.BY_EXPIRY, Span(high=now)):
            try:
                if claim.lease_until <= now:
                    recovery.recover(self._runtime, claim)
            except IcewakeError as error:
                log.warning("A claim on %s is not resolved: %s", claim.target, error)
                claims.update(state, claim, lease_until=now + self._runtime.settings.lease_seconds)
        for run in state.scan(Run, Run.BY_EXPIRY, Span(high=now)):
            if state.transact(partial(runs.rescue, expired=run, now=now)):
                log.warning("A run of %s has lost its worker, %s.", run.task.name, run.worker)
                metrics.RUNS_RESCUED.inc()
