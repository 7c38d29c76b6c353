"""The one place that writes Responses events.

The order is: created, in_progress, then for each item added, its deltas and done, then one
terminal event. A client runs a tool as soon as its `done` arrives, so a call's
`done`, and every `done` after it, waits until the reply has ended well.
"""

from collections.abc import Container, Iterable
from itertools import chain
from typing import Literal, TypeVar, assert_never

from respgate.core import events
from respgate.core.conversation import Json, Notices
from respgate.core.usage import Usage
from respgate.responses import carrier, ids, output, tool_records
from respgate.responses.answer_order import move_answer_last
from respgate.responses.envelope import usage_json
from respgate.responses.output import (
    CallItem,
    CompactionItem,
    MessageItem,
    OutputItem,
    ReasoningItem,
)
from respgate.responses.tools import Toolset

ItemT = TypeVar("ItemT", bound=OutputItem)
Phase = Literal["idle", "open", "finished", "settled", "ended"]
_INCOMPLETE = {"length": "max_output_tokens", "filter": "content_filter"}
# Codex reads nothing of a response in progress, and its tools can be hundreds of kilobytes.
_NO_ECHO: Json = {"instructions": None, "tools": ()}
_TRAILING = (events.Carry, events.ReasoningDelta, events.Searched)
_ENDS_COMMENTARY = (events.CallStart, events.NewMessage, events.Searching)


class IllegalMoveError(RuntimeError):
    """A bug in the caller: the event order would have been broken."""


