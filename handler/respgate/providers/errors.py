"""Reads any provider's error, and says what kind it is.

The error's codes decide first, then its status. Its message can only narrow that down, and only by
a phrase in the provider's own words, because a message may quote a tool's name or the prompt.
"""

import contextlib
import math
import re
import time
from codecs import BOM_UTF8
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from respgate.core.conversation import Json
from respgate.core.errors import ErrorKind, GatewayError

_SCANNED_CHARS = 2**16  # Of a message, for quotations.
_MATCHED_CHARS = 2_000  # Of what is left, for phrases.
_NO_REASON = "The provider gave no reason."
_TERSE_CHARS = 60  # A message this short may leave its cause to `param`.
_MESSAGE_FIELDS = ("error", "message", "Message", "detail", "msg", "base_resp", "status_msg")
_TEMPLATE_SAYS = "Jinja Exception:"  # llama.cpp quotes the template's source before these words.
_PARAM = re.compile(r"[\w.\[\]]{1,100}").fullmatch  # OpenAI names what it refuses only there.
_QUOTED_CALL = re.compile(r"(?s)^(error parsing tool call:) raw='.*',(?= err=)")  # By Ollama.
# A quotation or a path. `relayed` is not empty if a proxy quotes the error that it passes on.
_QUOTATION = r"""(?sx)
    (?P<relayed> ["'](?:message|msg|error|detail)["']:\ ? | \bb(?='\{) | (?<![\w\\]) )
    (?P<mark>["'`]) (?:\\.|.)*? (?:(?P=mark)(?!\w)|\Z)
    | /[\w./-]+"""
_RELAYED_CODE = r"""["'](?:code|type)["']: ?["'](\w+)["']"""

# One request alone is over a limit on tokens per minute, so no wait will let it pass.
OVER_MINUTE_LIMIT = r"request too large for .{0,200} per (min|day)"
# OpenRouter has the model, but no host of it that takes this request.
_NO_FIT_HOST = r"no endpoints found that (support|can handle)"

