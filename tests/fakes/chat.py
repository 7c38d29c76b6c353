"""Chat Completions, in each service's dialect."""

from tests.fakes import claude
from tests.fakes.base import new_id, sse
from tests.fakes.chat_dialects import DIALECTS
from tests.fakes.chat_rules import ChatRequest
from tests.fakes.openai_style import OVERLOADED, OpenAIStyleFake
from tests.fakes.script import pieces

USUAL_WINDOW = 131_072


class ChatFake(OpenAIStyleFake):
    path = "/v1/chat/completions"

    def __init__(self, dialect="openai", **options):
        self.dialect, self.quirks = dialect, DIALECTS[dialect]
        self.model, self.min_cache = self.quirks.model, self.quirks.min_cache
        super().__init__(dialect, **options)

    def authenticate(self, seen):
        if (key := self.sent_key(seen)) == self.key:
            return None
        status = 400 if self.dialect == "xai" else 401
        return self.error(status, self.quirks.wrong_key.format(key=key))

    def inspect(self, seen):
        ChatRequest(self, seen).check()

    def use_cache(self, seen):
        if self.dialect == "openrouter" and "claude" in seen.model:
            return self.cache.at_marks(seen.model, seen.prompt, self.min_cache)
        return super().use_cache(seen)

    def overflows(self, seen, window):
        limit = seen.body.get("max_tokens") or seen.body.get("max_completion_tokens", 0)
        return seen.prompt.tokens + (limit if self.dialect == "vllm" else 0) > window

    def error(self, status, message, code=None):
        answer = super().error(status, message, code)
        error = answer.body["error"]
        match self.dialect:
            case "openrouter":
                answer.body = {"error": {"code": status, "message": message}}
            case "vllm" | "llamacpp":
                error["code"] = status
            case "glm":
                number = code or {401: "1000", 429: "1302", 503: "1305"}.get(status, "1210")
                answer.body = {"error": {"code": number, "message": message}}
            case "mistral":
                answer.body = {"object": "error", **error}
            case "xai":
                answer.body = {"code": error["type"], "error": message}
            case "lmstudio":
                answer.body = {"error": message}
        return answer

    def overflow(self, tokens, window):
        code = {"openai": "context_length_exceeded", "glm": "1261"}.get(self.dialect)
        answer = self.error(400, self.quirks.overflow.format(tokens=tokens, window=window), code)
        if self.dialect == "llamacpp":
            answer.body["error"].update(
                type="exceed_context_size_error", n_prompt_tokens=tokens, n_ctx=window
            )
        return answer

    def quota(self):
        match self.dialect:
            case "openai" | "groq":
                return super().quota()
            case "glm":
                return self.error(429, "Insufficient balance or no resource package.", "1113")
            case "kimi":
                message = "Your account is suspended, please check your plan and billing details"
                answer = self.error(429, message)
                answer.body = {
                    "error": {"message": message, "type": "exceeded_current_quota_error"}
                }
                return answer
        return self.error(402, "Insufficient credits.")

    def stream_error(self, seen, position):
        body = self.error(503, OVERLOADED).body
        if self.dialect == "openrouter":
            body["choices"] = [{"index": 0, "delta": {"content": ""}, "finish_reason": "error"}]
        elif not isinstance(body.get("error"), dict):
            body = super().error(503, OVERLOADED).body
        return sse(body)

    def stream(self, reply, seen):
        head = {"id": new_id("chatcmpl-"), "object": "chat.completion.chunk"}
        head |= {"created": 1790000000, "model": seen.model}

        def chunk(delta, finish=None):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        stops = {"length": "length", "filter": "content_filter"}
        if self.dialect == "glm":
            stops["filter"] = "sensitive"
        chunks = [chunk(delta) for delta in self._deltas(reply, seen)]
        chunks.append(chunk({}, stops.get(reply.stop, "tool_calls" if reply.calls else "stop")))
        usage = self._usage(seen.usage)
        if self.dialect == "groq":
            chunks[-1]["x_groq"] = {"usage": usage}
        elif self.dialect in ("mistral", "deepseek", "glm"):
            chunks[-1]["usage"] = usage
        elif (
            self.dialect == "openrouter"
            or not seen.body
            or seen.body.get("stream_options", {}).get("include_usage")
        ):
            chunks.append(head | {"choices": [], "usage": usage})
        frames = [*map(sse, chunks), b"data: [DONE]\n\n"]
        if self.dialect == "openrouter":
            frames[0] = b": OPENROUTER PROCESSING\n\n" + frames[0]
        return frames

    def _deltas(self, reply, seen):
        yield {"role": "assistant", "content": ""}
        yield from self._reasoning(reply, seen)
        yield from ({"content": piece} for piece in pieces(reply.text))
        if search := reply.search:
            span = {"start_index": reply.cited_from, "end_index": len(reply.text)}
            citation = {"url": search.url, "title": search.title, **span}
            yield {"annotations": [{"type": "url_citation", "url_citation": citation}]}
        whole = self.quirks.whole_calls or (
            self.dialect == "glm" and not seen.body.get("tool_stream")
        )
        for index, (call, text, _) in enumerate(reply.streamed_calls()):
            made_up = new_id("", 9) if self.dialect == "mistral" else new_id("call_")
            function = {"name": call.name, "arguments": text if whole else ""}
            start = {"index": index, "id": call.id or made_up, "type": "function"}
            yield {"tool_calls": [start | {"function": function}]}
            for piece in () if whole else pieces(text):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def _reasoning(self, reply, seen):
        field, parts = self.quirks.reasoning, pieces(reply.reasoning)
        if self.dialect == "openrouter":
            yield from self._details(reply, seen)
        elif field == "content":
            for piece in parts:
                yield {field: [{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}]}
        elif field:
            yield from ({field: piece} for piece in parts)

    def _details(self, reply, seen):
        is_claude = "claude" in seen.model
        other = "google-gemini-v1" if "gemini" in seen.model else "unknown"
        form = {"format": "anthropic-claude-v1" if is_claude else other}
        text = {"type": "reasoning.text", "index": 0, **form}
        for piece in pieces(reply.reasoning):
            yield {"reasoning": piece, "reasoning_details": [text | {"text": piece}]}
        chain = claude.reply_chain(self.signer, seen)
        if is_claude and reply.thinks:
            yield {"reasoning_details": [text | {"signature": chain.sign(reply.reasoning)}]}
        signs_calls = reply.calls and "gemini" in seen.model
        if reply.redacted or signs_calls or (reply.thinks and not is_claude):
            data = chain.sign(None) if is_claude else self.signer.sign(seen.model)
            sealed = {"type": "reasoning.encrypted", "data": data, "index": int(reply.thinks)}
            yield {"reasoning_details": [sealed | form]}

    def _usage(self, usage):
        counts = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output - (usage.reasoning if self.dialect == "xai" else 0),
            "total_tokens": usage.total,
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        }
        if self.dialect == "deepseek":
            counts["prompt_cache_hit_tokens"] = usage.cache_read
            counts["prompt_cache_miss_tokens"] = usage.input - usage.cache_read
        else:
            cached = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
            counts["prompt_tokens_details"] = cached
        if self.dialect == "openrouter" and usage.cost is not None:
            counts["cost"] = usage.cost
        return counts

    def describe(self, model):
        entry, window = super().describe(model), self.window or USUAL_WINDOW
        if self.quirks.window_field:
            entry[self.quirks.window_field] = window
        if self.dialect == "llamacpp":
            entry["meta"] = {"n_ctx": window, "n_ctx_train": max(window, USUAL_WINDOW)}
        if self.dialect == "openrouter":
            entry |= {
                "name": model,
                "pricing": {"prompt": "0.000003", "completion": "0.000015"},
                "architecture": {"input_modalities": ["text", "image", "file"]},
                "top_provider": {"context_length": window, "max_completion_tokens": 32_768},
                "supported_parameters": ["tools", "tool_choice", "reasoning", "structured_outputs"],
            }
        return entry

    def look_up(self, seen):
        if self.dialect == "llamacpp" and seen.path == "/props":
            return {"default_generation_settings": {"n_ctx": self.window or USUAL_WINDOW}}
        body = super().look_up(seen)
        if self.dialect == "openrouter" and seen.path == "/v1/models":
            limit = seen.query.get("limit", 1000)
            data, following = self.page(body["data"], seen.query.get("offset", 0), limit)
            link = following and f"/v1/models?offset={following}&limit={limit}"
            return {"data": data, "links": {"next": link}}
        return body
