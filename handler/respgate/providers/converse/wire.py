"""The parts of a ConverseStream event that we read."""

from msgspec import Struct

from respgate.core.usage import Usage


class ToolUse(Struct, rename="camel", gc=False):
    tool_use_id: str | None = None
    name: str = ""
    input: str = ""


class ReasoningPiece(Struct, rename="camel", gc=False):
    text: str = ""
    signature: str = ""
    redacted_content: bytes = b""


class Piece(Struct, rename="camel", gc=False):
    text: str | None = None
    tool_use: ToolUse | None = None
    reasoning_content: ReasoningPiece | None = None


class CacheWrite(Struct, rename="camel"):
    ttl: str = ""
    input_tokens: int = 0


class Counts(Struct, rename="camel"):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    cache_details: list[CacheWrite] | None = None

    def neutral(self) -> Usage:
        read, written = self.cache_read_input_tokens or 0, self.cache_write_input_tokens or 0
        return Usage(
            input=self.input_tokens + read + written,
            output=self.output_tokens,
            cache_read=read,
            cache_write=written,
            cache_write_1h=sum(w.input_tokens for w in self.cache_details or () if w.ttl == "1h"),
        )


class Payload(Struct, rename="camel", gc=False):
    content_block_index: int = 0
    start: Piece | None = None
    delta: Piece | None = None
    stop_reason: str | None = None
    usage: Counts | None = None
