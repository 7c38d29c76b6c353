"""What Bedrock's ConverseStream refuses."""

import json
import re

from tests.fakes import claude
from tests.fakes.rules import is_base64, matches, need, only

NAME = r"[A-Za-z][A-Za-z0-9_-]{0,63}"
CALL_ID = r"[A-Za-z0-9_.:-]{1,64}"
EXTRANEOUS = "Malformed input request: extraneous key [{}] is not permitted"
FIELDS = (
    "messages system inferenceConfig toolConfig guardrailConfig projectIdentifier serviceTier "
    "additionalModelRequestFields additionalModelResponseFieldPaths requestMetadata "
    "performanceConfig outputConfig"
)
KINDS = {
    "user": "text image document toolResult cachePoint",
    "assistant": "text toolUse reasoningContent cachePoint",
}
FORMATS = {"image": "png jpeg gif webp", "document": "pdf csv doc docx xls xlsx html txt md"}
# The first row that matches the model gives its additionalModelRequestFields.
MODEL_FIELDS = (
    ("claude", "thinking output_config anthropic_beta top_k"),
    ("gpt-oss", "reasoning_effort"),
    ("gpt|grok", "reasoning"),
    ("nova", "reasoningConfig inferenceConfig"),
    ("", "reasoning reasoning_effort reasoning_config reasoningConfig thinking"),
)
NEEDS_PROFILE = r"anthropic\.claude|amazon\.(nova-2|ergo)|openai\.gpt-[5-9]|moonshotai\.kimi-k3"


def check_model_id(model):
    need(
        not re.match(NEEDS_PROFILE, model),
        f"Invocation of model ID {model} with on-demand throughput isn't supported. Retry your "
        "request with the ID or ARN of an inference profile that contains this model.",
    )


def member(union, kinds):
    """The one key of a union, and its value."""
    only(union, kinds, EXTRANEOUS)
    need(len(union) == 1, f"A block must set exactly one of the following keys: {kinds}")
    return next(iter(union.items()))