# Searched for in the error's codes, in order.
_CODES = {
    ErrorKind.BAD_REPLY: r"tool_use_failed",  # The model garbled a call, and another try may not.
    ErrorKind.QUOTA: r"insufficient_quota|credit_balance_exhausted|spend_limit_|billing_error"
    r"|usage_limit_reached|usage_not_included"
    r"|exceeded_current_quota_error|perday|^(1113|130[89]|131[013-9]|132[01])$",
    ErrorKind.THROTTLED: r"rate_limit|throttlingexception|slow_down|in_flight_budget",
    ErrorKind.OVERFLOW: r"context_(length|window)_exceeded|exceed_context_size_error"
    r"|request_too_large|too_many_prompt_tokens",
    ErrorKind.STALE_STATE: r"invalid_encrypted_content|thought_signature",
    ErrorKind.PROVIDER_AUTH: r"api_key_invalid|invalid_api_key|(authentication|permission)_error",
    ErrorKind.UNKNOWN_MODEL: r"model_not_found|^invalid_model$",
    ErrorKind.FILTERED: r"^content_filter$|policy_?violation|^(cyber|bio)_policy"
    r"|data_?inspection_?failed|^1301$",
    ErrorKind.OVERLOADED: r"overloaded|serviceunavailableexception|^unavailable$",
}
# Local servers report a bad request as a 500, and an error inside a stream may have no status.
_VAGUE = (ErrorKind.REFUSED, ErrorKind.UPSTREAM)
# Each entry: a kind, the kinds that it can be mistaken for, and the phrases that reveal it.
_PHRASES = (
    (ErrorKind.BAD_REPLY, _VAGUE, r"^error parsing tool call"),
    (
        ErrorKind.QUOTA,
        (*_VAGUE, ErrorKind.THROTTLED, ErrorKind.PROVIDER_AUTH),
        r"credit balance is too low|insufficient balance|reached your .{0,30}usage limit"
        r"|spend(ing)? (cap|limit)|too many tokens per day|credits are (depleted|exhausted)"
        r"|used all available credits|insufficient (credits|funds)",
    ),
    (ErrorKind.QUOTA, (ErrorKind.THROTTLED,), rf"usage limit|{OVER_MINUTE_LIMIT}"),
    (ErrorKind.FILTERED, (ErrorKind.PROVIDER_AUTH,), r"input was flagged"),
    (
        ErrorKind.OVERFLOW,  # Compacting also cures a thread with too many images or pages.
        (*_VAGUE, ErrorKind.OVERLOADED),
        r"context window exceed|litellm\.contextwindowexceeded|exceeds? the (available )?context"
        r"|maximum (context|prompt) length|(prompt|input) (is )?too long|exceed context limit"
        r"|exceeds the maximum number of tokens|input tokens exceeded|exceeded model token limit"
        r"|reduce the length of the messages|exceeded max context length"
        r"|prompt exceeds max length|greater than the context length"
        r"|longer than the maximum model length|context size has been exceeded"
        r"|request payload size exceeds|longer than the model.?s context|range of input length"
        r"|maximum allowed input length|prompt token count of \d+ exceeds"
        r"|loaded with context length of only|total message size \d+ exceeds"
        r"|too m(any|uch) (media|(images and )?documents|total text bytes)|of \d+ pdf pages",
    ),
    (
        ErrorKind.STALE_STATE,
        (*_VAGUE, ErrorKind.UNKNOWN_MODEL),
        r"bound to a different conversation|(invalid|corrupted) (.?|thinking |reasoning )signature"
        r"|thought signature|(missing a |\]\.)thought_signature|thinking.{0,60}cannot be modified"
        r"|provided without its required|item with id .{0,100} not found|could not decrypt"
        r"|\breasoning(_content|_details)?['`:] .{0,20}(is unsupported|not permitted)"
        r"|invalid .?data\b.? (in|for)|invalid .?encrypted_(content|index)"
        r"|assistant message cannot (be|contain) .?thinking"
        r"|\b(server_tool_use|web_search_tool_result)\b.{0,120}(corresponding|without)",
    ),
    (ErrorKind.PROVIDER_AUTH, _VAGUE, r"incorrect api key"),
    (
        ErrorKind.UNKNOWN_MODEL,
        _VAGUE,
        r"model identifier is invalid|not a valid model|^model not found|supported api model names",
    ),
    (
        ErrorKind.REFUSED,  # A chat template or a grammar refuses the same request every time.
        (ErrorKind.UPSTREAM,),
        r"jinja( exception|2)|chat.template|template.?error|roles must alternate|unexpected role"
        r"|system (role|message) (not supported|must be)|json schema conversion failed"
        r"|(error parsing|failed to parse) grammar|requires --"
        r"|(unexpected|unsupported|invalid) reasoning.effort|reasoning.effort.{0,40}not supported",
    ),
    (ErrorKind.THROTTLED, (ErrorKind.UPSTREAM,), r"\brate limit (exceeded|reached)"),
    (ErrorKind.OVERLOADED, (ErrorKind.UPSTREAM, ErrorKind.THROTTLED), r"\boverloaded\b"),
)
_STATUSES = {
    401: ErrorKind.PROVIDER_AUTH,
    402: ErrorKind.QUOTA,
    403: ErrorKind.PROVIDER_AUTH,
    404: ErrorKind.UNKNOWN_MODEL,
    408: ErrorKind.TIMEOUT,
    413: ErrorKind.OVERFLOW,  # Compacting is the cure for too many bytes as well.
    424: ErrorKind.UPSTREAM,
    429: ErrorKind.THROTTLED,
    503: ErrorKind.OVERLOADED,
    504: ErrorKind.TIMEOUT,
    529: ErrorKind.OVERLOADED,
}
_PERMANENT = r"invalid_request|validationexception|invalid.argument|invalid_prompt|invalid_image"


def from_response(status: int | None, headers: Mapping[str, str], body: bytes) -> GatewayError:
    """An HTTP error. Header names are in lower case."""
    try:
        payload = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        payload = body.decode(errors="replace").strip()
    code = headers.get("x-amzn-errortype", "").partition(":")[0]
    error = from_payload(payload or f"HTTP {status}", status, code)
    if error.retry_after is None:
        error.retry_after = _retry_after(headers)
    return error


def from_success(body: bytes) -> GatewayError | None:
    """The error that a body holds in place of a reply, although its status was 200."""
    text = body.removeprefix(BOM_UTF8).strip()
    if event := re.match(rb"(?:(?:event)?:[^\r\n]*+\s++)*+data:(.*)", text):
        text = event[1]
    try:
        payload = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
    message, codes, _ = _read(payload)
    return from_payload(payload) if message != _NO_REASON or "error" in codes else None


