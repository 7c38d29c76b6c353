"""Each model family's markup for a call, parsed strictly: whatever is doubtful is refused."""
# ruff: noqa: RUF001

import ast
import json
import re
import warnings
from decimal import Decimal
from typing import Any, NamedTuple

from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.transforms.text_calls.markup import CHANNEL_WORD, WRAPPERS, any_of

Found = tuple[list[tuple[str, Any]], int]  # Each call's name and arguments, and where they end.

_NAME = r"(?P<name>[\w.:/-]+)"
_KEY = r'(?P<key>[^\s"<>]+)'
_DSML = r"(?:[｜|]{1,2}DSML[｜|]{1,2} ?)"
_MINIMAX = re.escape("]<]minimax[>[")
_CHANNEL = f"(?:{CHANNEL_WORD})*"
_ENDINGS = (
    *(f"</{tag[1:]}" for tag in WRAPPERS if re.fullmatch(r"<[\w:]+>", tag)),
    *("[END_TOOL_REQUEST]", "<|python_end|>", "<|END_ACTION|>", "<|tool_call_end|>"),
    *("<|tool_calls_section_end|>", "<tool_call|>", "<end_function_call>", "<｜tool▁call▁end｜>"),
    *("<｜tool▁calls▁end｜>", "<|plugin|>", "<|action_end|>", "<|call|>", "<|im_end|>"),
    *("<|eom_id|>", "<|eot_id|>", "<｜end▁of▁sentence｜>", "</s>", ";"),
)
# What may stand before, between and after calls.
_FILLER = re.compile(
    rf"\s+|{any_of(WRAPPERS + _ENDINGS)}|</?{_DSML}(?:tool_|function_)?calls>"
    r"|<\|(?:open|close)\|>(?:tools|message)<\|sep\|>"
)
_SPACE = re.compile(r"\s*")
_raw_decode = json.JSONDecoder(strict=False, parse_float=Decimal, parse_constant=int).raw_decode


class _Form(NamedTuple):
    """A call is its opening, then either JSON or one tag for each argument, then its closing."""

    opening: str
    closing: str = ""
    argument: str = ""  # It has the group `json` if the value is JSON, and not raw text.
    argument_end: str = ""  # `{key}` stands for the argument's name.
    padded: bool = False  # The template puts a line break on each side of a value.


_FORMS = (
    # Qwen3-Coder and later, Seed, Nemotron; with JSON inside, Llama 3.1.
    _Form(rf"<function={_NAME}>", "</function>", rf"<parameter={_KEY}>", "</parameter>", True),
    # DeepSeek V3.2 and later, MiniMax M2, Claude.
    _Form(
        rf'<{_DSML}?invoke name="{_NAME}">',
        rf"</{_DSML}?invoke>",
        rf'<{_DSML}?parameter name="{_KEY}"(?: string="(?:true|(?P<json>false))")?>',
        rf"</{_DSML}?parameter>",
    ),
    # MiniMax M3.
    _Form(
        rf'<invoke name="{_NAME}">',
        rf"{_MINIMAX}</invoke>",
        rf"{_MINIMAX}<(?P<key>[\w.-]+)>",
        rf"{_MINIMAX}</{{key}}>",
    ),
    # GLM, LongCat.
    _Form(
        rf"{_NAME}(?=\s*(?:<(?:longcat_)?arg_key>|</(?:longcat_)?tool_call>))",
        r"</(?:longcat_)?tool_call>",
        rf"<(?:longcat_)?arg_key>{_KEY}</(?:longcat_)?arg_key>\s*<(?:longcat_)?arg_value>",
        r"</(?:longcat_)?arg_value>",
    ),
    # Kimi K3.
    _Form(
        rf'<\|open\|>call tool="{_NAME}"(?: index="\d+")?<\|sep\|>',
        r"<\|close\|>call<\|sep\|>",
        rf'<\|open\|>argument key="{_KEY}" type="(?:string|(?P<json>\w+))"<\|sep\|>',
        r"<\|close\|>argument<\|sep\|>",
    ),
    # Kimi K2.
    _Form(rf"<\|tool_call_begin\|>\s*{_NAME}\s*<\|tool_call_argument_begin\|>"),
    # DeepSeek V3 and R1, then V3.1.
    _Form(rf"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{_NAME}\s*```(?:json)?", "```"),
    _Form(rf"<｜tool▁call▁begin｜>{_NAME}<｜tool▁sep｜>"),
    # gpt-oss.
    _Form(rf"{_CHANNEL}to={_NAME}{_CHANNEL}(?:<\|message\|>)?"),
    # Generic XML.
    _Form(
        rf"<(?:tool_)?name>{_NAME}</(?:tool_)?name>\s*<(?:arguments|parameters)>",
        "</(?:arguments|parameters)>",
    ),
    # Mistral, and a name with JSON in any wrapper.
    _Form(rf"{_NAME}(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?"),
)


