"""Sound inputs that use every feature, for the targets to mutate."""

PNG = "data:image/png;base64,iVBORw0KGgo="
SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": ["string", "null"], "description": "Where.", "pattern": "^/"},
        "mode": {"anyOf": [{"enum": ["a", "b"]}, {"const": 1}], "default": "a"},
        "tree": {"$ref": "#/$defs/a"},
        "both": {"allOf": [{"type": "object"}, {"required": ["x"]}]},
    },
    "required": ["path"],
    "additionalProperties": False,
    "$defs": {"a": {"type": "array", "items": {"$ref": "#/$defs/a"}}},
}
READ = {"type": "function", "name": "read", "parameters": SCHEMA, "strict": True}
FILES = {"type": "namespace", "name": "files", "description": "Files.", "tools": [READ]}
MEDIA = [
    {"type": "input_text", "text": "Look."},
    {"type": "input_image", "image_url": PNG, "detail": "high"},
    {"type": "input_image", "image_url": "https://example.com/a.png"},
    {"type": "input_file", "filename": "a.pdf", "file_data": "JVBERi0xLjc="},
    {"type": "input_file", "filename": "a.txt", "file_data": "data:text/plain;base64,aGk="},
]
REQUEST = {
    "model": "m",
    "instructions": "Be brief.",
    "input": [
        {"role": "developer", "content": "Rules."},
        {"type": "message", "role": "user", "content": MEDIA},
        {
            "role": "assistant",
            "phase": "commentary",
            "content": [{"type": "refusal", "refusal": "No."}],
        },
        {
            "type": "function_call",
            "call_id": "a",
            "namespace": "files",
            "name": "read",
            "arguments": "{}",
        },
        {"type": "custom_tool_call", "call_id": "b", "name": "apply_patch", "input": "text"},
        {"type": "function_call_output", "call_id": "a", "output": MEDIA[:2]},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Done."},
        {"type": "tool_search_call", "call_id": "c", "arguments": {"query": "q"}},
        {
            "type": "tool_search_output",
            "call_id": "c",
            "tools": [{"type": "function", "name": "f"}],
        },
        {"type": "additional_tools", "tools": [{"type": "custom", "name": "g"}]},
        {"type": "agent_message", "author": "root", "content": "Report."},
    ],
    "tools": [
        FILES,
        {"type": "custom", "name": "apply_patch", "format": {"syntax": "lark", "definition": "a"}},
        {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
        {
            "type": "web_search",
            "filters": {"allowed_domains": ["example.com"]},
            "user_location": {"type": "approximate", "country": "NZ"},
        },
    ],
    "tool_choice": {
        "type": "allowed_tools",
        "mode": "auto",
        "tools": [
            {"type": "function", "namespace": "files", "name": "read"},
            {"type": "web_search"},
        ],
    },
    "text": {"verbosity": "low", "format": {"type": "json_schema", "name": "n", "schema": SCHEMA}},
    "reasoning": {"effort": "high", "summary": "auto"},
    "parallel_tool_calls": False,
    "max_output_tokens": 5000,
    "temperature": 0.5,
    "prompt_cache_key": "k",
}

_BODY = """\
*** Add File: new.txt
+one

+two
*** Update File: a.py
*** Move to: b.py
@@ def f(): @@
 kept
-old
+new
*** End of File
*** Delete File: gone.txt"""
_GIT = """\
diff --git a/a.py b/a.py
index 12ab..34cd 100644
--- a/a.py
+++ b/a.py
@@ -1,2 +1,2 @@ def f():
 kept
-old
+new
--- /dev/null
+++ b/new.txt
@@ -0,0 +1 @@
+one"""
PATCHES = [
    f"*** Begin Patch\n{_BODY}\n*** End Patch\n",
    f"```diff\n*** Begin Patch ***\n{_BODY}\n```",
    f"apply_patch <<'EOF'\n{_BODY}\n*** End Patch\nEOF",
    _GIT,
]
