"""A neutral request as a ConverseStream body."""

import re

import msgspec

from respgate.core.conversation import (
    File,
    Image,
    Json,
    Notices,
    OutputFormat,
    Part,
    ProviderState,
    Request,
    Text,
    ToolCall,
    ToolResult,
    UserNotice,
    inline,
)
from respgate.core.encoding import to_json
from respgate.providers.adapter import (
    ACKNOWLEDGEMENT,
    at_most_one,
    declaration,
    read_state,
    without_none,
)
from respgate.providers.caching import cache_points, marker
from respgate.providers.converse.profile import ConverseProfile
from respgate.providers.converse.state import Reasoning

_ACKNOWLEDGE: Json = {"role": "assistant", "content": [{"text": ACKNOWLEDGEMENT}]}
# For a model that we know nothing about. Sent no limit, Bedrock stops at 4,096 tokens.
_UNKNOWN_LIMIT = 12_000
_MAX_IMAGES, _MAX_DOCUMENTS = 20, 5  # In one message.
_MAX_DOCUMENT_BYTES = 6_000_000  # Of base64.


def encode(request: Request, profile: ConverseProfile, notices: Notices) -> Json:
    system: list[Json] = [{"text": request.system}] if request.system.strip() else []
    if system:
        system += _cache_point("system", request, profile)
    return without_none(
        toolConfig=_tool_config(request, profile),
        system=system or None,
        messages=_Messages(profile, notices).encode(request),
        inferenceConfig=_inference_config(request, profile, notices),
        outputConfig=_output_config(request.output),
        additionalModelRequestFields=_effort_fields(request.effort, profile) or None,
    )


def _cache_point(place: str, request: Request, profile: ConverseProfile) -> list[Json]:
    mark = marker(request, profile, "default") if place in profile.cache_places else None
    return [{"cachePoint": mark}] if mark else []


def _tool_config(request: Request, profile: ConverseProfile) -> Json | None:
    if not request.tools:
        return None
    specs = [declaration(tool, "inputSchema") for tool in request.tools]
    for spec in specs:
        spec["inputSchema"] = {"json": spec["inputSchema"]}
    tools = [{"toolSpec": spec} for spec in specs]
    tools += _cache_point("tools", request, profile)
    choices = {"required": {"any": {}}, "named": {"tool": {"name": request.tool_choice.name}}}
    return without_none(tools=tools, toolChoice=choices.get(request.tool_choice.mode))


def _inference_config(request: Request, profile: ConverseProfile, notices: Notices) -> Json:
    temperature = at_most_one(request.temperature, notices)
    limit = request.max_output or profile.max_output or _UNKNOWN_LIMIT
    return without_none(maxTokens=limit, temperature=temperature, topP=request.top_p)


def _output_config(output: OutputFormat | None) -> Json | None:
    if output is None or output.schema is None:
        return None
    text = to_json(output.schema).decode()
    schema = without_none(schema=text, name=output.name, description=output.description)
    return {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}}


def _effort_fields(effort: str | None, profile: ConverseProfile) -> Json | None:
    if effort is None:
        return None
    if effort == "none" and profile.no_effort_fields is not None:
        return profile.no_effort_fields
    filled = to_json(profile.effort_fields).replace(b"{effort}", effort.encode())
    return msgspec.json.decode(filled, type=Json)


class _Messages:
    def __init__(self, profile: ConverseProfile, notices: Notices) -> None:
        self._profile = profile
        self._notices = notices
        self._named = 0  # Documents in the request.
        self._images = self._documents = 0  # In the current message.

    def encode(self, request: Request) -> list[Json]:
        encoded: list[Json] = []
        marked = cache_points(request)
        if "results" not in self._profile.cache_places:  # Mark an earlier message instead.
            users = range(0, len(request.messages), 2)
            plain = [i for i in users if type(request.messages[i].parts[0]) is not ToolResult]
            marked = {index: marked.get(index, 0) for index in plain[-2:]}
        for index, message in enumerate(request.messages):
            if message.role == "assistant":
                encoded.append({"role": "assistant", "content": self._reply(message.parts)})
                continue
            self._images = self._documents = 0
            content = self._content(message.parts)
            results = sum(type(part) is ToolResult for part in message.parts)
            if 0 < results < len(content) and not self._profile.user_after_tool:
                encoded += ({"role": "user", "content": content[:results]}, _ACKNOWLEDGE)
                content, results = content[results:], 0
            place = "results" if results else "messages"
            if index in marked and (end := len(content) - marked[index]) > 0:
                content[end:end] = _cache_point(place, request, self._profile)
            encoded.append({"role": "user", "content": content})
        return encoded

    def _reply(self, parts: tuple[Part, ...]) -> list[Json]:
        blocks: list[Json] = []
        keeps_text = self._profile.text_with_calls or not any(
            type(part) is ToolCall for part in parts
        )
        for part in parts:
            if type(part) is ToolCall:
                arguments = msgspec.json.decode(part.arguments)
                use = {"toolUseId": part.id, "name": part.name, "input": arguments}
                blocks.append({"toolUse": use})
            elif type(part) is Text and keeps_text:
                blocks.append({"text": part.text})
            elif type(part) is Text:
                self._notices.add("text beside earlier calls was left out")
            elif type(part) is ProviderState and self._profile.replays_reasoning:
                reasoning = read_state(part, Reasoning)
                if block := reasoning and reasoning.block():
                    blocks.append(block)
        while "reasoningContent" in blocks[-1]:  # Reasoning may not end a reply.
            blocks.pop()
        return blocks

    def _content(self, parts: tuple[Part, ...]) -> list[Json]:
        blocks: list[Json] = []
        for part in parts:
            if type(part) is Text:
                blocks.append({"text": part.value})
            elif type(part) is ToolResult:
                result = {"toolUseId": part.call_id, "content": self._content(part.content)}
                blocks.append({"toolResult": result})
            elif type(part) is Image:
                blocks.append(self._image(part))
            elif type(part) is File:
                blocks += self._document(part)
        return blocks

    def _image(self, image: Image) -> Json:
        data = inline(image.url)
        fits = data is not None and len(data.base64) <= self._profile.max_image_bytes
        if data is None or not fits or self._images == _MAX_IMAGES:
            return self._left_out("an image")
        self._images += 1
        form = data.media_type.removeprefix("image/")
        return {"image": {"format": form, "source": {"bytes": data.base64}}}

    def _document(self, file: File) -> list[Json]:
        data = inline(file.url)
        fits = data is not None and len(data.base64) <= _MAX_DOCUMENT_BYTES
        if data is None or not fits or self._documents == _MAX_DOCUMENTS:
            return [self._left_out("a file")]
        self._documents += 1
        self._named += 1
        # Names must be plain and unique, and a document needs text in its message.
        name = " ".join([*re.findall(r"[A-Za-z0-9-]+", file.name[:100]), f"({self._named})"])
        document = {"format": "pdf", "name": name, "source": {"bytes": data.base64}}
        return [{"document": document}, {"text": f"[The file {file.name} is attached.]"}]

    def _left_out(self, what: str) -> Json:
        """A note in place of media that Bedrock would reject on every later turn."""
        problem = f"The model got a note in place of {what} past its limit on size or number."
        self._notices.add(UserNotice(f"{problem} Send smaller ones, or fewer at once."))
        return {"text": f"[Left out here: {what} beyond this model's limit on size or number.]"}
