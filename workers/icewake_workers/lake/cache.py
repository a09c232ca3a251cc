"""A cache for what is decoded from files that never change."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from cachetools import LRUCache

T = TypeVar("T")


class SizedCache:
    def __init__(self, capacity: int) -> None:
        self._items: LRUCache[Hashable, tuple[Any, int]] = LRUCache(capacity, getsizeof=lambda item: item[1])
        self._lock = threading.Lock()

    def get(self, key: Hashable, load: Callable[[], T], size_of: Callable[[T], int]) -> T:
        with self._lock:
            item = self._items.get(key)
        if item is None:
            value = load()  # outside the lock: two threads may load one file, but none waits for another's
            item = value, size_of(value) + 1
            with self._lock:
                if item[1] <= self._items.maxsize:
                    self._items[key] = item
        return cast(T, item[0])

    def clear(self) -> None:
        with self._lock:
            self._items.clear()
