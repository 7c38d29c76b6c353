"""What Chat Completions and its dialects refuse."""

import re

from tests.fakes import claude
from tests.fakes.moonshot import check_moonshot_schema
from tests.fakes.rules import NAME, check_openai_schema, is_image_url, matches, need, only, parsed

FIELDS = "model messages stream max_tokens temperature top_p stop tools tool_choice response_format"
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# The first row whose dialect and model match gives the efforts that pass.
EFFORT_LIMITS = (
    ("deepseek", "", EFFORTS[2:]),
    ("kimi", "", EFFORTS[1:]),
    ("glm", r"5\.3", ("low", "high", "max")),
    ("groq", "gpt-oss", EFFORTS[2:5]),
    ("mistral", "small|medium", ("none", "high")),
    ("mistral", "large", EFFORTS[2:5]),
    ("xai", r"4\.[56]", EFFORTS[1:]),
)
ALWAYS_THINKS = r"kimi-k(2\.7|3)|glm-5\.3"
DETAIL_STATE = {
    "reasoning.text": "signature",
    "reasoning.summary": "summary",
    "reasoning.encrypted": "data",
}
CLAUDE_TOOL = " cache_control eager_input_streaming"
UNANSWERED = (
    "An assistant message with 'tool_calls' must be followed by tool messages responding to "
    "each 'tool_call_id'."
)


