"""What Gemini's generateContent refuses."""

import base64
import json
import re

from tests.fakes.rules import IMAGE_TYPES, Refusal, matches, need, only, subschemas

NAME = r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"
PLACEHOLDER = "skip_thought_signature_validator"
LOOPS = "ref loops are only supported if they include optional or nullable property values"
FIELDS = (
    "model contents systemInstruction tools toolConfig generationConfig safetySettings "
    "cachedContent continuationToken serviceTier"
)
CONFIG_FIELDS = (
    "maxOutputTokens temperature topP topK seed stopSequences candidateCount thinkingConfig "
    "responseMimeType responseJsonSchema responseSchema responseModalities mediaResolution"
)
SCHEMA_FIELDS = (
    "type format title description nullable enum items minItems maxItems properties required "
    "minProperties maxProperties minLength maxLength pattern example anyOf propertyOrdering "
    "default minimum maximum"
)
PART_KINDS = {
    "user": ("text", "inlineData", "fileData", "functionResponse"),
    "model": ("text", "inlineData", "functionCall", "toolCall", "toolResponse"),
}
LEVELS = (
    ("helium", "MINIMAL LOW MEDIUM HIGH XHIGH"),
    (r"4-(carbon|argon)|3\.[78]-flash|3\.1-pro", "LOW MEDIUM HIGH"),
    (r"3(\.[56])?-flash", "MINIMAL LOW MEDIUM HIGH"),
    (r"gemini-2", ""),
    ("", "LOW MEDIUM HIGH XHIGH"),
)
SAME_COUNT = (
    "Please ensure that the number of function response parts is equal to the number of "
    "function call parts of the function call turn."
)


def fields(value, allowed, where):
    """The object with camel-case keys, since the service takes either spelling."""
    named = {re.sub(r"_(\w)", lambda m: m[1].upper(), key): item for key, item in value.items()}
    only(named, allowed, f"Invalid JSON payload received. Unknown name \"{{}}\" at '{where}'.")
    return named


def as_bytes(text):
    """Decode either base64 alphabet, as the service does."""
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except ValueError:
        raise Refusal("Invalid value (TYPE_BYTES), Base64 decoding failed") from None


def sign_part(signer, model, part):
    """Sign what a part says, which for a call is its name: no binding to more is known."""
    call = part.get("functionCall")
    served = part.get("toolCall") or part.get("toolResponse") or {}
    content = call["name"] if call else part.get("text")
    said = [content, served.get("id"), served.get("args"), served.get("response")]
    return signer.sign(model, json.dumps(said, sort_keys=True))


def continuation_token(signer, seen):
    return signer.sign(seen.model, seen.prompt.prefixes[-1].digest.hex() if seen.body else "")


def has_key(value, key):
    if isinstance(value, dict):
        return key in value or has_key(list(value.values()), key)
    return isinstance(value, list) and any(has_key(item, key) for item in value)


def check_loops(node, root, followed=()):
    """Follow all that a value must hold, which to Gemini includes a union's every member."""
    if not isinstance(node, dict):
        return
    if ref := node.get("$ref"):
        need(ref not in followed, f"{LOOPS}, but a ref loop of required fields was found at {ref}")
        target = root
        for step in ref.split("/")[1:]:
            target = target[int(step)] if isinstance(target, list) else target.get(step, {})
        check_loops(target, root, (*followed, ref))
    members = node.get("anyOf", [])
    needed = [node.get("properties", {}).get(name) for name in node.get("required", ())]
    needed += [] if {"type": "null"} in members else members
    for child in (*needed, node.get("additionalProperties")):
        check_loops(child, root, followed)


