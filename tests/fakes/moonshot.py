"""What Moonshot's schema validator refuses in a tool's parameters, at its most lenient level."""

from jsonschema import Draft202012Validator

from tests.fakes.rules import need

FLAVOR = "tools.function.parameters is not a valid moonshot flavored json schema, details: "


def check_moonshot_schema(node):
    need(isinstance(node, dict), FLAVOR + "a schema must be an object")
    kind, named = node.get("type"), node.get("properties", {})
    need(not (kind and node.keys() & {"anyOf", "$ref"}), FLAVOR + "type is beside anyOf or $ref")
    ref = node.get("$ref", "#")
    need(ref == "#" or ref.startswith("#/$defs/"), FLAVOR + "references must start with #/$defs/")
    need(named.keys() >= set(node.get("required", ())), FLAVOR + "required property is not defined")
    if "enum" in node:
        need(kind, FLAVOR + "type is not defined")
        need(isinstance(kind, str) or len({*kind} - {"null"}) == 1, FLAVOR + "too many types")
        fits = Draft202012Validator({"type": kind}).is_valid
        need(node["enum"] and all(map(fits, node["enum"])), FLAVOR + "enum value does not match")
    inner = [*named.values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
    if isinstance(rest := node.get("additionalProperties"), dict):
        inner.append(rest)
    for child in [*inner, node["items"]] if "items" in node else inner:
        check_moonshot_schema(child)
