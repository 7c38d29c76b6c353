"""Chooses and orders the filters that a model's reply passes through."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from respgate.core.conversation import Notices, Request
from respgate.core.errors import BadReplyError
from respgate.core.events import CallStart, Event, Finish, ReplyFilter
from respgate.core.model import Model
from respgate.gateway.codex import code_mode
from respgate.gateway.codex.supervisor import is_supervised
from respgate.gateway.context import RequestContext
from respgate.transforms import effort, reply_validator
from respgate.transforms.announcements import Announcements
from respgate.transforms.reasoning import OneMessage, ThinkTags
from respgate.transforms.text_calls.recovery import TextCalls
from respgate.transforms.tool_names import NameRepair


def reply_filters(
    context: RequestContext, model: Model[Any], asked: Request, sent: Request, notices: Notices
) -> list[ReplyFilter]:
    """What one reply to `sent` must pass through, to become a reply to `asked`."""
    profile = model.profile
    filters = effort.reply_filters(sent, profile)
    if context.codex and asked.output and sent.output and not sent.output.is_exact:
        # The answer streams before its limits can be checked, and Codex would then buy the same
        # answer five more times. It trims a title that is too long itself.
        asked = replace(asked, output=replace(asked.output, strict=False))
    # OpenAI marks its own messages, and Claude refuses its reasoning in any other place.
    if model.format != "responses" and not getattr(profile, "signs_thinking", False):
        filters.append(OneMessage(notices, moves_state=model.format != "gemini"))
    filters += think_tags(context, model, notices)
    if not sent.tools or sent.tool_choice.mode == "none":
        return filters + reply_validator.reply_filters(asked, sent, notices)

    inner = code_mode.inner_tools(asked.tools) if context.codex else ()
    tools = (*{tool.name: tool for tool in (*asked.tools, *sent.tools)}.values(), *inner)
    if profile.text_calls:
        untagged = profile.bare_calls and asked.output is None
        filters.append(TextCalls(tools, sent.messages, notices, untagged=untagged))
    if not asked.tool_choice.restricted:  # Or the name may be that of a tool that was not sent.
        filters.append(NameRepair(tools, notices))
    if inner:
        filters.append(code_mode.CodeModeRepair(inner, notices))
    if is_supervised(context) and profile.nudge and asked.output is None:
        filters.append(Announcements())
    filters.append(_FlawCheck(model.id, can_remind=is_supervised(context)))
    return filters + reply_validator.reply_filters(asked, sent, notices)


def think_tags(context: RequestContext, model: Model[Any], notices: Notices) -> list[ReplyFilter]:
    """Only for Codex, since another program may have asked the model for the tags."""
    is_wanted = context.codex and getattr(model.profile, "think_tags", True)
    return [ThinkTags(notices)] if is_wanted else []


class _FlawCheck:
    """A flaw matters only in a reply with no call. A lost call must not pass for an answer."""

    def __init__(self, model: str, *, can_remind: bool) -> None:
        self._model = model
        self._can_remind = can_remind
        self._has_calls = False

    def filter(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if type(event) is CallStart:
                self._has_calls = True
            elif type(event) is Finish and event.flaw:
                if self._has_calls or event.reason != "stop":
                    event = replace(event, flaw=None)
                elif not self._can_remind:
                    raise BadReplyError(f"{self._model} made a tool call that could not be read.")
            yield event
