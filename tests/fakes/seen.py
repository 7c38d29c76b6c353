"""A received request, with a view of it that reads the same for every wire format."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tests.fakes.cache import Prompt
from tests.fakes.script import Usage


class PastCall(NamedTuple):
    name: str
    arguments: dict | str  # Text only where it is not JSON.


@dataclass
class Seen:
    """On a refused request, the neutral view holds only what came before the broken rule."""

    path: str = ""  # As sent, without the query.
    headers: dict = field(default_factory=dict)  # Names in lower case.
    raw: bytes = field(default=b"", repr=False)
    body: Any = None
    method: str = "POST"
    query: dict = field(default_factory=dict)
    usage: Usage | None = None  # None unless a stream was started.
    refusal: str | None = None

    model: str = ""
    system: str = ""  # The leading instructions. Later system messages are in `texts`.
    tools: dict = field(default_factory=dict)  # name -> {"schema": ..., "description": ...}
    texts: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    results: list = field(default_factory=list)
    images: int = 0
    files: int = 0
    states: list = field(default_factory=list)  # Signatures, or text where that is the state.
    schema: dict | None = None
    search: bool = False

    prompt: Prompt = field(default_factory=Prompt, repr=False)
    chain: Any = field(default=None, repr=False)  # Claude's signing state at the prompt's end.

    def add_system(self, text):
        self.system = f"{self.system}\n\n{text}" if self.system else text
        self.prompt.feed(text)

    def add_tool(self, name, schema, description):
        self.tools[name] = {"schema": schema, "description": description}
        self.prompt.feed([name, schema, description])

    def add_text(self, text):
        self.texts.append(text)
        self.prompt.feed(text)

    def add_call(self, name, arguments):
        self.calls.append(PastCall(name, arguments))
        self.prompt.feed([name, arguments])

    def add_result(self, text):
        self.results.append(text)
        self.prompt.feed(text)

    def add_image(self, source):
        self.images += 1
        self.prompt.feed(source, tokens=1000)

    def add_file(self, source):
        self.files += 1
        self.prompt.feed(source, tokens=1000)

    def add_state(self, state, text=""):
        self.states.append(state)
        self.prompt.feed(state, tokens=len(text.encode()) // 4)
