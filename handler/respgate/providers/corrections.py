"""Corrects a model's profile when a provider's error shows that it is wrong.

Without this, Codex would send the rejected parameter, tool or image again on every turn, and the
thread would end. A correction is kept only if the request then passes, and only for its thread.
"""

import hashlib
import re
from collections.abc import Callable
from typing import NamedTuple

from respgate.core.conversation import EFFORTS, Json, Request
from respgate.core.encoding import to_json
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.model import ModelProfile
from respgate.providers.advice import advise
from respgate.providers.errors import own_words
from respgate.providers.refused_images import ImageSearch
from respgate.transforms import schema
from respgate.transforms.history import images_sent
from respgate.transforms.prepare import nearest_effort

_DENIAL = (
    r"not support|n't support|unsupported|unrecognized|unknown|no endpoints|unavailable"
    r"|not (permitted|allowed|enabled|available)"
)
_SCHEMA_LIMIT = (
    r"invalid json schema|compiled grammar|schema is too complex|too many states|xgrammar"
    r"|object with no properties|ref loops are only supported"
)
_TOO_MANY_IMAGES = (
    r"too many images|number of images|image count|at most \d+ image|\d+ images, exceeding"
)
_SMALL_IMAGE = r"image.{0,100}(too small|below the minimum|must be (at least|larger than))"
_BAD_IMAGE = (
    r"(could not|unable to) process (input )?image|image dimensions exceed|failed to load image"
    r"|unsupported image(?!.(input|url))|invalid image"
    rf"|{_SMALL_IMAGE}"
    r"|image (does not match|was specified using|is not valid)|not represent a valid image"
)
_TOO_MANY_TOOLS = (
    r"\btools\W+(array too long|maximum number of items)|maximum tools limit|too many tools"
    r"|at most \d+ (tools|function declarations)"
)
_OUTPUT_LIMIT = (
    r"max_?(completion_|output_?)?tokens.{0,80}(maximum allowed|valid range|less than or equal"
    r"|supports at most)|maximum tokens you requested exceeds"
)
_NAMES_LIMIT = r"max_?(completion_|new_)?tokens|(in|for) the (completion|output)|\d output tokens"
_EFFORT = r"(reasoning.?)?efforts?|support thinking|thinking.?level"
_WRONG_VALUE = r"unexpected|invalid|must be|should be"
_UNUSABLE_GRAMMAR = r"(error parsing|failed to parse) grammar"
_GRAMMAR_KEYWORDS = ("pattern", "format", "maxLength", "minLength", "maxItems", "minItems")
_CLAUDE_LARGE_IMAGES = 20  # In one request, if any is over 2,000 pixels on a side.
_LEAST_LIMIT = 1_000  # A smaller number in an error is something else.
_LEAST_TOOLS = 8  # A smaller number is no limit on tools.
_REMEMBERED_THREADS = 1_024


def _whole(name: str) -> str:
    """A pattern for the name alone, and not as a part of one such as `get_temperature`."""
    return rf"(?<![\w-])({name})(?![\w-])"


def _denied(subject: str) -> str:
    return rf"(?s)^(?=.*({_DENIAL})).*({_whole(subject)})"


_BLIND = (
    _denied(r"image.inputs?\b|image (content|field)")
    + r"|support (images|vision|multimodal)|not a multimodal|variant .?image_url"
    + r"|image_url is only supported|required for image input"
    + r"|content.{0,12} must be a string(?!,? or (an? )?(non-empty )?(array|list))"
    + r"|content\.type .{0,40}\['text'\]"
)


class _Rule(NamedTuple):
    fact: str  # A rule is passed over for a wire format that lacks its fact.
    value: object
    pattern: str
    applies: Callable[[Request], object] = lambda request: True


