"""Stores each turn's record before its terminal event, without letting a sick store stall turns."""

import asyncio
import logging
import time
from collections import deque

from respgate.core.errors import GatewayError
from respgate.core.usage import TurnRecord
from respgate.state.ledger import Ledger

PATIENCE = 2.0  # Seconds. Lambda freezes after the reply, so a slow write is worth a wait.

log = logging.getLogger("respgate")


class Recorder:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._writing: set[asyncio.Task[bool]] = set()
        self._overdue: asyncio.Task[bool] | None = None
        self._owed: deque[TurnRecord] = deque()  # Spend under a cap that could not be stored.
        self._paying: asyncio.Task[None] | None = None

    async def save(self, record: TurnRecord, *, capped: bool, deadline: float | None) -> bool:
        """Whether it is stored by now. The write goes on even if the client leaves."""
        counts = capped and bool(record.cost)
        write = asyncio.create_task(self._write(record, counts))
        self._writing.add(write)
        write.add_done_callback(self._writing.discard)
        left = deadline and deadline - time.time()
        if counts:  # The next request must see this spend.
            await asyncio.wait([write], timeout=left)
        elif self._overdue is None or self._overdue.done():
            await asyncio.wait([write], timeout=min(left or PATIENCE, PATIENCE))
            if not write.done():
                self._overdue = write
        return write.done() and write.result()

    async def catch_up(self) -> None:
        """Stores what is owed, or raises. A store that only reads would never reach a cap."""
        if self._owed:
            if self._paying is None or self._paying.done():
                self._paying = asyncio.create_task(self._pay())
            await asyncio.shield(self._paying)

    async def _pay(self) -> None:
        while self._owed:
            await self._ledger.record(self._owed[0])
            self._owed.popleft()

    async def _write(self, record: TurnRecord, counts: bool) -> bool:
        try:
            await self._ledger.record(record)
        except GatewayError as error:
            if counts:
                self._owed.append(record)
            fields = {"response_id": record.id, "cost": record.cost, "cause": error.kind}
            log.warning("usage record delayed" if counts else "usage record lost", extra=fields)
            return False
        return True
