"""A thread as Codex keeps one, driven by the official SDK: it resends its whole history."""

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
        self.fields = {"model": gateway.model, "store": False, "tools": [TOOL]} | fields
        self.items = []
        self._client = gateway.openai

    def say(self, content="Go on.", **fields):
        self.items.append({"role": "user", "content": content})
        return self.send(**fields)

    def answer(self, output="a.txt", then=None, **fields):
        """Gives every open call its result."""
        for item in self.last.output:
            if item.type == "function_call":
                result = {"call_id": item.call_id, "output": output}
                self.items.append({"type": "function_call_output", **result})
        return self.say(then, **fields) if then else self.send(**fields)

    def send(self, **fields):
        self.last = self._client.responses.create(input=self.items, **self.fields | fields)
        self.items += [item.model_dump(exclude_none=True) for item in self.last.output]
        return self.last
