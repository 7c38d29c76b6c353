"""The means of refusing a request, and checks that several services share."""

import base64
import hmac
import json
import re

NAME = r"[A-Za-z0-9_-]{1,64}"
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
UNIONS = ("oneOf", "anyOf", "allOf")


class Refusal(Exception):
    """A request broke a rule of the service."""

    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.message, self.status, self.code = message, status, code


def need(condition, message, status=400, code=None):
    if not condition:
        raise Refusal(message, status, code)


def only(value, fields, message, status=400):
    """Refuse keys outside the space-separated `fields`. `message` has {} for the key."""
    allowed = fields.split()
    for key, _ in value.items():
        need(key in allowed, message.replace("{}", key), status)


def matches(pattern, value):
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def is_base64(data):
    try:
        return bool(base64.b64decode(data, validate=True))
    except ValueError:
        return False


def is_image_url(url):
    if url.startswith(("http://", "https://")):
        return True
    head, _, data = url.partition(";base64,")
    return head.removeprefix("data:") in IMAGE_TYPES and is_base64(data)


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def subschemas(schema):
    """The schema and every schema inside it."""
    if not isinstance(schema, dict):
        return
    yield schema
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for key in ("properties", "$defs", "definitions"):
        inner.extend(schema.get(key, {}).values())
    for key in (*UNIONS, "prefixItems"):
        inner.extend(schema.get(key, ()))
    for child in inner:
        yield from subschemas(child)


def check_openai_schema(schema, name, strict):
    where = f"Invalid schema for '{name}':"
    need(
        schema.get("type") == "object" and not any(key in schema for key in UNIONS),
        f"{where} schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf' "
        "at the top level.",
    )
    for node in subschemas(schema) if strict else ():
        need("oneOf" not in node, f"{where} 'oneOf' is not permitted.")
        if node.get("type") == "object" or "properties" in node:
            need(
                node.get("additionalProperties") is False,
                f"{where} 'additionalProperties' is required to be supplied and to be false.",
            )
            need(
                set(node.get("required", ())) == set(node.get("properties", ())),
                f"{where} 'required' is required to include every key in properties.",
            )


class Signer:
    """Signs reasoning state. It keeps nothing, so a new fake accepts an older one's state."""

    def __init__(self, service):
        self.service = service
        self.account = 0

    def mac(self, *parts):
        key = f"{self.service}/{self.account}".encode()
        return hmac.digest(key, json.dumps(parts).encode(), "sha256")

    def sign(self, *parts):
        # The lead-in puts "+" and "/" in every signature, which catches re-encoding.
        return base64.b64encode(b"\x12\xff\xbe" + self.mac(*parts)).decode()