class ChatRequest:
    def __init__(self, fake, seen):
        self.seen, self.body, self.signer = seen, seen.body, fake.signer
        self.name, self.dialect = fake.dialect, fake.quirks
        seen.model = self.model = self.body["model"]
        self.claude = self.name == "openrouter" and "claude" in self.model
        seen.chain = self.chain = claude.Chain(fake.signer, self.model)
        self.thinking = self.body.get("thinking", {}).get("type") != "disabled"

    def only(self, value, fields, where):
        message = f"'{where}': property '{{}}' is unsupported"
        if self.name == "mistral":
            message = f"{where}.{{}}: Extra inputs are not permitted"
        only(value, fields, message, self.dialect.unknown_status)

    def check(self):
        body = self.body
        self.only(body, f"{FIELDS} {self.dialect.fields}", "body")
        for key, value in body.items():
            need(value is not None, f"Invalid type for '{key}': got null instead.")
        need(
            body.get("stream") or "stream_options" not in body,
            "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
        )
        self.controls()
        self.tools()
        self.output_format()
        self.messages()
        self.seen.prompt.mark(body.get("cache_control"))

    def controls(self):
        body, model = self.body, self.model
        effort = body.get("reasoning_effort", body.get("reasoning", {}).get("effort"))
        limits = (
            e for name, ids, e in EFFORT_LIMITS if name == self.name and re.search(ids, model)
        )
        need(
            effort is None or effort in next(limits, EFFORTS),
            f"Unsupported value: 'reasoning_effort' does not support '{effort}' with this model.",
        )
        need(self.thinking or not re.search(ALWAYS_THINKS, model), "thinking cannot be disabled")
        if self.claude and claude.rules_for(model).thinking == ("adaptive",):
            need(effort != "none", "Reasoning is mandatory for this endpoint.")
        if self.name == "kimi":
            need(body.get("temperature", 1) == 1, "invalid temperature: only 1 is allowed")
        if self.name == "openai" and re.match(r"gpt-[5-9]|o\d", model):
            need("max_tokens" not in body, "Unsupported parameter: use 'max_completion_tokens'.")
            for key in ("temperature", "top_p"):
                need(body.get(key, 1) == 1, f"Unsupported value: '{key}' must be the default.")
            need("n" not in body, "Unsupported parameter: 'n'")
            need(
                effort == "none" or "tools" not in body or not re.match(r"gpt-(5\.[46]|6)", model),
                f"Function tools with reasoning_effort are not supported for {model}.",
            )

    def tools(self):
        body, seen = self.body, self.seen
        if "tools" not in body:
            for key in ("tool_choice", "parallel_tool_calls"):
                need(key not in body, f"'{key}' is only allowed when 'tools' are specified.")
            return
        need(body["tools"], "Invalid 'tools': empty array.")
        need(len(body["tools"]) <= 128, "Invalid 'tools': array too long. Maximum length 128.")
        for tool in body["tools"]:
            if self.name == "openrouter" and tool["type"] == "openrouter:web_search":
                seen.search = True
                continue
            need(tool["type"] == "function", f"tools: unknown variant `{tool['type']}`")
            self.only(tool, "type function" + CLAUDE_TOOL * self.claude, "tools")
            function = tool["function"]
            self.only(function, "name description parameters strict", "tools.function")
            name, schema = function["name"], function.get("parameters")
            need(matches(NAME, name), f"Invalid 'function.name': does not match '^{NAME}$'.")
            need(name not in seen.tools, f"Duplicate function name '{name}'.")
            if "parameters" in function:
                check_openai_schema(schema, name, function.get("strict"))
                if self.name == "kimi":
                    check_moonshot_schema(schema)
            seen.add_tool(name, schema, function.get("description"))
            self.chain.feed(function)
            self.end_block(tool)
        choice = body.get("tool_choice", "auto")
        named = isinstance(choice, dict)
        if named:
            need(self.name != "lmstudio", "Invalid tool_choice type: 'object'.")
            need(choice["function"]["name"] in seen.tools, "Invalid 'tool_choice': no such tool.")
        else:
            need(choice in ("auto", "none", "required"), f"Invalid 'tool_choice': '{choice}'.")
        if self.thinking and (named or choice == "required"):
            allowed = self.name == "kimi" and not named and "k2" not in self.model
            need(
                allowed or self.name not in ("deepseek", "kimi"),
                "Thinking mode does not support this tool_choice",
            )

    def output_format(self):
        form = self.body.get("response_format", {"type": "text"})
        kind = form["type"]
        need(kind in ("text", "json_object", "json_schema"), f"Invalid response_format '{kind}'.")
        need(
            kind == "text" or self.name != "groq" or "tools" not in self.body,
            "json mode cannot be combined with tool/function calling",
        )
        if kind == "json_schema":
            need(self.name != "deepseek", "This response_format type is unavailable now")
            spec = form["json_schema"]
            need(matches(NAME, spec["name"]), "Invalid 'response_format.json_schema.name'.")
            self.seen.schema = spec["schema"]
            if spec.get("strict"):
                check_openai_schema(spec["schema"], spec["name"], True)

    def messages(self):
        need(self.body["messages"], "Invalid 'messages': empty array.")
        waiting, previous, leading = [], None, True
        for number, message in enumerate(self.body["messages"]):
            role, where = message["role"], f"messages.{number}"
            need(role in self.dialect.roles, f"{where}.role: unknown variant `{role}`")
            leading = leading and role in ("system", "developer")
            need(
                role != "system" or number == 0 or not self.dialect.one_system,
                "System message must be at the beginning.",
            )
            need(
                self.name != "mistral" or previous != "tool" or role != "system",
                "Unexpected role 'system' after role 'tool'",
            )
            self.seen.prompt.feed(role)
            if role == "tool":
                self.only(message, "role content tool_call_id name", where)
                need(
                    message["tool_call_id"] in waiting,
                    "Invalid parameter: messages with role 'tool' must be a response to a "
                    "preceding message with 'tool_calls'.",
                )
                waiting.remove(message["tool_call_id"])
                texts = []
                self.content(message, ("text",), texts.append, where)
                self.seen.results.append("\n".join(texts))
            elif role == "assistant":
                need(not waiting, UNANSWERED)
                waiting = self.assistant(message, where)
            else:
                need(not waiting, UNANSWERED)
                self.only(message, "role content name", where)
                add = self.seen.add_system if leading else self.seen.add_text
                sees = self.name != "deepseek" or re.search("-flash|vision", self.model)
                kinds = self.dialect.parts if role == "user" and sees else ("text",)
                self.content(message, kinds, add, where)
            previous = role
        need(not waiting, UNANSWERED)
        if previous == "assistant":
            need(self.name != "mistral", "Expected last role User or Tool but got assistant")
            need(
                not self.claude or claude.rules_for(self.model).prefill,
                "This model does not support assistant message prefill.",
            )

    def content(self, message, kinds, add_text, where):
        seen, role, parts = self.seen, message["role"], message["content"]
        if isinstance(parts, str):
            parts = [{"type": "text", "text": parts}]
        need(parts, f"Invalid '{where}.content': expected a string or a non-empty array.")
        for part in parts:
            kind = part["type"]
            need(kind in kinds, f"{where}: content of type '{kind}' is not allowed for '{role}'.")
            marks = " cache_control" * (self.name == "openrouter")
            self.only(part, f"type {kind} closed document_name{marks}", f"{where}.content")
            value = part[kind]
            if kind == "text":
                need(isinstance(value, str), f"Invalid '{where}.content': expected a string.")
                blank = self.claude and role != "tool" and not value.strip()
                need(not blank, f"{where}: text content blocks must be non-empty")
                add_text(value)
                if role == "tool":
                    seen.prompt.feed(value)
            elif kind == "image_url":
                need(is_image_url(value["url"]), f"{where}: Invalid image URL.")
                seen.add_image(value)
            elif kind == "thinking":
                text = "".join(chunk["text"] for chunk in value)
                seen.add_state(text, text)
            else:
                seen.add_file(value)
            self.chain.feed(role, value)
            self.end_block(part)

    def assistant(self, message, where):
        """Check an assistant message and return the ids of its calls."""
        self.only(message, f"role content name refusal tool_calls {self.dialect.replay}", where)
        calls = message.get("tool_calls", ())
        need(calls or "tool_calls" not in message, f"Invalid '{where}.tool_calls': empty array.")
        need(
            calls or message.get("content"),
            f"{where}: Assistant message must have either content or tool_calls, but not none.",
        )
        self.reasoning(message, where)
        if message.get("content"):
            kinds = ("text", "thinking") if self.name == "mistral" else ("text",)
            self.content(message, kinds, self.seen.add_text, where)
        for call in calls:
            self.only(call, "id type function", f"{where}.tool_calls")
            need(call["type"] == "function", f"{where}: unknown variant `{call['type']}`")
            pattern = r"[A-Za-z0-9_-]+" if self.claude else self.dialect.call_id
            need(matches(pattern, call["id"]), f"Tool call id was {call['id']}, not {pattern}.")
            name, text = call["function"]["name"], call["function"]["arguments"]
            need(matches(NAME, name), f"Invalid '{where}.function.name': must match '^{NAME}$'.")
            arguments = parsed(text)
            # These parse the arguments to render the prompt.
            if self.claude or self.dialect.one_system:
                need(isinstance(arguments, dict), f"{where}: invalid tool call arguments")
            self.seen.prompt.feed(call["id"], tokens=0)
            self.seen.add_call(name, arguments)
            self.chain.feed(call["id"], name, arguments)
            self.seen.prompt.end_block()
        ids = [call["id"] for call in calls]
        need(len(set(ids)) == len(ids), f"{where}: Duplicate tool call id.")
        return ids

    def reasoning(self, message, where):
        text = message.get("reasoning_content") or message.get("reasoning")
        if self.thinking and not text:
            need(
                self.name != "deepseek"
                or "tools" not in self.body
                or ("tool_calls" not in message and "reasoning_content" in message),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )
            need(
                self.name != "kimi" or "tool_calls" not in message,
                "thinking is enabled but reasoning_content is missing in assistant tool call "
                f"message at {where}",
            )
        details = message.get("reasoning_details", ())
        if text and not details:
            self.seen.add_state(text, text)
        need(
            details or "tool_calls" not in message or not re.search(r"gemini-[3-9]", self.model),
            f"{where}: Function call is missing a thought_signature in functionCall parts.",
        )
        for detail in details:
            if "gemini" in self.model and detail.get("data") == "skip_thought_signature_validator":
                continue
            need(detail["type"] in DETAIL_STATE, f"{where}: unknown reasoning detail type")
            state = detail.get(DETAIL_STATE[detail["type"]]) or ""
            if self.claude:
                plain = (detail.get("text") or "") if detail["type"] == "reasoning.text" else None
                self.chain.verify(plain, state, where)
            elif detail["type"] == "reasoning.encrypted":
                need(
                    state == self.signer.sign(self.model), f"{where}: Corrupted thought signature."
                )
            else:
                need(not detail.get("signature"), f"{where}: Corrupted thought signature.")
                continue
            self.seen.add_state(state, detail.get("text") or "")

    def end_block(self, block):
        self.seen.prompt.end_block()
        self.seen.prompt.mark(block.get("cache_control"))
