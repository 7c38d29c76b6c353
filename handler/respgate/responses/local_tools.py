"""OpenAI's built-in tools that the client runs, as plain functions for any model.

Their calls and results have item types of their own. This module converts both ways.
"""

from typing import Literal, TypeVar, get_args

import msgspec
from msgspec import Raw, Struct

from respgate.core.conversation import Json, Source, Tool
from respgate.core.encoding import to_json
from respgate.core.errors import BadReplyError
from respgate.responses import patch
from respgate.responses.request import Item, decode

T = TypeVar("T")
Kind = Literal["apply_patch", "shell", "local_shell"]
KINDS: tuple[Kind, ...] = get_args(Kind)
CALLS = {f"{kind}_call": kind for kind in KINDS}  # By item type.
RESULTS = frozenset(f"{kind}_call_output" for kind in KINDS)

_HEADERS = {"create_file": "*** Add File: ", "update_file": "*** Update File: "}
_PATCH_GUIDE = """\
Creates, changes or deletes one text file. `diff` has no line numbers and no file headers.

For create_file, every line of `diff` starts with `+`. For update_file:

@@ def total(items):
     prices = [item.price for item in items]
-    return max(prices)
+    return sum(prices)

Each line starts with a space (unchanged), `-` (removed) or `+` (added). Unchanged and removed \
lines must be whole, consecutive lines of the file as it is now: give about three unchanged lines \
around each change. Start each separate place with `@@`, in file order. Text after `@@` is \
optional, and is one whole line from above the change. For delete_file, leave `diff` out."""
_STRINGS = {"type": "array", "items": {"type": "string"}}
_TIMEOUT = {"type": "integer", "description": "The time limit, in milliseconds."}
# Each tool's description, its parameters, and those that are required.
_FUNCTIONS: dict[Kind, tuple[str, Json, list[str]]] = {
    "apply_patch": (
        _PATCH_GUIDE,
        {
            "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
            "path": {"type": "string", "description": "Relative to the working directory."},
            "diff": {"type": "string"},
        },
        ["type", "path"],
    ),
    "shell": (
        "Runs shell commands in order, and returns the output and exit code of each.",
        {
            "commands": _STRINGS | {"description": "Each is one whole command line."},
            "timeout_ms": _TIMEOUT,
            "max_output_length": {"type": "integer", "description": "In characters."},
        },
        ["commands"],
    ),
    "local_shell": (
        "Runs one program, and returns its output.",
        {
            "command": _STRINGS | {"description": 'For a pipeline, ["sh", "-c", "LINE"].'},
            "working_directory": {"type": "string"},
            "timeout_ms": _TIMEOUT,
        },
        ["command"],
    ),
}
# What a call's item holds until its arguments are whole. The SDKs' types require these fields.
UNFINISHED: dict[str, Json] = {
    "apply_patch": {"operation": {"type": "update_file", "path": "", "diff": ""}},
    "shell": {"action": {"commands": []}, "environment": {"type": "local"}},
    "local_shell": {"action": {"type": "exec", "command": [], "env": {}}},
}


class Skill(Struct):
    name: str = ""
    description: str = ""
    path: str = ""


class _Operation(Struct):
    type: Literal["create_file", "update_file", "delete_file"]
    path: str
    diff: str | None = None


class _Shell(Struct):
    commands: list[str] | str
    timeout_ms: int | None = None
    max_output_length: int | None = None


class _LocalShell(Struct):
    command: list[str] | str
    working_directory: str | None = None
    timeout_ms: int | None = None


class _Outcome(Struct):
    type: str = "exit"
    exit_code: int | None = None


class _CommandOutput(Struct):
    stdout: str | None = None
    stderr: str | None = None
    outcome: _Outcome | None = None


_OBJECT: "msgspec.json.Decoder[Json | None]" = msgspec.json.Decoder(Json | None)
_Output = str | list[_CommandOutput] | None
_OUTPUT: "msgspec.json.Decoder[_Output]" = msgspec.json.Decoder(_Output)


def function(kind: Kind, skills: list[Skill]) -> Tool:
    description, properties, required = _FUNCTIONS[kind]
    if skills:
        description += "\n\nThese skills are installed. To use one, read SKILL.md in its folder:"
        description += "".join(f"\n- {s.name} ({s.path}): {s.description}" for s in skills)
    parameters = {"type": "object", "properties": properties, "required": required}
    return Tool(kind, description, parameters, Source(kind, kind))


def call_fields(kind: str, arguments: str) -> Json:
    """What a call's item holds. A typed item cannot pass bad arguments on to the client."""
    if kind == "apply_patch":
        change = _read(arguments, _Operation, kind)
        operation = {"type": change.type, "path": change.path}
        if change.type in _HEADERS:
            if change.diff is None:
                raise _bad_call(kind)
            operation["diff"] = _repaired(change.diff, _HEADERS[change.type] + change.path)
        return {"operation": operation}
    if kind == "shell":
        run = _read(arguments, _Shell, kind)
        given = run.commands
        action = msgspec.structs.asdict(run)
        action["commands"] = [given] if isinstance(given, str) else given
    else:
        execution = _read(arguments, _LocalShell, kind)
        given = execution.command
        action = {"type": "exec", "env": {}, **msgspec.structs.asdict(execution)}
        action["command"] = ["sh", "-c", given] if isinstance(given, str) else given
    if not given:
        raise _bad_call(kind)
    return UNFINISHED[kind] | {"action": action}


def past_arguments(kind: Kind, item: Item, index: int) -> str:
    """A replayed call's arguments. Clients add nulls and reorder fields, which change nothing."""
    field = "operation" if kind == "apply_patch" else "action"
    sent: Raw = getattr(item, field)
    given = decode(_OBJECT, sent, f"input[{index}].{field}") or {}
    known = {name: given[name] for name in _FUNCTIONS[kind][1] if given.get(name) is not None}
    return to_json(known).decode()


def result_text(item: Item, index: int) -> str:
    output = decode(_OUTPUT, item.output, f"input[{index}].output")
    text = "\n\n".join(map(_command_text, output)) if isinstance(output, list) else output or ""
    if item.type != "apply_patch_call_output":
        return text
    return f"The patch failed. {text}".strip() if item.status == "failed" else text or "Done."


def _command_text(output: _CommandOutput) -> str:
    outcome = output.outcome or _Outcome()
    lines = [output.stdout, output.stderr and f"[stderr]\n{output.stderr}"]
    if outcome.type == "timeout":
        lines.append("[timed out]")
    elif outcome.exit_code is not None:
        lines.append(f"[exit code {outcome.exit_code}]")
    return "\n".join(filter(None, lines))


def _repaired(diff: str, header: str) -> str:
    """The diff after the repairs of a whole patch. Models often write a whole one here."""
    for text in (diff, f"{patch.BEGIN}\n{header}\n{diff.removesuffix(chr(10))}\n{patch.END}"):
        whole = patch.repair(text).strip()
        opening, closing = f"{patch.BEGIN}\n{header}\n", f"\n{patch.END}"
        if whole.startswith(opening) and whole.endswith(closing):
            body = whole[len(opening) : -len(closing)]
            if not any(f"\n*** {verb} File: " in body for verb in ("Add", "Update", "Delete")):
                return f"{body}\n" if body else ""
    return diff


def _read(arguments: str, shape: type[T], kind: str) -> T:
    try:
        return msgspec.json.decode(arguments, type=shape)
    except (msgspec.DecodeError, RecursionError):
        raise _bad_call(kind) from None


def _bad_call(kind: str) -> BadReplyError:
    return BadReplyError(f"The model called `{kind}` with arguments that do not fit it.")
