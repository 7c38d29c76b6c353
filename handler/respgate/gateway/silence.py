"""A timer for streams, cheap enough to reset on every delta."""

import asyncio
from collections.abc import Callable

_CHECKS = 10


class Silence:
    """Calls back after `seconds`, or up to a tenth less, in which nobody sets `length` to 0."""

    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self.length = 0  # In checks.
        self._step = seconds / _CHECKS
        self._callback = callback
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(self._step, self._check)

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        self._timer = self._loop.call_later(self._step, self._check)
        self.length = (self.length + 1) % _CHECKS
        if not self.length:
            self._callback()
