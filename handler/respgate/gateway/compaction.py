"""Gets a summary that a client can put in place of its history.

Codex takes the reply's last message for the summary, whatever it says. If the reply fails, every
later turn starts with the same request, which tends to fail in the same way. So nothing goes out
until the reply is whole, and a bad one is asked for again in other words. Other clients keep their
history after an error, so for them a bad summary is a bad reply like any other.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from respgate.core.conversation import Message, Notices, Request, Text, ToolCall, ToolChoice
from respgate.core.errors import BadReplyError, filtered
from respgate.core.events import CallStart, Event, Finish, NewMessage, TextDelta
from respgate.core.model import Model, ModelProfile
from respgate.transforms import history, tool_names
from respgate.transforms.announcements import is_announcement
from respgate.transforms.text_calls.recovery import prose_of

_TRIES = 3
_PREAMBLE_CHARACTERS = 500  # Beside a call, less than this only announces the call.
_NO_TOOLS = Text("You have no tools now. Reply with the summary alone, as plain text.")
_NO_CALLS = Text("Call no tool now. Reply with the summary alone, as plain text.")
_INSIST = Text(
    "Do not go on with the task, and call nothing. Write the summary of this conversation now, "
    "as plain text, in at most 600 words. Start with what remains to be done."
)
_CUT = "\n[The summary was cut off here. Check the state of the work before you go on.]"


class SummaryValidator:
    """The `ReplyFilter` for all the attempts at one summary."""

    def __init__(
        self,
        notices: Notices,
        *,
        for_codex: bool,
        is_cached: Callable[[Model[ModelProfile]], bool] = lambda model: True,
    ) -> None:
        """`is_cached` says whether sending a model the thread's tools would read its cache."""
        self._is_cached = is_cached
        self._notices = notices
        self._for_codex = for_codex
        self._model = ""
        self._failures = 0  # Of that model.

    def begin(
        self, request: Request, model: Model[ModelProfile]
    ) -> tuple[Request, Model[ModelProfile]]:
        """What the next attempt asks, and of which model."""
        if model.id != self._model:
            self._model, self._failures = model.id, 0
        self._thread, self._tools = request, tool_names.ToolFinder(request.tools)
        self._text: list[str] = []
        self._called = False
        # Writing to the cache costs extra, and no later request starts like this one.
        request = replace(request, cache_use="read")
        self._can_call = False
        if request.tools and not self._failures and self._is_cached(model):
            # Claude's cache is lost with any other tool choice, so only words forbid a call.
            request = _with(replace(request, tool_choice=ToolChoice()), _NO_CALLS)
            self._can_call = True
        elif self._for_codex or request.tools or any(self._past_calls()):  # The prefix differs.
            request = _with(replace(request, tools=(), search=None, cache_use="off"), _NO_TOOLS)
            if model.profile.binds_state:  # It was signed beside the tools, and would be refused.
                request = replace(request, messages=history.without_state(request.messages))
        if self._failures:
            request = _with(request, _INSIST)
            if request.effort not in (None, "none", "minimal"):
                # Reasoning can use up what room a full window leaves.
                request = replace(request, effort="low")
        return request, model

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            match event:
                case TextDelta():
                    self._text.append(event.text)
                case NewMessage():
                    self._text.append("\n\n")
                case CallStart():
                    self._called = True
                case Finish(reason="filter"):
                    raise filtered(self._model)
                case Finish():
                    self._called |= event.flaw == "lost_call"
                    yield TextDelta(self._summary(cut=event.reason == "length"))
                    yield replace(event, reason="stop", flaw=None)

    def _is_tool(self, name: str) -> bool:
        """Codex may have sent no tools, but the history names those that the model has used."""
        was_called = any(call.name == name for call in self._past_calls())
        return was_called or bool(self._tools.find(name))

    def _past_calls(self) -> Iterator[ToolCall]:
        parts = (part for message in self._thread.messages for part in message.parts)
        return (part for part in parts if type(part) is ToolCall)

    def _summary(self, *, cut: bool) -> str:
        written = "".join(self._text).strip()
        text = prose_of(written, self._is_tool)  # A call in the text is a call all the same.
        if text != written:
            self._called = True
            self._notices.add("call markup was kept out of a summary")
        # A model that has its tools and calls one has gone on with the task, whatever it wrote.
        went_on = self._called and (self._can_call or len(text) < _PREAMBLE_CHARACTERS)
        is_summary = text and not went_on
        # A few words that announce a step are most likely the task going on, but may be a summary.
        if is_summary and not (cut or (self._for_codex and is_announcement(text))):
            return text
        self._failures += 1
        if self._failures < _TRIES or not self._for_codex:
            self._notices.add("a reply held no whole summary")
            message = f"{self._model} did not write a whole summary."
            raise BadReplyError(message, reworded=self._for_codex or self._can_call)
        if is_summary:  # Or the thread would end here.
            self._notices.add("a summary that was cut off was used")
            return text + _CUT
        message = f"{self._model} did not write a summary in {_TRIES} tries."
        advice = "The thread is unchanged: try again, or choose another model."
        raise BadReplyError(f"{message} {advice}", is_last=True)


def _with(request: Request, words: Text) -> Request:
    return replace(request, messages=(*request.messages, Message("user", (words,))))
