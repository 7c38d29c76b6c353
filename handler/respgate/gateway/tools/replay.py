"""A step's reply as a later request will bring it back."""

from respgate.core.conversation import Message
from respgate.core.encoding import to_json
from respgate.core.events import Event, Finish
from respgate.core.usage import Usage
from respgate.responses import ids, items, stored
from respgate.responses.emitter import Emitter
from respgate.responses.tools import toolset


def as_history(events: list[Event], origin: str, *, reset: bool) -> tuple[Message, ...]:
    """The events take the client's own way, out and in, so the next step sends the same bytes."""
    no_tools, emitter = toolset((b"[]",)), Emitter({"id": ids.new_response_id()})
    emitter.expect(no_tools, set(), compacts=False)
    emitter.begin("", origin, reset=reset)
    emitter.feed([*events, Finish("stop", None)])
    output = to_json(emitter.settle(Usage(), 0)["output"])
    return items.read(stored.ITEMS.decode(output), no_tools, set())[1]