_RULES = (
    _Rule("hour_cache", False, _whole("ttl"), lambda r: r.interactive),
    _Rule(
        "effort_updates",
        False,
        r"messages\.\d+\.output_config|configuration_update|mid-conversation-output-config"
        r"|per-(message|turn) effort",
    ),
    _Rule("cache_marks", False, _whole("cache_control")),
    _Rule("eager_calls", False, r"eager_input_streaming|invalid beta flag", lambda r: r.tools),
    _Rule("plain_keys", True, r"property keys should match"),
    _Rule("flat_schemas", True, r"moonshot flavored json schema|ref loops are only supported"),
    _Rule("summaries", False, r"reasoning\.summary|reasoning summaries", lambda r: r.summary),
    _Rule("verbosity", False, _denied(r"verbosity"), lambda r: r.verbosity),
    _Rule("phases", False, _denied(r"(?<=\.)phase")),
    _Rule("usage_option", False, _denied(r"stream_options")),
    _Rule("limit_field", "max_completion_tokens", r"use .max_completion_tokens. instead"),
    _Rule("replays_reasoning", False, _denied(r"reasoningcontent") + "|cannot contain reasoning"),
    _Rule(
        "needs_reasoning",
        True,
        r"reasoning_content.{0,80}(must be passed back|is (missing|required))"
        r"|missing .?reasoning_content",
    ),
    _Rule(
        "user_after_tool",
        False,
        r"role .?user.? after role .?tool|roles must alternate"
        r"|blocks and tool result blocks cannot",
    ),
    _Rule("text_with_calls", False, r"blocks and tool use blocks cannot"),
    _Rule(
        "system_role",
        False,
        r"system (role|messages?) (is |are )?not supported|not support system"
        r"|developer instruction is not enabled|only user and assistant roles",
        lambda r: r.system,
    ),
    _Rule(
        "null_content",
        False,
        r"\bcontent\b.{0,60}(\bnull\b|nonetype|is (required|missing)|be a (valid )?string)"
        r"|(jinja|template).{0,200}(nonetype|\bnull\b)",
        lambda r: any(message.role == "assistant" for message in r.messages),
    ),
    _Rule("call_ids", "nine", r"tool.?call.?ids?\b.{0,120}length (of )?9\b"),
    _Rule("efforts", (), r"encrypted content is not supported"),
    _Rule(
        "tool_choices",
        (),
        _denied(r"tool_?choices?"),
        lambda r: r.tool_choice.mode != "auto" or r.output,  # Output may go through a forced call.
    ),
    _Rule(
        "search",
        "none",
        _denied(
            r"web.search(_(options|preview|\d+))?|external_web_access|google_?search(_?retrieval)?"
        ),
        lambda r: r.search,
    ),
    _Rule(
        "own_tools",
        (),
        r"(invalid value:|tool( type)?:?) .(custom|namespace|tool_search)\b",
        lambda r: r.tools,
    ),
    _Rule(
        "sampling",
        False,
        _denied(r"temperature|top_p"),
        lambda r: (r.temperature, r.top_p) != (None, None),
    ),
    _Rule(
        "structured",
        "none",
        _denied(r"response_format|(response_)?json_schema|output_config\.format")
        + f"|{_SCHEMA_LIMIT}",
        lambda r: r.output,
    ),
    _Rule(
        "strict_tools",
        False,
        _denied("strict") + f"|{_SCHEMA_LIMIT}",
        lambda r: any(tool.strict for tool in r.tools),
    ),
)


