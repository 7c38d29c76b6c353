"""Amazon Bedrock: ConverseStream, Claude's two routes and the control plane's listings."""

import base64
import json
import re
from urllib.parse import unquote

from tests.fakes import claude
from tests.fakes.aws_wire import event_frame, signature_fault
from tests.fakes.base import Fake, dump, new_id
from tests.fakes.converse_rules import ConverseRequest, check_model_id
from tests.fakes.messages import MessagesFake
from tests.fakes.rules import need
from tests.fakes.script import pieces
from tests.fakes.server import Answer

ROUTE = re.compile(r"/model/([^/]+)/(converse-stream|converse|count-tokens)")
PROFILE = re.compile(r"^(global|us|eu|apac|jp|au|ca|in|us-gov)\.")
ERROR_NAMES = {
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}
INVOKE = re.compile(r"/model/([^/]+)/invoke-with-response-stream")
# Claude 4.6 and earlier, and profiles by their ARN.
LEGACY = re.compile(r"^arn:|claude-3|claude-[a-z]+-4(?!-[7-9]\b)")
STOPS = {"length": "max_tokens", "filter": "content_filtered"}


class BedrockMessages(MessagesFake):
    path = "/anthropic/v1/messages"
    on_bedrock = True

    def inspect(self, seen):
        check_model_id(model := seen.body["model"])
        need(not LEGACY.search(model), "The model doesn't support this API.", 404)
        super().inspect(seen)

    def look_up(self, seen):
        return self.error(403, "Authorization header is missing")  # It has no other route.


class BedrockInvoke(MessagesFake):
    """Leaves in `seen.body` and `seen.headers` the Messages request that this one stands for."""

    on_bedrock = True
    content_type = "application/vnd.amazon.eventstream"

    def __init__(self, host):
        super().__init__()
        self.signer, self.garbage = host.signer, host.garbage
        self.error, self.stream_error = host.error, host.stream_error

    def generates(self, seen):
        return True

    def inspect(self, seen):
        check_model_id(model := unquote(INVOKE.fullmatch(seen.path)[1]))
        self.read(seen, model, seen.body)

    def read(self, seen, model, body):
        version = body.pop("anthropic_version", None)
        need(version == "bedrock-2023-05-31", "anthropic_version: Field required")
        for name in ("model", "stream"):
            need(name not in body, f"{name}: Extra inputs are not permitted")
        betas = ",".join(body.pop("anthropic_beta", ()))
        seen.headers |= {"anthropic-version": "2023-06-01", "anthropic-beta": betas}
        seen.body = body | {"model": model, "stream": True}
        super().inspect(seen)

    def stream(self, reply, seen):
        encoded = (base64.b64encode(dump(event)).decode() for event in self.events(reply, seen))
        return [event_frame("chunk", {"bytes": event, "p": "abcd"}) for event in encoded]


