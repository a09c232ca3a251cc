"""The slots that requests run in. All of this happens on the event loop, so it needs no locks."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from icewake_shared.errors import QuotaError

T = TypeVar("T")

MAX_WAITING = 256  # of one tenant


class Pool:
    """A free slot goes to the waiting tenant that holds the fewest. The last is kept for one that holds none."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._threads = ThreadPoolExecutor(slots, thread_name_prefix="icewake-query")
        self._held: Counter[str] = Counter()
        self._queues: dict[str, deque[asyncio.Future[None]]] = {}  # the one served last is at the end

    @property
    def running(self) -> int:
        return self._held.total()

    @property
    def waiting(self) -> int:
        return sum(map(len, list(self._queues.values())))

    def enqueue(self, tenant: str) -> asyncio.Future[None]:
        """The turn is done once the tenant holds a slot for it. Whatever comes of it, `leave` must follow."""
        queue = self._queues.setdefault(tenant, deque())
        if len(queue) >= MAX_WAITING:
            raise QuotaError(f"{MAX_WAITING} requests of this tenant are waiting already. Send fewer at a time.")
        queue.append(turn := asyncio.get_running_loop().create_future())
        self._hand_out()
        return turn

    def start(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    def leave(self, tenant: str, turn: asyncio.Future[None]) -> None:
        if turn.done():
            self._held -= Counter([tenant])
        else:
            self._queues[tenant].remove(turn)
        self._hand_out()

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _hand_out(self) -> None:
        self._queues = {tenant: queue for tenant, queue in self._queues.items() if queue}
        while self._queues and (free := self._slots - self.running):
            tenant = min(self._queues, key=self._held.__getitem__)
            if free == 1 and self._held[tenant]:
                return
            queue = self._queues.pop(tenant)
            queue.popleft().set_result(None)
            self._held[tenant] += 1
            if queue:
                self._queues[tenant] = queue