class Corrections:
    """What one model's errors have shown so far, in one turn."""

    def __init__(self, learned: Json) -> None:
        self.overrides: Json = dict(learned)  # Facts to lay over the model's profile.
        self._search: ImageSearch | None = None
        self._last_words = ""  # Of the error that the latest correction was for.
        self._before_last: Json = {}  # The overrides without that correction.
        self._tried: list[Json] = []

    def correct(self, error: GatewayError, request: Request, profile: ModelProfile) -> bool:
        """Whether to send the request again, with `overrides` as they now stand.

        If not, the error's message gains the setting that would help, where there is one.
        """
        if self._learn(error, request, profile):
            return True
        advise(error)
        return False

    def _learn(self, error: GatewayError, request: Request, profile: ModelProfile) -> bool:
        if error.kind is ErrorKind.OVERFLOW:  # Our own limit may be what does not fit.
            words = own_words(error.message)
            return self._add(_on_default_limit(words, request, profile), words)
        # llama.cpp and Ollama reject an image with status 500.
        if error.kind not in (ErrorKind.REFUSED, ErrorKind.UNKNOWN_MODEL, ErrorKind.UPSTREAM):
            return False
        words = _without_names(own_words(error.message), request)
        found = _on_images(words, request, profile)
        if not found and re.search(_BAD_IMAGE, words):
            return self._on_bad_image(words, request, profile)
        if not found and error.kind is not ErrorKind.UPSTREAM:
            found = _on_parameters(words, request, profile)
        if not found and error.kind is ErrorKind.UNKNOWN_MODEL:
            found = _on_route(words, profile)
        return self._add(found, words)

    def _add(self, found: Json, words: str) -> bool:
        """If the same error came again, a new correction takes the place of the last one.

        Otherwise a wrong guess would cost the thread a feature, such as its images, for good.
        A correction that is called for a second time is added to the others.
        """
        if found.items() <= self.overrides.items():
            return False
        if words == self._last_words and found not in self._tried:
            self.overrides = self._before_last
        self._tried.append(found)
        self._last_words, self._before_last = words, self.overrides
        self.overrides = self.overrides | found
        return True

    def _on_bad_image(self, words: str, request: Request, profile: ModelProfile) -> bool:
        self._last_words = ""  # What this search finds is never taken back.
        if self._search is None:  # Providers also say this of a good image, so try again first.
            self._search = ImageSearch(request, profile)
            return True
        # Before the first reply an error costs nothing. After it, an error would end the thread,
        # because Codex keeps the rejected message and sends it again with the next.
        has_begun = any(message.role == "assistant" for message in request.messages)
        # An image that is too small shows the model next to nothing, so it can always go.
        may_go = has_begun or re.search(_SMALL_IMAGE, words)
        trial = self._search.next_trial(words, request, profile) if may_go else None
        if trial:
            self.overrides = self.overrides | {"refused_images": trial}
        return bool(trial)


class LearnedOverrides:
    """The overrides that recent threads needed.

    An error does not show whether the profile or the request was wrong. If threads shared their
    overrides, one odd schema would cost the others a feature, their cache and their reasoning.
    """

    def __init__(self) -> None:
        self._threads: dict[bytes, Json] = {}  # The longest unused first.

    def recall(self, caller: str, model: str, request: Request) -> Json:
        if not self._threads:
            return {}
        return dict(self._threads.get(_thread(caller, model, request), {}))

    def keep(self, caller: str, model: str, request: Request, overrides: Json) -> None:
        """Call it with all that a turn used, each time that one passes."""
        if not overrides:
            return
        thread = _thread(caller, model, request)
        self._threads.pop(thread, None)
        self._threads[thread] = overrides
        if len(self._threads) > _REMEMBERED_THREADS:
            del self._threads[next(iter(self._threads))]


def _thread(caller: str, model: str, request: Request) -> bytes:
    opening = (caller, model, request.cache_key, request.system, request.messages[:1])
    return hashlib.sha256(to_json(opening)).digest()


def _without_names(words: str, request: Request) -> str:
    """A tool, or a property in its schema, may be named like a parameter of the request."""
    tools = {tool.name.lower() for tool in request.tools}
    words = re.sub(r"""\bproperties(\.|['"], ?['"]|\[['"]?)[\w-]+""", "properties", words)
    return re.sub(
        r"""(['"`]|\b(?:tool|function):? )([\w-]+)""",
        lambda found: found[1] if found[2] in tools else found[0],
        words,
    )


