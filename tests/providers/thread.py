"""A thread as Codex keeps one: it stores nothing on the gateway, and resends its history."""

from openai.types.responses import Response

TOOL = {
    "type": "function",
    "name": "ls",
    "description": "Lists a folder.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
    "strict": False,
}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,aW1n", "detail": "auto"}
PDF = {"type": "input_file", "filename": "é.pdf", "file_data": "data:application/pdf;base64,cGRm"}
TREE = {
    "type": "object",
    "properties": {"children": {"type": "array", "items": {"$ref": "#"}}},
    "required": ["children"],
    "additionalProperties": False,
}


def as_json(schema):
    return {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}}


class Thread:
    def __init__(self, gateway, **fields):
        self.gateway = gateway
        self.fields = {"store": False, "tools": [TOOL]} | fields
        self.items = []

    def say(self, content="Go on.", **fields):
        self.items.append({"role": "user", "content": content})
        return self.send(**fields)

    def answer(self, output="a.txt", then=None, **fields):
        """Gives every open call its result."""
        for call in self.stream.calls:
            result = {"call_id": call["call_id"], "output": output}
            self.items.append({"type": "function_call_output", **result})
        return self.say(then, **fields) if then else self.send(**fields)

    def step(self, upstream, *replies, **fields):
        """Goes on from wherever the thread stands, on this provider, which gives these replies."""
        upstream.fake.script(*replies)
        go_on = self.answer if self.items and self.stream.calls else self.say
        response = go_on(model=upstream.model, **fields)
        assert response.status == "completed"
        return response

    def send(self, **fields):
        """The response, in the official SDK's type. `stream` has its events."""
        self.stream = self.gateway.stream(self.items, **self.fields | fields)
        self.items += self.stream.items
        return Response.model_validate(self.stream.response)