class BedrockFake(Fake):
    model = "global.amazon.nova-2-lite-v1:0"
    claude_model = "global.anthropic.claude-sonnet-5-6"
    path = "/model/{model}/converse-stream"
    usual_headers = MessagesFake.usual_headers
    content_type = "application/vnd.amazon.eventstream"
    garbage = event_frame("contentBlockDelta", {"delta": {"text": "x"}})[:-4] + b"\0bad"
    min_cache = 1024
    access_key = "AKIDDUMMY"
    secret_key = "dummy-secret-key"
    session_token = None  # Demanded once set.
    region = "us-east-1"

    def __init__(self, models=None, **options):
        models = [self.model, self.claude_model] if models is None else models
        super().__init__("bedrock", models=models, **options)
        self._messages = BedrockMessages()
        self._messages.signer = self.signer
        self._invoke = BedrockInvoke(self)

    def wire(self, seen):
        self._messages.min_cache = self._invoke.min_cache = self.min_cache
        if INVOKE.fullmatch(seen.path):
            return self._invoke
        return self._messages if seen.path.startswith("/anthropic/") else self

    def generates(self, seen):
        return bool(ROUTE.fullmatch(seen.path)) and not seen.path.endswith("count-tokens")

    def streams(self, seen):
        return seen.path.endswith("-stream")

    def authenticate(self, seen):
        wire, sent = self.wire(seen), seen.headers.get("authorization", "")
        if wire is self._messages and "x-api-key" in seen.headers:
            sent = "Bearer " + seen.headers["x-api-key"]
        if sent == f"Bearer {self.key}":
            return None
        if sent.startswith("Bearer "):
            return wire.error(403, "Authentication failed: Please make sure your API Key is valid.")
        keys = self.access_key, self.secret_key, self.session_token
        fault = signature_fault(seen, *keys, self.region)
        return fault and wire.error(403, fault[1], fault[0])

    def inspect(self, seen):
        seen.model = unquote(ROUTE.fullmatch(seen.path)[1])
        check_model_id(seen.model)
        ConverseRequest(self, seen, seen.body).check()

    def use_cache(self, seen):
        return self.cache.at_marks(seen.model, seen.prompt, self.min_cache)

    def error(self, status, message, code=None):
        usual = "ValidationException" if status < 500 else "InternalServerException"
        name = code or ERROR_NAMES.get(status, usual)
        headers = {
            "x-amzn-errortype": f"{name}:http://internal.amazon.com/coral/com.amazon.bedrock/",
            "x-amzn-requestid": new_id(""),
        }
        return Answer({"message": message}, status, headers)

    def overflow(self, tokens, window):
        return self.error(400, "Input is too long for requested model.")

    def quota(self):
        return self.error(429, "Too many tokens per day, please wait before trying again.")

    def unknown_model(self, model):
        return self.error(400, "The provided model identifier is invalid.")

    def stream_error(self, seen, position):
        body = {"message": "Bedrock is unable to process your request."}
        return event_frame("serviceUnavailableException", body, "exception")

    def stream(self, reply, seen):
        events = [("messageStart", {"role": "assistant"})]
        for index, (start, deltas) in enumerate(self._blocks(reply, seen)):
            at = {"contentBlockIndex": index}
            if start:
                events.append(("contentBlockStart", at | {"start": start}))
            events += [("contentBlockDelta", at | {"delta": delta}) for delta in deltas]
            events.append(("contentBlockStop", at))
        usage = seen.usage
        counts = {
            "inputTokens": usage.uncached,
            "outputTokens": usage.output,
            "totalTokens": usage.total,
            "cacheReadInputTokens": usage.cache_read,
            "cacheWriteInputTokens": usage.cache_write,
        }
        stop = STOPS.get(reply.stop, "tool_use" if reply.calls else "end_turn")
        events.append(("messageStop", {"stopReason": stop}))
        events.append(("metadata", {"usage": counts, "metrics": {"latencyMs": 1}}))
        return [event_frame(name, payload | {"p": "abcdefgh"}) for name, payload in events]

    def _blocks(self, reply, seen):
        chain = claude.reply_chain(self.signer, seen)
        if reply.thinks:
            fields = seen.body and {"thinking": {}} | seen.body.get(
                "additionalModelRequestFields", {}
            )
            text = claude.shown_thinking(seen.model, fields, reply.reasoning)
            parts = [*({"text": piece} for piece in pieces(text)), {"signature": chain.sign(text)}]
            yield None, [{"reasoningContent": part} for part in parts]
        if reply.redacted:
            yield None, [{"reasoningContent": {"redactedContent": chain.sign(None)}}]
        if reply.text:
            yield None, [{"text": piece} for piece in pieces(reply.text)]
        for call, text, _ in reply.streamed_calls():
            start = {"toolUse": {"toolUseId": call.id or new_id("tooluse_"), "name": call.name}}
            yield start, [{"toolUse": {"input": piece}} for piece in pieces(text)]

    def look_up(self, seen):
        if route := ROUTE.fullmatch(seen.path):
            seen.model = unquote(route[1])
            need(
                not PROFILE.match(seen.model), "The provided model doesn't support counting tokens."
            )
            if invoked := seen.body["input"].get("invokeModel"):
                self._invoke.read(seen, seen.model, json.loads(base64.b64decode(invoked["body"])))
            else:
                ConverseRequest(self, seen, seen.body["input"]["converse"]).check()
            return {"inputTokens": seen.prompt.tokens}
        if seen.path == "/foundation-models":
            models = [self._foundation(**entry) for entry in self.listed()]
            return {"modelSummaries": list({m["modelId"]: m for m in models}.values())}
        if seen.path == "/inference-profiles":
            entries = [self._profile(e["id"]) for e in self.listed() if PROFILE.match(e["id"])]
            if seen.query.get("type") == "APPLICATION":
                entries = []
            start, size = seen.query.get("nextToken", 0), seen.query.get("maxResults", 100)
            profiles, following = self.page(entries, start, size)
            more = {"nextToken": str(following)} if following else {}
            return {"inferenceProfileSummaries": profiles} | more
        return None

    def _foundation(self, id, **extra):
        base = PROFILE.sub("", id)
        return {
            "modelId": base,
            "modelArn": f"arn:aws:bedrock:{self.region}::foundation-model/{base}",
            "modelName": base,
            "providerName": base.partition(".")[0].title(),
            "inputModalities": ["TEXT", "IMAGE"],
            "outputModalities": ["TEXT"],
            "responseStreamingSupported": True,
            "inferenceTypesSupported": ["ON_DEMAND" if base == id else "INFERENCE_PROFILE"],
            "modelLifecycle": {"status": "ACTIVE"},
        } | extra

    def _profile(self, model):
        arn = f"arn:aws:bedrock:{self.region}:123456789012:inference-profile/{model}"
        return {
            "inferenceProfileId": model,
            "inferenceProfileName": model,
            "inferenceProfileArn": arn,
            "models": [{"modelArn": self._foundation(model)["modelArn"]}],
            "status": "ACTIVE",
            "type": "SYSTEM_DEFINED",
        }