def parse(markup: str) -> list[tuple[str, str]] | None:
    """Each call's name and JSON arguments. None unless `markup` is whole calls and nothing else."""
    calls: list[tuple[str, Any]] = []
    at = 0
    try:
        while at < len(markup):
            if filler := _FILLER.match(markup, at):
                at = filler.end()
            else:
                found, at = _next_calls(markup, at)
                calls += found
        return [(name, to_json(arguments).decode()) for name, arguments in calls] or None
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        return None


def _next_calls(text: str, at: int) -> Found:
    if gemma := _GEMMA_OPENING.match(text, at):
        arguments, end = _gemma_arguments(text, gemma.end())
        return [(gemma["name"], arguments)], end
    if re.compile(r"\[?[\w.]+\(").match(text, at):
        return _python_calls(text, at)
    if text[at] in "[{":
        value, end = _raw_decode(text, at)
        return _json_calls(value), end
    for form in _FORMS:
        if (opening := re.compile(form.opening).match(text, at)) and (
            body := _body(form, text, _skip_space(text, opening.end()))
        ):
            return [(opening["name"], body[0])], body[1]
    raise ValueError("not a call")


def _body(form: _Form, text: str, at: int) -> tuple[Json, int] | None:
    arguments: Json = {}
    if text.startswith("{", at):
        arguments, at = _raw_decode(text, at)
    elif not form.argument:
        return None
    else:
        opening = re.compile(form.argument)
        while argument := opening.match(text, at):
            # A value may hold its own closing tag. The true one has more structure after it.
            closing = form.argument_end.replace("{key}", re.escape(argument["key"]))
            following = rf"{closing}\s*(?={form.argument}|{form.closing})"
            end = re.compile(following).search(text, argument.end())
            if not end or argument["key"] in arguments:
                raise ValueError("an argument is not closed, or is given twice")
            if opening.search(text, argument.end(), end.start()):
                raise ValueError("an argument runs into another")
            value = text[argument.end() : end.start()]
            if form.padded:
                value = value.removeprefix("\n").removesuffix("\n")
            is_json = argument.groupdict().get("json")
            arguments[argument["key"]], at = _whole_json(value) if is_json else value, end.end()
    closed = re.compile(form.closing).match(text, _skip_space(text, at))
    return (arguments, closed.end()) if closed else None


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _whole_json(text: str) -> Any:
    value, end = _raw_decode(text := text.strip())
    if end < len(text):
        raise ValueError("more follows the value")
    return value


def _json_calls(value: Any) -> list[tuple[str, Any]]:
    """Hermes's and Llama's shapes, and OpenAI's own."""
    if isinstance(value, list):
        return [call for entry in value for call in _json_calls(entry)]
    if not isinstance(value, dict):
        raise ValueError("not a call")
    fields = {k: v for k, v in value.items() if k not in ("id", "type", "tool_call_id", "index")}
    if len(fields) == 1 and fields.keys() & {
        "function",
        "function_call",
        "tool_call",
        "tool_calls",
    }:
        return _json_calls(*fields.values())
    names = [fields.pop(key) for key in ("name", "tool", "tool_name", "function") if key in fields]
    given = [fields.pop(k) for k in ("arguments", "parameters", "args", "input") if k in fields]
    (name,), (arguments,) = names, given or [{}]
    if fields or not isinstance(name, str) or not isinstance(arguments, dict | str):
        raise ValueError("not a call")
    if isinstance(arguments, str) and arguments.startswith("{"):
        arguments = _whole_json(arguments)
    return [(name, arguments)]


_GEMMA_OPENING = re.compile(rf"call:{_NAME}(?=\{{)")
_GEMMA_TOKEN = re.compile(
    r'\s*(?:(<\|"\|>|<escape>)(?P<text>.*?)\1|(?P<key>[A-Za-z_$][\w$.-]*)(?=\s*:)'
    r'|(?P<json>"(?:[^"\\]|\\.)*"|[\w.+-]+|[\[\]{}:,]))',
    re.DOTALL,
)


def _gemma_arguments(text: str, at: int) -> tuple[Json, int]:
    """JSON but for its bare keys, and its strings, which stand unescaped between two tokens."""
    pieces, depth = [], 0
    while token := _GEMMA_TOKEN.match(text, at):
        pieces.append(token["json"] or json.dumps(token["key"] or token["text"]))
        depth += (token["json"] == "{") - (token["json"] == "}")
        at = token.end()
        if not depth:
            break
    return _whole_json(" ".join(pieces)), at


def _python_calls(text: str, at: int) -> Found:
    """Llama 4's and LFM's `[name(key="value")]`. Only literals are read, and nothing is run."""
    ending = re.compile(r"(?<=[)\]])\s*(?=<[|/])|\Z").search(text, at)
    assert ending
    try:
        with warnings.catch_warnings(action="error"):  # A warning would print the model's text.
            tree = ast.parse(text[at : ending.start()], mode="eval").body
    except (SyntaxError, MemoryError):
        raise ValueError("not Python") from None
    calls = []
    for call in tree.elts if isinstance(tree, ast.List) else [tree]:
        if not isinstance(call, ast.Call) or call.args or not all(k.arg for k in call.keywords):
            raise ValueError("not a call with named arguments")
        arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        calls.append((ast.unparse(call.func), _whole_json(json.dumps(arguments))))
    return calls, ending.end()
