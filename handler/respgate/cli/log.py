"""The local gateway's log: one JSON object on each line."""

import logging
import select
import time
from collections import deque
from typing import TextIO

from respgate.core.encoding import to_json
from respgate.gateway.faults import trim_library_record

_UNLOGGED = {*vars(logging.makeLogRecord({})), "color_message"}  # The second is uvicorn's.
_MOST_WAITING = 1_000


class NonBlockingHandler(logging.StreamHandler[TextIO]):
    """A write to an unread pipe, or to a terminal after Ctrl-S, would stop every turn.

    The latest records wait instead, and go out with the first one that the stream takes again.
    """

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._waiting: deque[logging.LogRecord] = deque(maxlen=_MOST_WAITING)

    def emit(self, record: logging.LogRecord) -> None:
        self._waiting.append(record)
        while self._waiting and self._has_room():
            super().emit(self._waiting.popleft())

    def _has_room(self) -> bool:
        try:
            return bool(select.select((), (self.stream,), (), 0)[1])
        except (OSError, TypeError, ValueError):  # Windows answers only for sockets.
            return True


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        line = {"time": moment, "level": record.levelname, "message": record.getMessage()}
        fields = {name: value for name, value in vars(record).items() if name not in _UNLOGGED}
        return to_json(line | fields).decode()


def log_to(stream: TextIO) -> None:
    handler = NonBlockingHandler(stream)
    handler.setFormatter(JsonLines())
    handler.addFilter(trim_library_record)
    for name in ("respgate", "uvicorn", "asyncio"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
    logging.getLogger("respgate").setLevel(logging.INFO)