def _on_parameters(text: str, request: Request, profile: ModelProfile) -> Json:
    if "invalid schema for" in text:  # OpenAI's words for a mistake that the client should hear of.
        return {}
    for fact, value, pattern, applies in _RULES:
        if getattr(profile, fact, value) != value and re.search(pattern, text) and applies(request):
            return {fact: value}
    return (
        _on_effort(text, request, profile)
        or _on_limit(text, profile)
        or _on_default_limit(text, request, profile)
        or _on_tools(text, request)
        or _on_keywords(text, request, profile)
    )


def _on_route(text: str, profile: ModelProfile) -> Json:
    names_model = re.search(r"model\b(?! or route).{0,100}not (found|exist)", text)
    return {"format": "chat"} if profile.chat_fallback and not names_model else {}


def _on_default_limit(text: str, request: Request, profile: ModelProfile) -> Json:
    was_sent = not request.max_output and getattr(profile, "default_limit", None)
    return {"default_limit": None} if was_sent and re.search(_NAMES_LIMIT, text) else {}


def _on_keywords(text: str, request: Request, profile: ModelProfile) -> Json:
    if re.search(_UNUSABLE_GRAMMAR, text):
        named = list(_GRAMMAR_KEYWORDS)
    elif re.search(r"schema|\bparameters\b|keyword", text):
        keywords = (*schema.OPTIONAL_KEYWORDS, "$ref", "$defs")
        named = [word for word in keywords if re.search(_whole(re.escape(word.lower())), text)]
    else:
        return {}
    used = set().union(*(schema.keywords_in(tool.parameters) for tool in request.tools))
    new = [word for word in named if word in used and word not in profile.refused_keywords]
    if "$ref" in new or "$defs" in new:
        return {"flat_schemas": True}
    return {"refused_keywords": (*profile.refused_keywords, *new)} if new else {}


def _on_images(text: str, request: Request, profile: ModelProfile) -> Json:
    # The words come first, since counting the images goes through the whole thread.
    if not any(re.search(words, text) for words in ("many-image", _TOO_MANY_IMAGES, _BLIND)):
        return {}
    if not (sent := len(images_sent(request, profile))):
        return {}
    if "many-image requests" in text and sent > _CLAUDE_LARGE_IMAGES:
        return {"max_images": _CLAUDE_LARGE_IMAGES}
    if re.search(_TOO_MANY_IMAGES, text):
        most = max((number for number in _numbers(text) if number < sent), default=0)
        return {"max_images": most} if most else {}
    is_blind = re.search(_BLIND, text) and not re.search(_BAD_IMAGE, text)
    return {"images": False} if is_blind else {}


def _on_effort(text: str, request: Request, profile: ModelProfile) -> Json:
    sent = nearest_effort(request.effort, profile.efforts)
    others = tuple(effort for effort in profile.efforts if effort != sent)
    if sent == "none" and re.search(r"reasoning is mandatory|cannot be disabled", text):
        return {"efforts": others}
    is_refused = re.search(_denied(_EFFORT), text) or (
        re.search(_whole(_EFFORT), text) and re.search(_WRONG_VALUE, text)
    )
    if sent and is_refused:
        # A server names the levels that it takes, or the one that it refuses, or else has none.
        named = [effort for effort in EFFORTS if re.search(_whole(effort), text)]
        taken = tuple(effort for effort in named if effort != sent)
        return {"efforts": taken or (others if named else ())}
    return {}


def _on_limit(text: str, profile: ModelProfile) -> Json:
    if not re.search(_OUTPUT_LIMIT, text):
        return {}
    limit = min((size for size in _numbers(text) if size >= _LEAST_LIMIT), default=None)
    return {"max_output": limit} if limit and limit != profile.max_output else {}


def _on_tools(text: str, request: Request) -> Json:
    if not re.search(_TOO_MANY_TOOLS, text):
        return {}
    fewer = (number for number in _numbers(text) if _LEAST_TOOLS <= number < len(request.tools))
    return {"max_tools": most} if (most := max(fewer, default=0)) else {}


def _numbers(text: str) -> list[int]:
    """The numbers that stand alone, and not in a model's name."""
    return [int(number) for number in re.findall(r"(?<![\w.-])\d{1,9}(?![\w-])", text)]
