"""A timer for streams, cheap enough to reset on every delta."""

import asyncio
import time
from collections.abc import Callable


class Silence:
    """Calls back each time that `seconds` pass without a `touch`."""

    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self._seconds = seconds
        self._callback = callback
        self._loop = asyncio.get_running_loop()
        self._last = time.monotonic()
        self._timer = self._loop.call_later(seconds, self._check)

    def touch(self) -> None:
        self._last = time.monotonic()

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        left = self._last + self._seconds - time.monotonic()
        is_due = left < 0.002  # Timers are only as fine as a millisecond.
        self._timer = self._loop.call_later(self._seconds if is_due else left, self._check)
        if is_due:
            self._callback()
