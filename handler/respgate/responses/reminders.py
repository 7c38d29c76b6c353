"""What a model reads in the place of a mark. Rewording one costs running threads their cache."""

from respgate.core.conversation import Text
from respgate.responses.carrier import Mark

_REMINDERS: dict[str, str] = {
    Mark.EMPTY: "Your last reply was empty. Go on with the work, or give your final answer.",
    Mark.ANNOUNCED: (
        "Your last reply named a next step but called no tool, so nothing has happened. If work "
        "remains, call the tool now. If you are done, or need the user, give your final answer."
    ),
    Mark.LOST_CALL: (
        "Your last tool call could not be read, so nothing ran. Make the call again, whole, to one "
        "of the tools that you were given, and write nothing after it. If you meant only to show "
        "call markup, put it in a code fence."
    ),
    Mark.CUT_OFF: (
        "Your last reply reached the output limit and was cut off, so none of its tool calls ran. "
        "Go on in smaller steps: think more briefly, and write a large file in several parts. If "
        "that reply was your final answer, give it again, whole but shorter."
    ),
    Mark.LOOPING: (
        "You keep making the same calls and getting the same results. Repeating them will not "
        "help. Try something else, or tell the user what is in the way. If you are waiting for "
        "something, or were asked to repeat them, sleep between the calls."
    ),
}


def reminder(mark: object) -> Text | None:
    text = _REMINDERS.get(mark) if isinstance(mark, str) else None
    return Text(text) if text else None
