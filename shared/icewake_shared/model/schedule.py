"""When a task is due: at an interval, or by cron in a time zone."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from icewake_shared.model.record import Frozen


class Schedule(Frozen):
    text: str
    seconds: int = 0
    cron: str | None = None
    zone: str = "UTC"

    def first_after(self, moment: float) -> float | None:
        """None if cron names a day that never comes."""
        if self.cron is None:
            return moment + self.seconds
        return next((time for time in self._times(moment, reverse=False) if time > moment), None)

    def latest(self, due_at: float, now: float) -> float:
        """Times that were missed since `due_at` become one run, under the latest of them."""
        if self.cron is None:
            return due_at + (now - due_at) // self.seconds * self.seconds
        return max(due_at, next((time for time in self._times(now + 1, reverse=True) if time <= now), due_at))

    def _times(self, moment: float, reverse: bool) -> Iterator[float]:
        # When clocks go back, cronsim gives a fixed time of day by its first occurrence, which may have passed.
        times = CronSim(self.cron or "", datetime.fromtimestamp(moment, ZoneInfo(self.zone)), reverse)
        return (time.timestamp() for time in times)