class ConverseRequest:
    def __init__(self, fake, seen, body):
        self.seen, self.body = seen, body
        seen.chain = self.chain = claude.Chain(fake.signer, seen.model)
        self.ids = set()

    def family(self, pattern):
        return re.search(pattern, self.seen.model) is not None

    def check(self):
        only(self.body, FIELDS, EXTRANEOUS)
        self.controls()
        if "toolConfig" in self.body:
            self.tools(self.body["toolConfig"])
        for block in self.body.get("system", ()):
            kind, value = member(block, "text cachePoint")
            if kind == "text":
                need(value.strip(), "The system field can't be blank.")
                self.seen.add_system(value)
            self.end("system", kind, value)
        self.messages()

    def controls(self):
        body, seen = self.body, self.seen
        config, output = body.get("inferenceConfig", {}), body.get("outputConfig", {})
        extra = body.get("additionalModelRequestFields", {})
        only(config, "maxTokens temperature topP stopSequences", EXTRANEOUS)
        only(output, "effort textFormat", EXTRANEOUS)
        only(extra, next(names for ids, names in MODEL_FIELDS if self.family(ids)), EXTRANEOUS)
        need(0 <= config.get("temperature", 0) <= 1, "temperature must be between 0 and 1")
        for key in ("temperature", "topP") if self.family(r"gpt-\d") else ():
            need(key not in config, f"This model doesn't support the {key} field.")
        if form := output.get("textFormat"):
            text = form["structure"]["jsonSchema"]["schema"]
            need(isinstance(text, str), "textFormat.structure.jsonSchema.schema must be a string")
            seen.schema = json.loads(text)
        if self.family("claude"):
            names = {"maxTokens": "max_tokens", "temperature": "temperature", "topP": "top_p"}
            fields = {names[key]: value for key, value in config.items() if key in names} | extra
            forced = {"any", "tool"} & set(body.get("toolConfig", {}).get("toolChoice", ()))
            claude.check_controls(seen.model, fields, forced, extra.get("anthropic_beta", ()))

    def tools(self, config):
        seen = self.seen
        only(config, "tools toolChoice", EXTRANEOUS)
        need(config["tools"], "toolConfig.tools must have length greater than or equal to 1")
        for tool in config["tools"]:
            kind, spec = member(tool, "toolSpec cachePoint")
            if kind == "toolSpec":
                only(spec, "name description inputSchema strict", EXTRANEOUS)
                name, schema = spec["name"], spec["inputSchema"]["json"]
                need(matches(NAME, name), f"toolSpec.name must satisfy pattern: {NAME}")
                need(name not in seen.tools, f"The tool {name} is already defined.")
                need(spec.get("description", "x"), "toolSpec.description must not be empty")
                need(schema.get("type") == "object", "inputSchema.json.type must be: object")
                if self.family("claude"):
                    claude.check_schema(schema, "inputSchema", spec.get("strict"))
                seen.add_tool(name, schema, spec.get("description"))
            self.end("tools", kind, spec)
        if "toolChoice" in config:
            kind, choice = member(config["toolChoice"], "auto any tool")
            need(kind != "tool" or choice["name"] in seen.tools, "toolChoice: no such tool")

    def messages(self):
        messages = self.body["messages"]
        need(
            messages and messages[0]["role"] == "user",
            "A conversation must start with a user message.",
        )
        waiting, previous = [], None
        for number, message in enumerate(messages):
            role, where = message["role"], f"messages.{number}"
            only(message, "role content", EXTRANEOUS)
            need(role in KINDS, f"{where}.role must satisfy enum value set: [user, assistant]")
            need(
                role != previous, "A conversation must alternate between user and assistant roles."
            )
            need(
                message["content"], f"The content field in the Message object at {where} is empty."
            )
            blocks = [member(block, KINDS[role]) for block in message["content"]]
            self.mixture([kind for kind, _ in blocks], where)
            answered = [value["toolUseId"] for kind, value in blocks if kind == "toolResult"]
            need(
                len(answered) <= len(waiting),
                f"The number of toolResult blocks at {where}.content exceeds the number of "
                "toolUse blocks of previous turn.",
            )
            need(
                sorted(answered) == sorted(waiting),
                f"Expected toolResult blocks at {where}.content for the following Ids: {waiting}",
            )
            self.seen.prompt.feed(role)
            for kind, value in blocks:
                self.block(role, kind, value, where)
            waiting = [value["toolUseId"] for kind, value in blocks if kind == "toolUse"]
            previous = role
        need(not waiting, f"Expected toolResult blocks for the following Ids: {waiting}")
        need(
            previous == "user" or claude.rules_for(self.seen.model).prefill,
            "This model does not support assistant message prefill.",
        )

    def mixture(self, kinds, where):
        """Check which blocks share one message."""
        present = set(kinds) - {"cachePoint"}
        need(
            "toolConfig" in self.body or not present & {"toolUse", "toolResult"},
            "The toolConfig field must be defined when using toolUse and toolResult blocks.",
        )
        need(kinds.count("image") <= 20, f"{where}: too many images, the limit is 20")
        need(kinds.count("document") <= 5, f"{where}: too many documents, the limit is 5")
        need("document" not in present or "text" in present, "A document needs a text block.")
        shared = "Conversation blocks and tool {} blocks cannot be provided in the same turn."
        if self.family("llama|pixtral|writer") and "toolResult" in present:
            need(len(present) == 1, shared.format("result"))
        if self.family("llama"):
            need(not {"text", "toolUse"} <= present, shared.format("use"))
        if self.family("claude") and "toolResult" in present:
            order = [kind != "toolResult" for kind in kinds if kind != "cachePoint"]
            need(order == sorted(order), f"{where}: `tool_use` ids were found without results")

    def block(self, role, kind, value, where):
        seen = self.seen
        match kind:
            case "text":
                seen.add_text(self.text(value, where))
            case "image" | "document":
                self.media(kind, value, where)
            case "toolUse":
                only(value, "toolUseId name input type", EXTRANEOUS)
                need(matches(CALL_ID, value["toolUseId"]), f"toolUseId must match {CALL_ID}")
                need(value["toolUseId"] not in self.ids, f"{where} contains duplicate Ids")
                need(matches(NAME, value["name"]), f"toolUse.name must satisfy pattern: {NAME}")
                need(isinstance(value["input"], dict), f"{where}: toolUse.input must be an object")
                self.ids.add(value["toolUseId"])
                seen.prompt.feed(value["toolUseId"], tokens=0)
                seen.add_call(value["name"], value["input"])
            case "toolResult":
                self.result(value, where)
            case "reasoningContent":
                form, inner = member(value, "reasoningText redactedContent")
                text, state = None, inner
                if form == "reasoningText":
                    text, state = inner["text"], inner.get("signature", "")
                self.chain.verify(text, state, where)
                seen.add_state(state, text or "")
                seen.prompt.end_block()
                return
        self.end(role, kind, value)

    def text(self, text, where):
        need(text.strip(), f"The text field in the ContentBlock object at {where} is blank.")
        return text

    def result(self, result, where):
        only(result, "toolUseId content type" + " status" * (not self.family("writer")), EXTRANEOUS)
        need(result["content"], f"The content field at {where}.toolResult is empty.")
        texts = []
        for block in result["content"]:
            kind, value = member(block, "text json image document")
            if kind == "text":
                texts.append(self.text(value, where))
            elif kind == "json":
                need(isinstance(value, dict), f"{where}: toolResult json must be an object")
                texts.append(json.dumps(value))
            else:
                need(
                    kind != "image" or self.family("claude|nova|application-inference-profile"),
                    "This model doesn't support the image field in a toolResult.",
                )
                self.media(kind, value, where)
        self.seen.add_result("\n".join(texts))

    def media(self, kind, value, where):
        need(value["format"] in FORMATS[kind].split(), f"{where}: unsupported {kind} format")
        source, data = member(value["source"], "bytes s3Location")
        if source == "bytes":
            need(is_base64(data), f"{where}: the {kind} is not valid base64")
            need(len(data) <= (5 if kind == "image" else 6) << 20, f"{where}: {kind} is too large")
        if kind == "image":
            self.seen.add_image(value)
        else:
            need(
                matches(r"[A-Za-z0-9()\[\]-]+( [A-Za-z0-9()\[\]-]+)*", value["name"]),
                "The document file name can only contain alphanumeric characters, single spaces, "
                "hyphens, parentheses, and square brackets.",
            )
            self.seen.add_file(value)

    def end(self, place, kind, value):
        if kind != "cachePoint":
            self.chain.feed(place, kind, value)
            self.seen.prompt.end_block()
            return
        only(value, "type ttl", EXTRANEOUS)
        need(value["type"] == "default", "cachePoint.type must satisfy enum value set: [default]")
        need(
            self.family("claude|application-inference-profile")
            or (self.family("nova") and place != "tools")
            or (self.family("ergo") and place == "system" and "ttl" not in value),
            "You invoked an unsupported model or your request did not allow prompt caching.",
        )
        self.seen.prompt.mark(value)
