"""Compaction on any model: the model writes a summary, which the client then carries."""

from msgspec.structs import replace

from respgate.core.conversation import Message, Request, Text, ToolChoice
from respgate.responses.carrier import Summary

TRIGGER = "compaction_trigger"
UNREADABLE = Text(
    "[The earlier part of this conversation was compacted into a form that cannot be read here. "
    "Tell the user that you lack it, and ask for whatever you need from it.]"
)
_ASK = Text(
    "Stop here and write a handover note. It will replace the conversation so far, and a model "
    "that has seen nothing else will carry on from it. Give the user's goal and every constraint "
    "that they set; what has been done and found, with exact names, paths, values and errors; "
    "what was tried and failed; and what remains, starting with the next step. Call no tools, "
    "and reply with the note alone."
)


def ask(request: Request) -> Request:
    """The tools stay declared, so that the prompt cache still holds."""
    messages = (*request.messages, Message("user", (_ASK,)))
    return replace(
        request, messages=messages, tool_choice=ToolChoice("none"), output=None, search=None
    )


def recall(summary: Summary) -> Text:
    return Text(f"[The conversation so far was compacted into this note.]\n{summary.text}")
