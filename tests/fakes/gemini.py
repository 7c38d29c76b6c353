"""Gemini's generateContent."""

import json
import re
from urllib.parse import unquote

from tests.fakes.base import Fake, dump, new_id
from tests.fakes.gemini_rules import GeminiRequest, continuation_token, sign_part
from tests.fakes.rules import need
from tests.fakes.script import pieces
from tests.fakes.server import Answer

ROUTE = re.compile(r"/(v1|v1beta)/models(?:/([^:]+))?(?::(\w+))?")
STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
STOPS = {"length": "MAX_TOKENS", "filter": "SAFETY", "continue": "CONTINUATION"}


def frame(value):
    return b"data: " + dump(value) + b"\r\n\r\n"


def with_detail(answer, kind, **detail):
    details = answer.body["error"].setdefault("details", [])
    details.append({"@type": f"type.googleapis.com/google.rpc.{kind}", **detail})
    return answer


class GeminiFake(Fake):
    model = "gemini-4-neon"
    path = "/v1beta/models/{model}:streamGenerateContent"
    garbage = b'data: {"candidates":[{<html>\xff\r\n\r\n'
    min_cache = 4096

    def __init__(self, **options):
        super().__init__("gemini", **options)

    def generates(self, seen):
        return bool(ROUTE.fullmatch(seen.path)) and seen.path.lower().endswith("generatecontent")

    def streams(self, seen):
        return seen.path.endswith(":streamGenerateContent") and seen.query.get("alt") == "sse"

    def authenticate(self, seen):
        if seen.headers.get("x-goog-api-key", seen.query.get("key")) == self.key:
            return None
        answer = self.error(400, "API key not valid. Please pass a valid API key.")
        return with_detail(answer, "ErrorInfo", reason="API_KEY_INVALID", domain="googleapis.com")

    def inspect(self, seen):
        version, model, action = ROUTE.fullmatch(seen.path).groups()
        seen.model, body = unquote(model), seen.body
        need(
            version == "v1beta" or not model.endswith("-latest"),
            f"models/{model} is not found for API version v1.",
            404,
        )
        if action == "countTokens":
            need(len(body) == 1, "countTokens takes either contents or generateContentRequest")
            if "contents" not in body:
                body = body["generateContentRequest"]
                need(body.get("model"), "generate_content_request.model: model is not specified")
        GeminiRequest(self, seen, body).check()

    def error(self, status, message, code=None):
        name = STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "UNKNOWN")
        return Answer({"error": {"code": status, "message": message, "status": name}}, status)

    def ask_to_wait(self, answer, seconds):
        with_detail(answer, "RetryInfo", retryDelay=f"{seconds:g}s")

    def overflow(self, tokens, window):
        limit = f"exceeds the maximum number of tokens allowed ({window})."
        return self.error(400, f"The input token count ({tokens}) {limit}")

    def quota(self):
        answer = self.error(429, "You exceeded your current quota, please check your plan.")
        self.ask_to_wait(answer, 30)  # The service suggests a short wait even for a daily quota.
        daily = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}
        return with_detail(answer, "QuotaFailure", violations=[daily])

    def unknown_model(self, model):
        return self.error(404, f"models/{model} is not found, or is not supported.")

    def stream_error(self, seen, position):
        error = self.error(503, "The model is overloaded. Please try again later.")
        return json.dumps(error.body, indent=2).encode() + b"\n"  # Bare, and not an event.

    def stream(self, reply, seen):
        usage, head = seen.usage, {"modelVersion": seen.model, "responseId": new_id("")}
        parts = list(self._parts(reply, seen)) or [{"text": ""}]
        candidates = [{"content": {"role": "model", "parts": [p]}, "index": 0} for p in parts]
        broken = any(call.object is None for call in reply.calls)
        last = candidates[-1]
        last["finishReason"] = STOPS.get(
            reply.stop, "MALFORMED_FUNCTION_CALL" if broken else "STOP"
        )
        if reply.stop == "continue":
            last["continuationToken"] = continuation_token(self.signer, seen)
        if reply.search:
            last["groundingMetadata"] = self._grounding(reply)
        early = {"promptTokenCount": usage.input, "totalTokenCount": usage.input}
        chunks = [{"candidates": [c], "usageMetadata": early, **head} for c in candidates]
        counts = {
            "promptTokenCount": usage.input,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "cachedContentTokenCount": usage.cache_read,
            "totalTokenCount": usage.total,
        }
        chunks[-1]["usageMetadata"] = {name: count for name, count in counts.items() if count}
        return [frame(chunk) for chunk in chunks]

    def _parts(self, reply, seen):
        def signed(part):
            return part | {"thoughtSignature": sign_part(self.signer, seen.model, part)}

        thinking = seen.body.get("generationConfig", {}).get("thinkingConfig", {})
        if not seen.body or thinking.get("includeThoughts") or thinking.get("include_thoughts"):
            yield from ({"text": piece, "thought": True} for piece in pieces(reply.reasoning))
        if reply.search and seen.body.get("toolConfig", {}).get("includeServerSideToolInvocations"):
            tool = {"id": new_id("", 8), "toolType": "GOOGLE_SEARCH_WEB"}
            yield signed({"toolCall": tool | {"args": {"queries": [reply.search.query]}}})
            yield signed({"toolResponse": tool | {"response": {"search_suggestions": "<div/>"}}})
        yield from ({"text": piece} for piece in pieces(reply.text))
        # Calls arrive whole or not at all.
        calls = [c for c, _, whole in reply.streamed_calls() if whole and c.object is not None]
        for number, call in enumerate(calls):
            asked = {"id": call.id or new_id("", 8), "name": call.name, "args": call.object}
            yield {"functionCall": asked} if number else signed({"functionCall": asked})
        if not calls and (reply.thinks or reply.redacted):
            yield signed({"text": ""})

    def _grounding(self, reply):
        search, plain = reply.search, reply.text[: reply.cited_from]
        segment = {
            "startIndex": len(plain.encode()),
            "endIndex": len(reply.text.encode()),
            "text": reply.text[reply.cited_from :],
        }
        return {
            "webSearchQueries": [search.query],
            "groundingChunks": [{"web": {"uri": search.url, "title": search.title}}],
            "groundingSupports": [{"segment": segment, "groundingChunkIndices": [0]}],
        }

    def look_up(self, seen):
        if not (route := ROUTE.fullmatch(seen.path)):
            return None
        _, model, action = route.groups()
        if action == "countTokens":
            self.inspect(seen)
            return {"totalTokens": seen.prompt.tokens}
        entries = [self._describe(**entry) for entry in self.listed()]
        if model:
            return next((e for e in entries if e["name"] == f"models/{model}"), None)
        start, size = seen.query.get("pageToken") or 0, seen.query.get("pageSize", 50)
        models, following = self.page(entries, start, size)
        return {"models": models} | ({"nextPageToken": str(following)} if following else {})

    def _describe(self, id, **extra):
        return {
            "name": f"models/{id}",
            "displayName": id,
            "inputTokenLimit": self.window or 1_048_576,
            "outputTokenLimit": 65_536,
            "thinking": True,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        } | extra
