"""Hypothesis strategies for badly broken Responses histories and awkward tools."""

import json

from hypothesis import strategies as st

from respgate.responses import carrier
from tests.providers.offline import PNG

SEARCH = {
    "type": "tool_search",
    "execution": "client",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
}


def function(name, parameters=None):
    return {"type": "function", "name": name, "parameters": parameters}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "tools": list(tools)}


def one_of(*values):
    return st.sampled_from(values)


def item(kind, **fields):
    return st.fixed_dictionaries({"type": st.just(kind), **fields})


def some(strategy, most=3, least=0):
    return st.lists(strategy, min_size=least, max_size=most)


def _objects(inner):
    keys = one_of("a", "type", "encrypted")
    return st.fixed_dictionaries(
        {"properties": st.dictionaries(keys, inner, max_size=2)},
        optional={
            "type": st.just("object"),
            "required": st.none() | some(keys),
            "additionalProperties": st.booleans(),
        },
    )


def _unions(inner):
    return st.dictionaries(
        one_of("anyOf", "oneOf", "allOf"), some(inner, 2, 1), min_size=1, max_size=1
    )


_leaves = one_of(
    {},
    {"type": "string", "encrypted": True, "format": "uri"},
    {"type": ["integer", "null", "null"], "minimum": 1},
    {"type": "array"},
    {"type": "array", "items": [{"type": "number", "minimum": 0, "exclusiveMinimum": True}]},
    {"type": "object"},
    {"enum": [1, "x", None]},
    {"const": 1, "description": None},
    {"$ref": "#/$defs/node"},
    {"$ref": "#/$defs/node", "description": "With a sibling."},
    {"$ref": "#/$defs/missing"},
)
_nodes = st.recursive(
    _leaves,
    lambda inner: _objects(inner) | _unions(inner) | item("array", items=inner),
    max_leaves=3,
)
_DEFINITIONS = {"node": {"type": "object", "properties": {"a": {"$ref": "#/$defs/node"}}}}
schemas = st.one_of(
    _objects(_nodes), _unions(_objects(_nodes)), one_of({}, {"$ref": "#/$defs/node"})
).map(lambda root: root | {"$defs": _DEFINITIONS})

_names = one_of("ls", "a__b", "b", "a.b", "9 lives", "_é", "x" * 90, "x" * 91, "local_tool_search")
_spaces = one_of("a", "a_", "functions", "mcp__my.server", "n" * 70)
_tools = st.one_of(
    item("function", name=_names, parameters=st.none() | schemas, description=one_of("", "Does.")),
    item("custom", name=_names | st.just("apply_patch")),
)
tool_lists = some(_tools | item("namespace", name=_spaces, tools=some(_tools, 2)) | st.just(SEARCH))

_ids = one_of("1", "1", "call_2", "", "functions.ls:0", "a b|é\n", "c" * 205, None)
_texts = one_of("Hello.", "Go on. ", "", " \n", "\x00é😀")
_arguments = one_of("{}", '{"a": 1}', "", '{"a": "cut', "[]", "null", "1", '{"a": NaN}', {"a": 1})
_images = one_of(
    PNG,
    "data:image/svg+xml;base64,PHN2Zy8+",
    "data:image/png;base64,",
    "data:application/octet-stream;base64,AAAA",
)
_parts = st.one_of(
    item("input_text", text=_texts),
    item("input_image", image_url=_images, detail=one_of(None, "high", "original", "auto")),
    one_of({"type": "input_audio"}, {"type": "refusal", "refusal": "No."}),
)
_content = _texts | some(_parts)
_called = {"call_id": _ids, "name": _names | st.just(""), "namespace": st.none() | _spaces}


def _reasoning(origin):
    """Another service's, another model's, damaged, or this model's with nonsense inside."""
    nonsense = one_of(None, 1, "x", [], {}, [1], {"block": {}})
    origins = one_of(origin, "other@00000000")
    packed = st.builds(carrier.Carried, origins, st.integers(0, 1), nonsense, st.booleans())
    content = packed.map(carrier.pack) | one_of(None, "gAAAA" + "x" * 60, "rg1.!", "rg9.e30=")
    return item("reasoning", summary=st.just([]), encrypted_content=content)


def histories(origin):
    """Input items in any order, for the model with this origin."""
    roles = one_of("user", "assistant", "developer", "system")
    summaries = one_of(carrier.pack(carrier.Summary("So far.")), "unreadable")
    calls = item("function_call", **_called, arguments=_arguments)
    results = item("function_call_output", call_id=_ids, output=_content)
    return some(
        st.one_of(
            item("message", role=roles, content=_content),
            item("message", role=st.just("assistant"), content=_texts, phase=one_of("commentary")),
            calls,
            results,
            _reasoning(origin),
            item("custom_tool_call", **_called, input=_texts),
            item("custom_tool_call_output", call_id=_ids, output=_content),
            st.one_of(
                item("tool_search_call", call_id=_ids, arguments=_arguments),
                item("tool_search_output", call_id=_ids, tools=tool_lists),
                item("additional_tools", tools=tool_lists),
                item(
                    "agent_message",
                    content=some(item("encrypted_content", encrypted_content=_texts)),
                ),
                item("compaction", encrypted_content=summaries),
                one_of({"type": "web_search_call"}, {"type": "from_the_future"}),
            ).map(lambda chosen: chosen),  # Keeps these rarer kinds to one share of the draws.
        ),
        most=14,
        least=1,
    )


def requests(origin):
    """Request bodies."""
    fields = {
        "input": histories(origin),
        "tools": tool_lists,
        "reasoning": st.fixed_dictionaries({"effort": one_of(None, "none", "high", "nonsense")}),
    }
    return st.fixed_dictionaries(fields).map(lambda body: json.dumps(body).encode())