class Emitter:
    """Call `expect`, `begin`, `feed`, `settle`, `complete`; or `fail`. `drain` as you go."""

    def __init__(self, envelope: Json, *, for_codex: bool = False) -> None:
        """Codex reads only the events, and would send back a second copy of any reasoning."""
        self.response = envelope
        self.notices: Notices = set()  # Of the repairs to calls.
        self._for_codex = for_codex
        self.finish: events.Finish | None = None
        self._id: str = envelope["id"]
        self._phase: Phase = "idle"
        self._sequence = 0
        self._sent_output = False
        self._compacts: bool | None = None  # None until `expect`.
        self._kept: list[OutputItem] = []  # Those of the steps before this one.
        self._clear()

    def _clear(self) -> None:
        self._queue: list[Json] = []
        self._items = [*self._kept]
        # The kind of delta that would only extend the open item.
        self._continuing: type[events.TextDelta | events.ReasoningDelta] | None = None
        self._open: MessageItem | ReasoningItem | None = None
        self._next_phase: str | None = None
        # What has come since the open message's text. It waits until that message's phase is known.
        self._trailing: list[events.Event] = []
        self._calls: dict[int, CallItem] = {}
        self._call_ids: set[str] = set()
        self._searches: dict[str, output.SearchItem] = {}  # Those still running, by query.
        self._held: list[OutputItem] = []  # Their `done` waits for a search, or for the end.
        self._unlabelled: list[MessageItem] = []  # The messages held since the last labelling.
        self._summary: list[str] = []

    @property
    def can_restart(self) -> bool:
        return not self._sent_output

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    @property
    def has_text(self) -> bool:
        """Whether the model has written more than white space, outside of its reasoning."""
        latest = self._items[len(self._kept) :]  # Words before a search are no answer.
        messages = (item.pieces for item in latest if isinstance(item, MessageItem))
        return any(map(str.strip, chain(*messages)))

    def expect(
        self,
        tools: Toolset,
        used_call_ids: Container[str],
        *,
        compacts: bool,
        summary: str | None = None,
    ) -> None:
        """Says what the request declared and holds, before any reply begins.

        `summary` is the carrier of a compaction item that is to open the output.
        """
        self._opening_summary = summary
        self.response["tools"] = tools.echo
        self._tools = tools
        self._used_call_ids = used_call_ids
        self._compacts = compacts

    def begin(self, model: str, origin: str, *, reset: bool = False, marked: bool = False) -> None:
        """Starts a reply, in place of one that never reached the client.

        `reset` and `marked` make sure that the reply names its origin, even if it has no state.
        """
        if self._compacts is None:
            raise IllegalMoveError("a reply began before its request was known")
        if self._sent_output or self._phase == "ended":
            raise IllegalMoveError("a reply that was sent cannot start again")
        self.response["model"] = model
        self.finish, self._phase = None, "open"
        self._origin, self._reset, self._must_name = origin, reset, reset or marked
        self._clear()

    def keep(self) -> None:
        """Ends a step, whose events a stream must have drained. `begin` then leaves it standing."""
        if self._open or self._held:
            raise IllegalMoveError("a step ended with an unfinished item")
        self._kept, self._sent_output = [*self._items], False
        self._opening_summary = None  # It is among them.

    def feed(self, batch: Iterable[events.Event]) -> bool:
        """Whether there is news to drain before the reply is settled."""
        for event in batch:
            if self._phase != "open":
                raise IllegalMoveError(f"an event arrived while the reply was {self._phase}")
            if type(event) is self._continuing and event.text and self._open:  # The usual case.
                self._queue.append(self._open.extend(event.text))
            else:
                self._handle(event)
        return bool(self._queue) and not self.finish

    def leave(self, mark: carrier.Mark) -> None:
        """Adds an item that the gateway will find in the client's next request."""
        self._label_unfinished("commentary")
        self._name_origin()
        self._carry_for_gateway(carrier.GATEWAY, mark)

    def settle(self, usage: Usage, now: int) -> Json:
        """The final response. Nothing final is sent yet, so the turn can still fail."""
        self._expect("finished")
        assert self.finish
        reason = _INCOMPLETE.get(self.finish.reason)
        if self._compacts:
            packed = carrier.pack(carrier.Summary("".join(self._summary)))
            self._held.append(self._add(CompactionItem(self._id, 0, packed)))
        elif reason:
            self._items = [item for item in self._items if not isinstance(item, CallItem)]
            self._held = [item for item in self._held if not isinstance(item, CallItem)]
        else:
            self._label_unfinished("commentary" if self._calls else "final_answer")
            for call in self._calls.values():
                call.status = "completed"
            if not any(isinstance(item, MessageItem | CallItem) for item in self._items):
                self._message()  # Some clients crash on a response with nothing in it.
        self._close("incomplete" if reason else "completed")
        self._phase = "settled"
        explained = {"message": self.finish.detail} if self.finish.detail else {}
        response = self._final(
            status="incomplete" if reason else "completed",
            completed_at=None if reason else now,
            incomplete_details=reason and {"reason": reason, **explained},
            usage=usage_json(usage),
        )
        if not (self._for_codex or self._calls):
            move_answer_last(response["output"])
        return response

    def complete(self, response: Json) -> None:
        """Sends what `settle` returned."""
        self._expect("settled")
        self._release()
        self._end(response)

    def fail(self, error: Json, announced: Json | None = None) -> None:
        """`announced` is for an `error` event, which comes just before the failed response."""
        if self._phase == "ended":
            raise IllegalMoveError("a response has one terminal event")
        self._items = [i for i in self._items if not isinstance(i, CallItem | CompactionItem)]
        held = set(self._held)
        for item in self._items:
            if item is self._open or item in held:  # It never got its `done`.
                item.status = "incomplete"
        for search in self._searches.values():
            search.status = "failed"
        if announced:
            self._queue.append({"type": "error", "error": announced})
        self._end(self._final(status="failed", error=error))

    def drop_events(self) -> None:
        """In place of `drain`, for a client that gets only the final response."""
        self._queue.clear()

    def drain(self) -> list[Json]:
        """The events since the last call. With none, it is a heartbeat."""
        if self._sequence < 0:
            raise IllegalMoveError("the stream has ended")
        queue, self._queue = self._queue, []
        if queue:
            self._sent_output = True
        if not (queue and self._sequence):
            snapshot = self.response | (_NO_ECHO if self._for_codex else {})
            names = ("in_progress",) if self._sequence else ("created", "in_progress")
            queue[:0] = [{"type": f"response.{name}", "response": snapshot} for name in names]
        for event in queue:
            event["sequence_number"] = self._sequence
            self._sequence += 1
        if self._phase == "ended":
            self._sequence = -1
        return queue

    def _handle(self, event: events.Event) -> None:
        self._continuing = None
        if self._opening_summary and len(self._items) == len(self._kept):
            self._done(self._add(CompactionItem(self._id, len(self._items), self._opening_summary)))
        if isinstance(self._open, MessageItem) and not self._open.phase:
            is_record = isinstance(getattr(event, "data", None), tool_records.Record)
            if isinstance(event, _TRAILING) and not is_record:
                self._trailing.append(event)
                return
            searched = any(isinstance(earlier, events.Searched) for earlier in self._trailing)
            if isinstance(event, events.Finish):
                self._phase = "finished"  # The message's `done` now waits for `settle`.
            elif is_record or searched or isinstance(event, _ENDS_COMMENTARY):
                self._label_unfinished("commentary")
            trailing, self._trailing = self._trailing, []
            for earlier in trailing:
                self._apply(earlier)
        self._apply(event)

    def _label_unfinished(self, phase: str) -> None:
        unlabelled, self._unlabelled = self._unlabelled, []
        for item in (*unlabelled, self._open):
            if isinstance(item, MessageItem):
                item.label(phase)

    def _apply(self, event: events.Event) -> None:
        self._continuing = None
        match event:
            case events.Finish():
                for call in self._calls.values() if event.reason == "stop" else ():
                    call.settle(self.notices)
                self.finish, self._phase = event, "finished"
                for search in self._searches.values():  # Claude can leave a result for later.
                    self._done(search)
            case _ if self._compacts:
                if isinstance(event, events.TextDelta):
                    self._summary.append(event.text)
            case events.CallDelta():
                if event.key not in self._calls:
                    raise IllegalMoveError("arguments arrived for a call that has not started")
                call = self._calls[event.key]
                if not call.delta_event:  # It is sent whole, so this is no news.
                    call.pieces.append(event.text)
                elif event.text:
                    self._queue.append(call.extend(event.text))
            case events.TextDelta():
                if event.text:
                    delta = self._message().extend(event.text)
                    self._queue.append(delta)
                    self._continuing = events.TextDelta
            case events.ReasoningDelta():
                if event.text:
                    self._reason(event.text)
                    self._continuing = events.ReasoningDelta
            case events.Carry(data=tool_records.Record()):
                self._carry_for_gateway(tool_records.ORIGIN, event.data)
            case events.Carry():
                self._carry(event.data)
            case events.CallStart():
                self._start_call(event)
            case events.NewMessage():
                self._close()
                self._next_phase = event.phase
            case events.Searching():
                if event.query not in self._searches:
                    self._searches[event.query] = self._add_search(
                        events.Searched.of(event.query, ())
                    )
            case events.Searched():
                running = self._searches.pop(str(event.action.get("query")), None)
                search = running or self._add_search(event)
                search.action = event.action
                self._done(search, "failed" if event.failed else "completed")
                if not (self._searches or self._calls or self._phase == "finished"):
                    self._release()
            case events.Cited():
                self._cite(event)
            case _:
                assert_never(event)

    def _add_search(self, event: events.Searched) -> output.SearchItem:
        self._name_origin()
        return self._add(output.SearchItem(self._id, len(self._items), event.action))

    def _message(self) -> MessageItem:
        if not isinstance(self._open, MessageItem):
            self._name_origin()
            self._open = self._add(MessageItem(self._id, len(self._items), self._next_phase))
            self._next_phase = None
        return self._open

    def _reasoning(self) -> ReasoningItem:
        if not isinstance(self._open, ReasoningItem):
            item = ReasoningItem(self._id, len(self._items), has_content=not self._for_codex)
            self._open = self._add(item)
        return self._open

    def _reason(self, text: str) -> None:
        item = self._reasoning()
        if not item.pieces:
            self._queue.append(item.summary_opening())
        self._queue.append(item.extend(text))

    def _carry(self, data: object) -> None:
        item = self._reasoning()
        item.carrier = carrier.pack(carrier.Carried(self._origin, item.index, data, self._reset))
        self._must_name = False
        self._close()

    def _carry_for_gateway(self, origin: str, data: object) -> None:
        item = self._add(ReasoningItem(self._id, len(self._items)))
        item.carrier = carrier.pack(carrier.Carried(origin, item.index, data))
        self._done(item)

    def _name_origin(self) -> None:
        if self._must_name:
            self._carry(None)

    def _start_call(self, start: events.CallStart) -> None:
        if start.key in self._calls:
            raise IllegalMoveError("a call started twice")
        self._name_origin()
        index, call_id = len(self._items), start.id or ""
        if (
            not 0 < len(call_id) <= 64
            or call_id in self._call_ids
            or call_id in self._used_call_ids
        ):
            call_id = ids.call_id(self._id, index)
        self._call_ids.add(call_id)
        tool = self._tools.find(start.name)
        call = self._add(output.call_item(self._id, index, call_id, start.name, tool))
        self._calls[start.key] = call
        self._held.append(call)

    def _cite(self, cited: events.Cited) -> None:
        if isinstance(self._open, MessageItem):
            place = {"start_index": cited.start, "end_index": cited.end}
            annotation = {"type": "url_citation", "url": cited.url, "title": cited.title, **place}
            self._queue.append(self._open.annotate(annotation))

    def _add(self, item: ItemT) -> ItemT:
        self._close()
        self._items.append(item)
        self._queue += item.opening()
        return item

    def _close(self, status: str = "completed") -> None:
        if self._open:
            item, self._open = self._open, None
            self._done(item, status)

    def _done(self, item: OutputItem, status: str = "completed") -> None:
        item.status = status
        if self._held or self._searches or self._phase == "finished":
            self._held.append(item)
            if isinstance(item, MessageItem):
                self._unlabelled.append(item)
        else:
            self._queue += item.closing()

    def _release(self) -> None:
        """Clients expect each `done` in the order of the items."""
        held, self._held, self._unlabelled = self._held, [], []
        for item in sorted(held, key=lambda item: item.index):
            self._queue += item.closing()

    def _final(self, **fields: object) -> Json:
        return self.response | {"output": [item.snapshot() for item in self._items], **fields}

    def _end(self, response: Json) -> None:
        self._phase = "ended"
        self._queue.append({"type": f"response.{response['status']}", "response": response})

    def _expect(self, phase: Phase) -> None:
        if self._phase != phase:
            raise IllegalMoveError(f"the reply is {self._phase}, not {phase}")