class GeminiRequest:
    def __init__(self, fake, seen, body):
        self.seen, self.signer = seen, fake.signer
        self.body = fields(body, FIELDS, "request")
        number = re.search(r"gemini-(\d+(\.\d+)?)", seen.model)
        self.version = float(number[1]) if number else 4

    def check(self):
        body, seen = self.body, self.seen
        need(len(seen.raw) <= 20 << 20, "Request payload size exceeds the limit: 20971520 bytes.")
        need(
            "cachedContent" not in body or not {"tools", "systemInstruction"} & set(body),
            "CachedContent can not be used with a request setting system_instruction or tools.",
        )
        if "systemInstruction" in body:
            parts = fields(body["systemInstruction"], "role parts", "system_instruction")["parts"]
            need(parts, "system_instruction.parts must not be empty.")
            for part in parts:
                need(fields(part, "text", "system_instruction")["text"], "text must not be empty")
                seen.add_system(part["text"])
                seen.prompt.end_block()
        self.tools()
        self.config(fields(body.get("generationConfig", {}), CONFIG_FIELDS, "generation_config"))
        self.contents()
        if token := body.get("continuationToken"):
            need(
                as_bytes(token) == as_bytes(continuation_token(self.signer, seen)),
                "The continuation token does not belong to this request.",
            )

    def tools(self):
        seen = self.seen
        for entry in self.body.get("tools", ()):
            tool = fields(entry, "functionDeclarations googleSearch", "tools")
            seen.search |= "googleSearch" in tool
            need(tool.get("functionDeclarations") or "googleSearch" in tool, "tools: empty tool")
            for declaration in tool.get("functionDeclarations", ()):
                self.declaration(declaration)
        allowed = "functionCallingConfig includeServerSideToolInvocations"
        config = fields(self.body.get("toolConfig", {}), allowed, "tool_config")
        if seen.search and seen.tools:
            need(self.version >= 3, "Tool use with function calling is unsupported by the model.")
            need(
                config.get("includeServerSideToolInvocations"),
                "Please enable tool_config.include_server_side_tool_invocations to use Built-in "
                "tools with Function calling.",
            )
        if "functionCallingConfig" in config:
            need(seen.tools, "Function calling config is set without function_declarations.")
            calling = fields(config["functionCallingConfig"], "mode allowedFunctionNames", "config")
            mode, names = calling.get("mode", "AUTO"), calling.get("allowedFunctionNames", ())
            need(mode in ("AUTO", "ANY", "NONE", "VALIDATED"), f"Invalid value at 'mode': {mode}")
            need(
                not names or (mode in ("ANY", "VALIDATED") and set(names) <= set(seen.tools)),
                "allowed_function_names needs mode ANY, and must name declared functions.",
            )

    def declaration(self, value):
        allowed = "name description parameters parametersJsonSchema response responseJsonSchema"
        function = fields(value, allowed, "function_declarations")
        name, schema = function["name"], function.get("parametersJsonSchema")
        need(matches(NAME, name), "Invalid function name. Must start with a letter or underscore.")
        need(name not in self.seen.tools, f"Duplicate function declaration found: {name}")
        if "parameters" in function:
            need(schema is None, "parameters and parameters_json_schema are mutually exclusive")
            schema = self.subset(function["parameters"], "parameters")
        elif schema is not None:
            need(schema.get("type") == "object", "parameters_json_schema must be of type object")
            check_loops(schema, schema)
        self.seen.add_tool(name, schema, function.get("description"))
        self.seen.prompt.end_block()

    def subset(self, schema, where):
        for node in subschemas(schema):
            kind = fields(node, SCHEMA_FIELDS, where).get("type", "")
            need(isinstance(kind, str), f"{where}: Proto field is not repeating, cannot start list")
            need(kind.lower() != "array" or "items" in node, f"{where}.items: missing field.")
        return schema

    def config(self, config):
        seen = self.seen
        need(
            self.version >= 4 or config.get("maxOutputTokens", 0) <= 65_536,
            "maxOutputTokens is above the supported range of 1 to 65536.",
        )
        seen.schema = config.get("responseJsonSchema")
        if "responseSchema" in config:
            seen.schema = self.subset(config["responseSchema"], "response_schema")
        as_json = config.get("responseMimeType") == "application/json"
        need(as_json or seen.schema is None, "A response schema needs response_mime_type JSON.")
        need(
            self.version >= 3 or not (as_json and seen.tools),
            "Function calling with a response mime type: 'application/json' is unsupported",
        )
        allowed = "includeThoughts thinkingBudget thinkingLevel"
        thinking = fields(config.get("thinkingConfig", {}), allowed, "thinking_config")
        if level := thinking.get("thinkingLevel"):
            need(
                "thinkingBudget" not in thinking,
                "You can only set only one of thinking budget and thinking level.",
            )
            levels = next(levels for ids, levels in LEVELS if re.search(ids, seen.model))
            need(level.upper() in levels.split(), f"Thinking level {level} is not supported.")
        need(thinking.get("thinkingBudget") != 0, "Budget 0 is invalid for this model.")

    def contents(self):
        need(
            self.body.get("contents"), "GenerateContentRequest.contents: contents is not specified"
        )
        calls, previous, unsigned = [], None, None
        for number, value in enumerate(self.body["contents"]):
            where = f"contents[{number}]"
            content = fields(value, "role parts", where)
            role = content.get("role", "user")
            need(role in PART_KINDS, "Please use a valid role: user, model.")
            need(content.get("parts"), f"{where}.parts: contents.parts must not be empty.")
            self.seen.prompt.feed(role)
            parts = [self.part(role, part, where) for part in content["parts"]]
            answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
            self.paired(calls, answers)
            need(
                not answers or "functionResponse" in parts[-1],
                "Requests ending with a model turn are not supported: other parts follow a "
                "function response.",
            )
            asking = [part for part in parts if "functionCall" in part]
            if asking:
                need(
                    previous == "user",
                    "Please ensure that function call turn comes immediately after a user turn "
                    "or after a function response turn.",
                )
                unsigned = unsigned or (None if asking[0].get("thoughtSignature") else where)
            elif role == "user" and not answers:
                unsigned = None  # A new turn starts, and only the current one is checked.
            served = [[p[k].get("id") for p in parts if k in p] for k in PART_KINDS["model"][-2:]]
            need(served[0] == served[1], f"{where}: each toolCall needs its toolResponse.")
            calls, previous = [part["functionCall"] for part in asking], role
        self.paired(calls, [])
        need(
            not unsigned or self.version < 3,
            f"Function call is missing a thought_signature in functionCall parts, at {unsigned}.",
        )
        need(
            previous == "user" or self.version < 3.6,
            "Requests ending with a model turn are not supported.",
        )

    def paired(self, calls, answers):
        need(len(calls) == len(answers), SAME_COUNT)
        asked, answered = ([(p["name"], p.get("id", "")) for p in s] for s in (calls, answers))
        need(sorted(asked) == sorted(answered), "A function response must match name and id.")

    def part(self, role, value, where):
        seen, kinds = self.seen, PART_KINDS[role]
        part = fields(value, " ".join(kinds) + " thought thoughtSignature mediaResolution", where)
        held = [kind for kind in kinds if kind in part]
        need(
            len(held) == 1, f"{where}: required oneof field 'data' must have one initialized field"
        )
        data, signature = part[held[0]], part.get("thoughtSignature")
        match held[0]:
            case "text":
                need(data or signature, "Unable to submit request: empty text parameter.")
                if part.get("thought"):
                    seen.prompt.feed(data)
                elif data:
                    seen.add_text(data)
            case "functionCall":
                fields(data, "id name args", where)
                need(matches(NAME, data["name"]), f"{where}: Invalid function name.")
                need(isinstance(data.get("args", {}), dict), f"{where}: args must be a Struct")
                seen.add_call(data["name"], data.get("args", {}))
            case "functionResponse":
                self.result(fields(data, "id name response parts", where), where)
            case "toolCall" | "toolResponse":
                need(signature, f"{where}: a server-side tool part is missing a thought_signature")
                seen.prompt.feed(data)
            case _:
                self.media(data, where)
        if signature and signature != PLACEHOLDER and as_bytes(signature) != PLACEHOLDER.encode():
            expected = sign_part(self.signer, seen.model, part)
            need(as_bytes(signature) == as_bytes(expected), "Corrupted thought signature.")
            seen.add_state(signature)
        seen.prompt.end_block()
        return part

    def result(self, result, where):
        response = result["response"]
        need(isinstance(response, dict), f"{where}: function_response.response must be a Struct")
        need(not has_key(response, "$ref"), f"{where}: the name in $ref does not match a part")
        text = response.get("output", response.get("error", response))
        self.seen.add_result(text if isinstance(text, str) else json.dumps(text))
        for part in result.get("parts", ()):
            need(self.version >= 3, "Multimodal function responses are not supported.")
            kind = self.media(fields(part, "inlineData", where)["inlineData"], where)
            need(kind != "image/gif", f"Unsupported MIME type: {kind}")

    def media(self, value, where):
        source = fields(value, "mimeType data fileUri displayName", where)
        kind = source["mimeType"] if "data" in source else source.get("mimeType", "image/png")
        need(
            kind in (*IMAGE_TYPES, "application/pdf", "application/json")
            or kind.startswith(("text/", "audio/", "video/", "image/hei")),
            f"Unsupported MIME type: {kind}",
        )
        need(source.get("fileUri") or as_bytes(source["data"]), f"{where}: empty inline data")
        (self.seen.add_image if kind.startswith("image/") else self.seen.add_file)(source)
        return kind
