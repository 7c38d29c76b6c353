"""Checks a client's JSON Schema before any provider sees it."""

from typing import Any

from respgate.core import limits
from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.errors import invalid
from respgate.transforms import schema


def checked(raw: Json, owner: str, param: str) -> Json:
    """The schema, tidied. The error names its `owner` and the place."""
    import jsonschema_rs  # Slow to load, and a request without tools never needs it.

    if _is_deeper(raw, limits.SCHEMA_DEPTH):
        raise invalid(f"{owner} is nested over {limits.SCHEMA_DEPTH} levels deep.", param)
    tidied = schema.tidy(raw)
    try:
        jsonschema_rs.meta.validate(tidied)
    except jsonschema_rs.ValidationError as error:
        place = ".".join(map(str, error.instance_path))
        message = f"{owner} is not valid JSON Schema at `{place}`: {error.message[:200]}."
        raise invalid(message, f"{param}.{place}") from None
    kind = tidied.get("type", "object")
    if "object" not in ([kind] if isinstance(kind, str) else kind):
        raise invalid(f"{owner} must describe an object, not {kind}.", f"{param}.type")
    return tidied


def _is_deeper(value: Any, levels: int) -> bool:
    json = to_json(value)
    if json.count(b"{") + json.count(b"[") <= levels:  # As in most tools, which need no walk.
        return False
    layer = [value]
    for _ in range(levels):
        children = (c for v in layer for c in (v.values() if isinstance(v, dict) else v))
        layer = [child for child in children if isinstance(child, dict | list)]
        if not layer:
            return False
    return True
