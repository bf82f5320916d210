"""How often one user, or one host, may ask."""

import threading
import time
from collections.abc import Hashable

_MOST_KEYS = 100_000


class RateLimit:
    def __init__(self, a_minute: int) -> None:
        self._a_minute = a_minute
        self._left: dict[Hashable, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def allows(self, key: Hashable) -> bool:
        now = time.monotonic()
        with self._lock:
            left, then = self._left.pop(key, (self._a_minute, now))
            left = min(self._a_minute, left + (now - then) * self._a_minute / 60)
            self._left[key] = left - (left >= 1), now
            if len(self._left) > _MOST_KEYS:
                del self._left[next(iter(self._left))]
        return left >= 1
