"""The ways in which Chat Completions dialects differ."""

from respgate.core.conversation import Json
from respgate.core.model import Facts


class ChatFacts(Facts, frozen=True, kw_only=True):
    limit_field: str = "max_tokens"
    # Send the model's output limit when the client gives none, as the server's default is small.
    always_limit: bool = False
    usage_option: bool = True  # Usage must be asked for with `stream_options`.
    effort_field: str = "reasoning_effort"  # Dots nest it; empty leaves it out.
    thinking_on: Json = {}  # Added to the body with any effort but none.
    thinking_off: Json | None = None  # Added to the body in place of effort none.
    # Every earlier reply must come with `reasoning_content`, even another model's.
    needs_reasoning: bool = False
    think_tags: bool = True  # A reply that opens with <think> is reasoning up to </think>.
    cache_marks: bool = False
    user_after_tool: bool = True  # A user message may directly follow a tool result.
    search_tool: str = ""  # The type of its web search tool.
    extra_body: Json = {}
