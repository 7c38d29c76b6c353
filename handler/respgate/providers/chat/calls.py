"""Puts a reply's calls together from their pieces, however a server numbers and splits them."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile

from respgate.core.conversation import Json, Notices
from respgate.core.encoding import to_json
from respgate.core.events import CallDelta, CallStart
from respgate.providers.adapter import bad_reply, clean_tool_name
from respgate.providers.chat.wire import CallPiece
from respgate.providers.payloads import is_whole_json


class _Call:
    def __init__(self, call_id: str | None, repeats: "_Call | None") -> None:
        self.id = call_id
        self.repeats = repeats  # The earlier call with this id.
        self.key: int | None = None  # Set when the call starts.
        self.name = ""
        self.arguments: list[str] = []
        self.length = 0  # Of the arguments.
        self.extra: Json | None = None
        self._scanned = 0  # How many of the pieces `_ends_in_string` has read.
        self._quotes = 0
        self._escape = ""  # A backslash that ended those pieces.

    def extend(self, arguments: str) -> None:
        self.arguments.append(arguments)
        self.length += len(arguments)

    @property
    def text(self) -> str:
        return "".join(self.arguments)

    @property
    def is_whole(self) -> bool:
        closes = self.arguments and self.arguments[-1].rstrip()[-1:] in ("}", "]", "")
        return bool(closes) and not self._ends_in_string() and is_whole_json(self.text)

    def _ends_in_string(self) -> bool:
        """It reads each piece once. Parsing them all at each brace in a file would be quadratic."""
        new, self._scanned = self.arguments[self._scanned :], len(self.arguments)
        plain = re.sub(r"(?s)\\.", "", self._escape + "".join(new))
        self._escape = "\\" if plain.endswith("\\") else ""
        self._quotes += plain.count('"')
        return self._quotes % 2 == 1


class Calls:
    """A call starts with its first arguments, since until then its name can still grow.

    A call that repeats an earlier id waits for the reply's end, which shows whether it is a copy.
    """

    def __init__(self, notices: Notices | None) -> None:
        self.started: list[_Call] = []
        self._extras: dict[str, Json] = {}  # Gemini's `extra_content`, by key, until it is carried.
        self._notices = set() if notices is None else notices
        self._waiting: dict[_Call, None] = {}  # Named or not, in order.
        self._repeats: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}  # None leads to the latest.
        self._by_id: dict[str, _Call] = {}

    def take_extras(self) -> dict[str, Json]:
        extras, self._extras = self._extras, {}
        return extras

    def has_nameless(self) -> bool:
        """A piece with nothing at all in it is only padding."""
        return any(not call.name and (call.id or call.arguments) for call in self._waiting)

    def are_whole(self) -> bool:
        """For a reply with no finish reason, where only the arguments show that a call ended."""
        return all(call.is_whole for call in (*self.started, *self._waiting, *self._repeats))

    def add(self, piece: CallPiece) -> Iterator[CallStart | CallDelta]:
        function = piece.function
        name, arguments = (function.name or "", function.arguments) if function else ("", "")
        if isinstance(arguments, dict):
            arguments = to_json(arguments).decode()
        call = self._find(piece, name, arguments or "") or self._new(piece)
        self._by_index[piece.index] = self._by_index[None] = call
        if piece.id and not call.id:
            call.id, self._by_id[piece.id] = piece.id, call
        if name and call.key is None:  # Servers repeat a name, send it so far, or send its rest.
            call.name = name if name.startswith(call.name) else call.name + name
        if arguments:
            call.extend(arguments)
        call.extra = piece.extra_content or call.extra
        if call.key is not None:
            if piece.extra_content:
                self._extras[str(call.key)] = piece.extra_content
            if arguments:
                yield CallDelta(call.key, arguments)
        elif call.name and call.arguments and not call.repeats:
            yield from self._start_through(call)

    def end(self, *, is_cut: bool) -> Iterator[CallStart | CallDelta]:
        yield from self._start_through(None)
        if self.started and not is_cut and any(call.arguments for call in self._waiting):
            raise bad_reply("it sent arguments for a call with no name")
        made = {_identity(call) for call in self.started} if self._repeats else set()
        for call in self._repeats:
            first = call.repeats
            assert first
            rest = call.text.removeprefix(first.text if call.length >= first.length else "")
            if _identity(call) in made or (call.name == first.name and not rest):
                self._notices.add("a call that the provider sent twice was made once")
            elif call.name == first.name and first.key is not None and not first.is_whole:
                first.extend(rest)
                yield CallDelta(first.key, rest)
            else:
                made.add(_identity(call))
                yield from self._start(call)

    def _find(self, piece: CallPiece, name: str, arguments: str) -> _Call | None:
        """The call that this piece continues."""
        call = self._by_index.get(piece.index)
        if piece.id and (call is None or call.id != piece.id):
            known = self._by_id.get(piece.id)
            if known and not (name and known.name and piece.index is not None):
                call = known
            elif call and (call.id or call.key is not None) and (name or call.is_whole):
                return None
        elif call and name and call.name and not piece.id and piece.index is None:
            return None
        if call is None or not (name and call.name):
            return call
        opens = arguments.lstrip()[:1] == "{"
        return None if (opens or name != call.name) and call.is_whole else call

    def _new(self, piece: CallPiece) -> _Call:
        first = self._by_id.get(piece.id or "")
        call = _Call(piece.id or None, first)
        if first:
            self._repeats.append(call)
            return call
        self._waiting[call] = None
        if piece.id:
            self._by_id[piece.id] = call
        return call

    def _start_through(self, last: _Call | None) -> Iterator[CallStart | CallDelta]:
        """Calls start in the order that they came in, also if they have no arguments."""
        for call in (*takewhile(lambda call: call is not last, self._waiting), last):
            if call and call.name:
                del self._waiting[call]
                yield from self._start(call)

    def _start(self, call: _Call) -> Iterator[CallStart | CallDelta]:
        key = call.key = len(self.started)
        self.started.append(call)
        yield CallStart(key, call.id, clean_tool_name(call.name))
        if call.extra:
            self._extras[str(key)] = call.extra
        if call.arguments:
            yield CallDelta(key, call.text)


def _identity(call: _Call) -> tuple[str | None, str, str]:
    text = json.dumps(json.loads(call.text), sort_keys=True) if call.is_whole else call.text
    return call.id, call.name, text
