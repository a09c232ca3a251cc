"""Finds the sinks that have something to send, and has it sent.

Each sink is looked at on a thread of its own, so one whose catalog or receiver hangs holds up nothing else.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from icewake_shared import metrics
from icewake_shared.errors import IcewakeError
from icewake_shared.model.sink import Sink
from icewake_shared.state import leases
from icewake_workers.context import Context
from icewake_workers.runtime import Runtime

log = logging.getLogger(__name__)

IDLE_SECONDS = 2
_LOOKING_SHARE = 0.05  # of its time that an idle sink may spend looking
_LONGEST_IDLE_SECONDS = 60
_STOP_SECONDS = 5


@dataclass
class _Watch:
    """A sink is left alone until `until`, unless its record has changed."""

    sink: Sink
    pause: float = 0
    until: float = 0
    thread: threading.Thread | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self.thread and self.thread.is_alive())

    def rest(self, seconds: float) -> None:
        self.pause, self.until = seconds, time.monotonic() + seconds


class Courier:
    def __init__(self, runtime: Runtime, ring: Callable[[Sink], None] | None, inline: bool) -> None:
        """With no `ring` it sends by itself. `inline` is for a catalog that no other thread may use."""
        self._runtime, self._ring, self._inline = runtime, ring, inline
        self._watches: dict[str, _Watch] = {}
        self._stop = threading.Event()

    def run_once(self, now: float) -> None:
        sinks = self._runtime.state.scan_readable(Sink)
        metrics.SINKS_FAILING.set(sum(bool(sink.error) and not sink.paused for sink in sinks))
        ids = {sink.id for sink in sinks}
        self._watches = {key: it for key, it in self._watches.items() if key in ids or it.is_busy}
        for sink in sinks:
            watch = self._watches.get(sink.id)
            is_known = watch is not None and watch.sink == sink
            if not sink.is_due(now) or (watch and (watch.is_busy or (is_known and time.monotonic() < watch.until))):
                continue
            watch = self._watches[sink.id] = _Watch(sink, watch.pause if watch and is_known else 0)
            if self._inline:
                self._attend(watch)
            else:
                watch.thread = threading.Thread(target=self._attend, args=(watch,), name="icewake-sink", daemon=True)
                watch.thread.start()

    def wait(self, seconds: float | None = None) -> None:
        began = time.monotonic()
        for watch in self._watches.values():
            if watch.thread:
                watch.thread.join(seconds and max(0, began + seconds - time.monotonic()))

    def close(self) -> None:
        """The batches that are on their way get a moment to arrive."""
        self._stop.set()
        self.wait(_STOP_SECONDS)

    def _attend(self, watch: _Watch) -> None:
        from icewake_workers.sinks.sender import deliver

        sink, settings, began = watch.sink, self._runtime.settings, time.thread_time()
        try:
            if not self._has_work(sink):
                costly = min((time.thread_time() - began) / _LOOKING_SHARE, _LONGEST_IDLE_SECONDS)
                watch.rest(max(min(watch.pause + settings.poll_seconds / 2, IDLE_SECONDS), costly))
            elif not self._ring:
                deliver(self._runtime, sink.id, self._stop)
            elif leases.is_served(leases.alive(self._runtime.state, "worker"), sink.warehouse):
                self._ring(sink)
                watch.rest(settings.lease_seconds / 2)
            else:
                watch.rest(IDLE_SECONDS)  # messages would only pile up
        except IcewakeError as error:
            log.error("Sink %s will be offered again: %s", sink.name.name, error)
            watch.rest(IDLE_SECONDS)

    def _has_work(self, sink: Sink) -> bool:
        from icewake_workers.sinks.batch import has_work

        try:
            return bool(sink.error) or has_work(Context(self._runtime), sink)
        except Exception:
            return True  # the sender meets the same fault, shows it and backs off