def from_payload(payload: Any, status: int | None = None, code: str = "") -> GatewayError:
    """An error object in any provider's shape. Without a status, it came inside a stream."""
    message, codes, details = _read(payload)
    if status is None:
        status = next((c for c in codes if isinstance(c, int) and 400 <= c < 600), None)
    words = own_words(message)
    codes += [code, *re.findall(_RELAYED_CODE, words), *_detail_codes(details)]
    if status is None and (label := re.match(r"\w+(?=:|$)", words)):
        codes.append(label[0])  # An error that is only a string may start with its code.
    kind = _kind(status, "\n".join(map(str, codes)).lower()[:_MATCHED_CHARS])
    if status == 413 and kind is ErrorKind.THROTTLED:
        kind = ErrorKind.QUOTA
    if "invalid_image" in codes and "invalid image" not in words:  # xAI says so only in the code.
        message = f"Invalid image: {message}"
    for better, mistaken_for, phrases in _PHRASES:
        if kind in mistaken_for and re.search(phrases, words):
            kind = better
            break
    # Google's daily quota comes with a short delay too, which is of no use.
    delay = None if kind is ErrorKind.QUOTA else _retry_delay(details)
    return GatewayError(kind, message, retry_after=delay)


def concerns_one_request(error: GatewayError) -> bool:
    """Whether the model still serves other requests, although the error's kind is an outage's."""
    return bool(re.search(f"{OVER_MINUTE_LIMIT}|{_NO_FIT_HOST}", own_words(error.message)))


def own_words(message: str) -> str:
    """The start of a message in lower case, without its paths and its quoted sentences.

    A single quoted word stays, since that is how providers name a parameter.
    """

    def keep(found: re.Match[str]) -> str:
        return found[0] if found["relayed"] or not re.search(r"[\s/]", found[0]) else "''"

    return re.sub(_QUOTATION, keep, message[:_SCANNED_CHARS])[:_MATCHED_CHARS].lower()


def _kind(status: int | None, codes: str) -> ErrorKind:
    for kind, pattern in _CODES.items():
        if re.search(pattern, codes, re.MULTILINE):
            return kind
    if status is None:
        return ErrorKind.REFUSED if re.search(_PERMANENT, codes) else ErrorKind.UPSTREAM
    return _STATUSES.get(status, ErrorKind.UPSTREAM if status >= 500 else ErrorKind.REFUSED)


def _read(payload: Any) -> tuple[str, list[str | int], list[Json]]:
    """The message, the codes and the details. Other fields may echo the prompt."""
    codes: list[str | int] = []
    details: list[Json] = []
    message = cause = ""
    for _ in range(6):
        if isinstance(payload, list) and payload:
            payload = payload[0]
        if not isinstance(payload, dict):
            break
        found = (payload.get(name) for name in ("code", "type", "status"))
        codes += [code for code in found if isinstance(code, str | int)]
        details += _objects(payload.get("details"))
        if isinstance(place := payload.get("loc"), list):
            message = ".".join(map(str, place)) + ": "
        elif isinstance(place := payload.get("param"), str) and _PARAM(place):
            message = "" if place in str(payload.get("message")) else f"{place}: "
        elif isinstance(place, str) and place and len(str(payload.get("message"))) < _TERSE_CHARS:
            cause = f" ({place[:500]})"
        metadata = payload.get("metadata")  # OpenRouter wraps the vendor's own error.
        details += _objects(metadata)
        if isinstance(metadata, dict) and isinstance(raw := metadata.get("raw"), str):
            payload = raw
            with contextlib.suppress(ValueError, RecursionError):
                payload = msgspec.json.decode(raw)
            continue
        inner = [payload[name] for name in _MESSAGE_FIELDS if payload.get(name)]
        payload = next((value for value in inner if not isinstance(value, str)), None) or max(
            inner, key=len, default=None
        )
    message += (payload if isinstance(payload, str) else _NO_REASON) + cause
    if _TEMPLATE_SAYS in message:
        message = message[message.rindex(_TEMPLATE_SAYS) :]
    return _QUOTED_CALL.sub(r"\1", message), codes, details


def _objects(value: Any) -> list[Json]:
    entries = value if isinstance(value, list) else [value]
    return [entry for entry in entries if isinstance(entry, dict)]


def _detail_codes(details: list[Json]) -> list[str]:
    """Only a violation's `quotaId` tells Google's daily quota from its limit per minute."""
    entries = details + [entry for d in details for entry in _objects(d.get("violations"))]
    names = ("reason", "error_code", "quotaId")
    return [str(entry[name]) for entry in entries for name in names if name in entry]


def _retry_delay(details: list[Json]) -> float | None:
    """Google states the wait in the details, and not in a header."""
    delays = (re.fullmatch(r"\d{1,9}(\.\d+)?s", str(d.get("retryDelay"))) for d in details)
    return next((float(delay[0][:-1]) for delay in delays if delay), None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    seconds = math.nan
    with contextlib.suppress(KeyError, ValueError):
        seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    for name, scale in (("retry-after", 1), ("retry-after-ms", 1000)):
        with contextlib.suppress(KeyError, ValueError):
            seconds = float(headers[name]) / scale
    return max(seconds, 0.0) if math.isfinite(seconds) else None
