"""Input items as neutral messages. Whatever a client replays is accepted."""

import mimetypes
import re
from typing import Literal

import msgspec

from respgate.core.conversation import (
    CUSTOM_INPUT,
    SEALED,
    Content,
    File,
    Image,
    Json,
    Message,
    Notices,
    Part,
    ProviderState,
    Text,
    ToolCall,
    ToolResult,
    inline,
    text_of,
)
from respgate.core.encoding import to_json
from respgate.core.errors import invalid
from respgate.responses import compaction, local_tools, tool_records
from respgate.responses.carrier import GATEWAY, Carried, Summary, Unpacker
from respgate.responses.reminders import reminder
from respgate.responses.request import ContentPart, Item, decode
from respgate.responses.tools import OBJECTS, Toolset

Role = Literal["user", "assistant", "developer"]
TOOL_BEARERS = ("additional_tools", "tool_search_output")
# These hold nothing for a model: a search's own record returns as provider state.
_SILENT = frozenset({"additional_tools", "web_search_call", compaction.TRIGGER})
_Output = str | list[ContentPart] | Json | None
_OUTPUT: "msgspec.json.Decoder[_Output]" = msgspec.json.Decoder(_Output)
_PARTS = msgspec.json.Decoder(list[ContentPart])
_WORTH_KEEPING_RAW = 256  # Bytes.
# Whether a JSON string, still encoded, shows visible text near its start.
_is_surely_not_blank = re.compile(rb'"(?:[ \x80-\xff]|\\[nrt"]){0,32}+[!#-\[\]-~]').match
_IMAGE_OPENINGS = {"iVBO": "png", "/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}  # In base64.
_CIPHERTEXT = re.compile(r"gAAAA[\w=-]{40,}")


def read(items: list[Item], tools: Toolset, notices: Notices) -> tuple[str, tuple[Message, ...]]:
    """The leading system and developer text, and the messages after it."""
    notices.update(tools.notices)
    reader = _Reader(tools, notices)
    for index, item in enumerate(items):
        reader.add(item, index)
    messages = tuple([Message(role, tuple(parts)) for role, parts in reader.messages])
    if reader.has_tool_records:
        messages = tool_records.restore(messages)
    if messages and messages[0].role == "developer":
        return text_of(messages[0].parts), messages[1:]
    return "", messages


class _Reader:
    def __init__(self, tools: Toolset, notices: Notices) -> None:
        self.messages: list[tuple[Role, list[Part]]] = []
        self.has_tool_records = False
        self._tools = tools
        self._notices = notices
        self._carriers = Unpacker()
        self._moved: list[Part] = []  # State that belongs after the next assistant message.
        self._compacted = 0  # How many messages an earlier compaction item has been through.
        self._opening: set[str] = set()  # The opening instructions, as of the last summary.
        self._opening_parts = 0  # How many parts those are.

    def add(self, item: Item, index: int) -> None:
        match item.type:
            case "function_call":
                self._call(item, index, _as_text(item.arguments))
            case "function_call_output" | "custom_tool_call_output":
                self._parts("user").append(
                    ToolResult(item.call_id or "", self._output(item, index))
                )
            case "message" | None:
                self._message(item, index)
            case "reasoning":
                self._reasoning(item)
            case "custom_tool_call":
                self._call(item, index, _as_text({CUSTOM_INPUT: item.input or ""}))
            case "tool_search_call" if item.call_id:
                call = ToolCall(item.call_id, self._tools.search_name, _as_text(item.arguments))
                self._parts("assistant").append(call)
            case "tool_search_output" if item.call_id:
                self._parts("user").append(ToolResult(item.call_id, (self._found_tools(item),)))
            case "agent_message":
                sender = Text(f"[Message from the agent {item.author or 'that started you'}:]")
                self._parts("user").extend((sender, *self._content(item.content, index, "content")))
            case "compaction":
                self._compaction(item, index)
            case kind if kind in local_tools.CALLS:
                tool = local_tools.CALLS[kind]
                arguments = local_tools.past_arguments(tool, item, index)
                call = ToolCall(item.call_id or "", self._tools.built_in_name(tool), arguments)
                self._parts("assistant").append(call)
            case kind if kind in local_tools.RESULTS:
                result = (Text(local_tools.result_text(item, index)),)
                # In the SDK's type for a `local_shell` result, `id` holds the call's id.
                self._parts("user").append(ToolResult(item.call_id or item.id or "", result))
            case kind if kind not in _SILENT:
                self._notices.add(f"an input item of type {kind[:40]} was left out")

    def _parts(self, role: Role) -> list[Part]:
        if self.messages and (last := self.messages[-1])[0] == role:
            return last[1]
        parts: list[Part] = []
        self.messages.append((role, parts))
        return parts

    def _message(self, item: Item, index: int) -> None:
        if item.role not in ("user", "assistant", "system", "developer"):
            param = f"input[{index}].role"
            raise invalid(f"`{param}` must be user, assistant, system or developer.", param)
        if item.content is None and item.role != "assistant":
            raise invalid(f"`input[{index}].content` is required.", f"input[{index}].content")
        content = self._content(item.content, index, "content")
        moved, self._moved = self._moved, []
        if item.role == "user":
            self._parts("user").extend(content)
            return
        texts = [part.text for part in content if isinstance(part, Text)]
        if item.role == "assistant":
            if any(texts):
                self._parts("assistant").extend((Text("".join(texts), item.phase), *moved))
        else:
            self._parts("developer").extend(Text(text) for text in texts if text.strip())
        if len(texts) < len(content):  # Only the user's messages can hold media.
            self._parts("user").extend(part for part in content if not isinstance(part, Text))

    def _call(self, item: Item, index: int, arguments: str) -> None:
        if item.name is None:  # An empty one is a model's own slip, which the client replays.
            raise invalid(f"`input[{index}].name` is required.", f"input[{index}].name")
        name = self._tools.name_for(item.namespace, item.name)
        self._parts("assistant").append(ToolCall(item.call_id or "", name, arguments))

    def _reasoning(self, item: Item) -> None:
        if not item.encrypted_content:
            return
        carried = self._carriers.unpack(item.encrypted_content)
        if not isinstance(carried, Carried):
            self._notices.add("reasoning that is damaged or another service's was left out")
            return
        if carried.origin == GATEWAY:
            if words := reminder(carried.data):
                self.messages.append(("developer", [words]))  # An earlier one must not change.
            return
        self.has_tool_records |= carried.origin == tool_records.ORIGIN
        if carried.place == 0 and self._parts("assistant"):
            self.messages.append(("assistant", []))  # What came before was another reply.
        parts = self._moved if carried.moved else self._parts("assistant")
        parts.append(ProviderState(carried.origin, carried.data, carried.reset))

    def _compaction(self, item: Item, index: int) -> None:
        summary = self._carriers.unpack(item.encrypted_content or "")
        if not isinstance(summary, Summary):
            self._notices.add("a compaction item could not be read")
            self._parts("user").append(compaction.UNREADABLE)
            return
        if summary.standalone:  # Only the opening instructions stay, since they may be newer.
            self.messages = [message for message in self.messages[:1] if message[0] == "developer"]
            for _, parts in self.messages:
                self._opening.update(text_of((part,)) for part in parts[self._opening_parts :])
                self._opening_parts = len(parts)
        else:
            earlier = self.messages[self._compacted :]
            del self.messages[self._compacted :]
            for role, parts in earlier:  # The summary stands for the replies and the tool results.
                if role != "assistant":
                    self._parts(role).extend(p for p in parts if not isinstance(p, ToolResult))
        for role, text in summary.kept:
            if role == "user" or not (summary.standalone and text in self._opening):
                self._parts(role).append(Text(text))
        self._parts("user").append(compaction.recall(summary))
        if summary.unanswered:
            field = "encrypted_content"
            asked = decode(_PARTS, to_json(summary.unanswered), f"input[{index}].{field}")
            self._parts("user").extend(self._content(asked, index, field))
        self._compacted = len(self.messages)

    def _output(self, item: Item, index: int) -> tuple[Content, ...]:
        if len(item.output) > _WORTH_KEEPING_RAW and _is_surely_not_blank(item.output):
            return (Text(item.output),)
        output = decode(_OUTPUT, item.output, f"input[{index}].output")
        readable = _as_text(output) if isinstance(output, dict) else output
        return self._content(readable, index, "output")

    def _found_tools(self, item: Item) -> Text:
        names = []
        for entry in decode(OBJECTS, item.tools, "input.tools") or ():
            namespace = entry["name"] if entry["type"] == "namespace" else None
            for tool in entry.get("tools", ()) if namespace else (entry,):
                names.append(self._tools.name_for(namespace, tool.get("name") or tool["type"]))
        return Text(f"You can now call: {', '.join(names)}." if names else "No tools matched.")

    def _content(
        self, content: str | list[ContentPart] | None, index: int, field: str
    ) -> tuple[Content, ...]:
        if not isinstance(content, list):
            return (Text(content or ""),)
        return tuple(
            [
                Text(part.text) if part.text is not None else self._other(part, index, field, at)
                for at, part in enumerate(content)
            ]
        )

    def _other(self, part: ContentPart, index: int, field: str, at: int) -> Content:
        param = f"input[{index}].{field}[{at}]"
        if part.file_id:
            message = "This gateway keeps no files. Send the content itself instead of `file_id`."
            raise invalid(message, f"{param}.file_id")
        match part.type:
            case "input_image" if field == "output" and not _is_address(part.image_url):
                # A tool wrote it, and the client will send it again on every turn.
                self._notices.add("an unreadable image in a tool result was replaced by a note")
                return Text("[The tool returned an image that cannot be read.]")
            case "input_image":
                return Image(_labelled(_address(part.image_url, f"{param}.image_url")), part.detail)
            case "input_file":
                return _file(part, param)
            case "refusal":
                return Text(part.refusal or "")
            case "encrypted_content" if _CIPHERTEXT.fullmatch(part.encrypted_content or ""):
                return SEALED
            case "encrypted_content":
                return Text(part.encrypted_content or "")
            case "input_text" | "output_text":
                raise invalid(f"`{param}.text` is required.", f"{param}.text")
        self._notices.add(f"content of type {part.type[:40]} was replaced by a note")
        return Text(f"[Content of type {part.type[:40]} was left out: this model cannot take it.]")


def _file(part: ContentPart, param: str) -> File:
    name, data = part.filename or "attachment.pdf", part.file_data
    if not data:
        return File(_address(part.file_url, f"{param}.file_url"), name)
    if not data.startswith("data:"):
        data = f"data:{mimetypes.guess_type(name)[0] or 'text/plain'};base64,{data}"
    return File(_address(data, f"{param}.file_data"), name)


def _labelled(url: str) -> str:
    """OpenAI takes an image under a wrong type, such as image/jpg, so programs send them so."""
    start = inline(url[:300])
    kind = start and _IMAGE_OPENINGS.get(start.base64[:4])
    if start and kind and start.media_type != f"image/{kind}":
        return f"data:image/{kind};base64,{url.partition(',')[2]}"
    return url


def _is_address(url: str | None) -> bool:
    return bool(url and (url.startswith(("https://", "http://")) or inline(url[:300])))


def _address(url: str | None, param: str) -> str:
    if url and _is_address(url):
        return url
    raise invalid(f"`{param}` must be a base64 data URL or an http(s) address.", param)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else to_json(value).decode()
