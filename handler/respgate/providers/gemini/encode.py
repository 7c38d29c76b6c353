"""A neutral request as a generateContent body."""

import mimetypes

import msgspec

from respgate.core.conversation import (
    File,
    Image,
    Json,
    Notices,
    Part,
    ProviderState,
    Request,
    Text,
    ToolCall,
    ToolResult,
    UserNotice,
    inline,
    value_of,
)
from respgate.providers.adapter import declaration, read_state, without_none
from respgate.providers.gemini.profile import GeminiProfile
from respgate.providers.gemini.signatures import Signed, split
from respgate.transforms import schema

# Google's documented stand-in, for a call that the model did not sign itself.
UNSIGNED = "skip_thought_signature_validator"
_NO_GIF = Text("[An image was left out here because this model cannot view GIF files.]")
_MODES = {"none": "NONE", "required": "ANY", "named": "ANY"}


def encode(request: Request, profile: GeminiProfile, notices: Notices) -> Json:
    # Searches show as parts of the reply only beside functions, where Gemini insists on it.
    shows_searches = bool(request.search and request.tools)
    contents: list[Json] = []
    for message in request.messages:
        if message.role == "assistant":
            contents.append({"role": "model", "parts": _reply(message.parts, shows_searches)})
            continue
        # Results must have a turn to themselves.
        results = [_result(part, notices) for part in message.parts if type(part) is ToolResult]
        rest = [_content(part) for part in _viewable(message.parts[len(results) :], notices)]
        contents += [{"role": "user", "parts": parts} for parts in (results, rest) if parts]
    return without_none(
        systemInstruction={"parts": [{"text": request.system}]} if request.system else None,
        tools=_tools(request) or None,
        toolConfig=_tool_config(request, shows_searches) or None,
        contents=contents,
        generationConfig=_generation_config(request, profile) or None,
    )


def _tools(request: Request) -> list[Json]:
    functions = [declaration(tool, "parametersJsonSchema") for tool in request.tools]
    tools: list[Json] = [{"functionDeclarations": functions}] if functions else []
    return [*tools, {"googleSearch": {}}] if request.search else tools


def _tool_config(request: Request, shows_searches: bool) -> Json:
    choice = request.tool_choice
    calling = without_none(
        mode=_MODES.get(choice.mode), allowedFunctionNames=[choice.name] if choice.name else None
    )
    return without_none(
        functionCallingConfig=calling or None,
        includeServerSideToolInvocations=shows_searches or None,
    )


def _generation_config(request: Request, profile: GeminiProfile) -> Json:
    config = without_none(
        maxOutputTokens=request.max_output, temperature=request.temperature, topP=request.top_p
    )
    if profile.efforts:
        thinking = {"includeThoughts": request.summary != "none"}
        config["thinkingConfig"] = thinking | _effort(request.effort, profile)
    # A forced call leaves no answer to shape, and Gemini refuses the two together.
    if request.output and not request.tool_choice.forced:
        config["responseMimeType"] = "application/json"
        if (shape := request.output.schema) is not None:
            is_plain = shape.get("type") == "object" and shape.keys().isdisjoint(schema.UNIONS)
            config["responseJsonSchema"] = schema.portable(shape) if is_plain else shape
    return config


def _effort(effort: str | None, profile: GeminiProfile) -> Json:
    if effort is None:
        return {}
    if profile.thinking_budgets:
        return without_none(thinkingBudget=profile.thinking_budgets.get(effort))
    return {"thinkingLevel": effort.upper()}


def _viewable(parts: tuple[Part, ...], notices: Notices) -> tuple[Part, ...]:
    kept = []
    for part in parts:
        if type(part) is Image and part.url[:14].lower() == "data:image/gif":
            notices.add(UserNotice("This model cannot view a GIF, and got a note. Send a PNG."))
            part = _NO_GIF
        kept.append(part)
    return tuple(kept)


def _content(part: Part) -> Json:
    if not isinstance(part, Image | File):
        return {"text": value_of((part,))}
    if data := inline(part.url):
        return {"inlineData": {"mimeType": data.media_type, "data": data.base64}}
    return {"fileData": without_none(fileUri=part.url, mimeType=mimetypes.guess_type(part.url)[0])}


def _result(result: ToolResult, notices: Notices) -> Json:
    content = _viewable(result.content, notices)
    # Always a string: inside an object, Gemini would read any `$ref` key as a part's name.
    response = {
        "id": result.call_id,
        "name": result.name,
        "response": {"output": value_of(content)},
    }
    media = [_content(part) for part in content if type(part) is not Text]
    return {"functionResponse": {**response, "parts": media} if media else response}


def _reply(parts: tuple[Part, ...], shows_searches: bool) -> list[Json]:
    encoded: list[Json] = []
    text = ""  # The part just before, if it was text.
    signed_call = None
    has_call = False
    for part in parts:
        state = read_state(part, Signed) if type(part) is ProviderState else None
        if state:
            if text and len(text) == state.length:
                encoded[-1:] = split(text, state.spans)
            encoded += msgspec.to_builtins(state.parts)
        elif type(part) is Text:
            encoded.append({"text": part.text})
        elif type(part) is ToolCall:
            signature = None if has_call else UNSIGNED  # Only a step's first call needs one.
            if signed_call and signed_call[0] == part.name:
                signature = signed_call[1]
            call = {"id": part.id, "name": part.name, "args": msgspec.json.decode(part.arguments)}
            encoded.append(without_none(functionCall=call, thoughtSignature=signature))
            has_call = True
        text = part.text if type(part) is Text else ""
        signed_call = state.call if state else None
    return _whole_searches(encoded, shows_searches)


def _whole_searches(parts: list[Json], shows_searches: bool) -> list[Json]:
    """Leaves out the searches of a reply if one was cut off, or if the request offers none."""
    calls = sum("toolCall" in part for part in parts)
    responses = sum("toolResponse" in part for part in parts)
    if calls == responses and (shows_searches or not calls):
        return parts
    return [part for part in parts if "toolCall" not in part and "toolResponse" not in part]
