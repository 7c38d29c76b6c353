"""The errors and model listing that Chat Completions and Responses share."""

from tests.fakes.base import Fake, new_id
from tests.fakes.server import Answer

CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded", 503: "server_is_overloaded"}
OVERLOADED = "The server is overloaded. Please try again later."


class OpenAIStyleFake(Fake):
    url_suffix = "/v1"

    def error(self, status, message, code=None):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        error = {"message": message, "type": kind, "param": None, "code": code or CODES.get(status)}
        return Answer({"error": error}, status, {"x-request-id": new_id("req_")})

    def quota(self):
        message = "You exceeded your current quota, please check your plan and billing details."
        answer = self.error(429, message, "insufficient_quota")
        answer.body["error"]["type"] = "insufficient_quota"
        return answer

    def sent_key(self, seen):
        return seen.headers.get("authorization", "").removeprefix("Bearer ")

    def describe(self, model):
        return {"object": "model", "created": 1790000000, "owned_by": self.dialect}

    def look_up(self, seen):
        entries = [self.describe(entry["id"]) | entry for entry in self.listed()]
        if seen.path == "/v1/models":
            return {"object": "list", "data": entries}
        return next((e for e in entries if seen.path == f"/v1/models/{e['id']}"), None)
