"""Stores each turn's record before its terminal event, without letting a sick store stall turns."""

import asyncio
import logging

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

    async def save(self, record: TurnRecord, *, capped: bool) -> bool:
        """Whether it is stored by now. The write goes on even if the client leaves."""
        write = asyncio.create_task(self._write(record))
        self._writing.add(write)
        write.add_done_callback(self._writing.discard)
        if capped and record.cost:  # The next request must see this spend.
            await asyncio.wait([write])
        elif self._overdue is None or self._overdue.done():
            await asyncio.wait([write], timeout=PATIENCE)
            if not write.done():
                self._overdue = write
        return write.done() and write.result()

    async def _write(self, record: TurnRecord) -> bool:
        try:
            await self._ledger.record(record)
        except GatewayError as error:
            fields = {"response_id": record.id, "cost": record.cost, "cause": error.kind}
            log.warning("usage record lost", extra=fields)
            return False
        return True
