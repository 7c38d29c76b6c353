"""What is particular to Gemini's format, on hand-written streams."""

import json

import pytest

from respgate.core.conversation import (
    File,
    Image,
    Message,
    OutputFormat,
    Text,
    ToolCall,
    ToolChoice,
    ToolResult,
    UserNotice,
    WebSearch,
)
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.events import CallStart, Carry, Cited, Finish, Searched, TextDelta
from respgate.core.usage import Usage
from respgate.providers import errors
from respgate.providers.gemini.decode import MAX_REQUESTS
from respgate.providers.gemini.encode import UNSIGNED
from tests.fakes import GeminiFake, sdk_types
from tests.providers.offline import LS, PDF, PNG, QUESTION, Offline, only, sse

SEARCHING = {"tools": (LS,), "search": WebSearch(live=True)}
ASKED = {"toolCall": {"id": "s", "args": {"queries": ["q"]}}, "thoughtSignature": "QUFB"}
FOUND = {"toolResponse": {"id": "s", "response": {}}, "thoughtSignature": "QkJC"}


@pytest.fixture
def gemini():
    facts = {"result_images": True, "files": True, "search": "live", "efforts": ["low", "high"]}
    return Offline("gemini", "gemini-4-neon", **facts)


def chunk(*parts, usage=None, **candidate):
    return {"candidates": [{"content": {"parts": parts}, **candidate}], "usageMetadata": usage}


def stream(*parts, **last):
    return sse(*map(chunk, parts), chunk(**{"finishReason": "STOP"} | last))


def signed(text, signature, **more):
    return {"text": text, "thoughtSignature": signature, **more}


def call(name="ls", **more):
    return {"functionCall": {"id": name, "name": name, "args": {}}, **more}


def replayed(gemini, *parts, **fields):
    return gemini.send(*parts, **fields).body["contents"][1]["parts"]


@pytest.mark.parametrize(
    "parts",
    [
        [{"text": "Café "}, signed("☕ is", "QUFB"), {"text": " hot."}, signed("", "QkJC")],
        [signed("One.", "QUFB"), signed("Two.", "QkJC")],
        [signed("", "QUFB"), {"text": "Late."}],
        [signed("Hmm.", "QUFB", thought=True), {"text": "Yes."}],
        [signed("Look.", "QUFB"), call(thoughtSignature="QkJC"), call("cat")],
        [call(thoughtSignature="QUFB"), call("cat", thoughtSignature="QkJC"), signed("", "Q0ND")],
        [ASKED, FOUND, {"text": "Found."}, call(thoughtSignature="Q0ND")],
        [signed("Wait.", "Q0ND"), ASKED, FOUND, {"text": "Found."}],
    ],
)
def test_every_part_returns_as_it_came(gemini, parts):
    history = gemini.history(gemini.read(stream(*parts)))
    assert replayed(gemini, *history, **SEARCHING) == parts


def test_a_signature_in_mid_text_leaves_the_message_whole(gemini):
    found = gemini.read(stream({"text": "a"}, signed("b", "QUFB"), {"text": "c"}))
    assert [type(event) for event in found] == [TextDelta] * 3 + [Carry, Finish]


def test_a_text_signature_is_not_put_on_other_text(gemini):
    _, reply, _ = gemini.history(gemini.read(stream(signed("Yes.", "QUFB"))))
    edited = Message("assistant", (Text("No, never."), reply.parts[1]))
    assert replayed(gemini, QUESTION, edited) == [{"text": "No, never."}]


def test_a_signature_outlives_corrected_arguments_but_not_its_call(gemini):
    state = gemini.state({"call": ["ls", "QUFB"]})

    def signature(*after):
        parts = replayed(gemini, QUESTION, Message("assistant", (state, *after)), tools=(LS,))
        return [part.get("thoughtSignature") for part in parts]

    assert signature(ToolCall("a", "ls", '{"depth":2}')) == ["QUFB"]
    assert signature(ToolCall("a", "cat", "{}"), ToolCall("b", "ls", "{}")) == [UNSIGNED, None]
    assert signature(Text("Cut off.")) == [None]


@pytest.mark.parametrize(
    "data",
    [
        "text",
        {"call": ["ls", "not base64!"]},
        {"length": 3, "spans": [[2, 99, "QUFB"]]},
        {"parts": [{}]},
        {"parts": [{"text": ""}]},
        {"parts": [ASKED]},
    ],
)
def test_damaged_state_is_left_out(gemini, data):
    reply = Message("assistant", (Text("abc"), gemini.state(data), ToolCall("ls", "ls", "{}")))
    expected = [{"text": "abc"}, call(thoughtSignature=UNSIGNED)]
    assert replayed(gemini, QUESTION, reply, **SEARCHING) == expected


def test_search_parts_stay_out_of_a_request_with_no_search(gemini):
    history = gemini.history(gemini.read(stream(ASKED, FOUND, {"text": "Found."})))
    assert replayed(gemini, *history) == [{"text": "Found."}]


def test_a_call_with_no_id_or_arguments(gemini):
    found = gemini.read(stream({"functionCall": {"name": "ls"}}))
    assert only(CallStart, found) == [CallStart(0, None, "ls")]
    assert gemini.history(found)[1].parts[0].arguments == "{}"


@pytest.mark.parametrize(
    "segment",
    [{"startIndex": 7, "endIndex": 13}, {"endIndex": 6, "text": "日本"}],
    ids=["bytes", "within a later part"],
)
@pytest.mark.parametrize("late", [False, True], ids=["with the call", "after it"])
def test_citations_count_characters_and_come_before_a_call(gemini, segment, late):
    grounding = {
        "webSearchQueries": ["q"],
        "groundingChunks": [{"web": {"uri": "https://example.com", "title": "T"}}],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": [0, 7]}],
    }
    early, last = ([call()], []) if late else ([], [call()])
    end = chunk(*last, groundingMetadata=grounding, finishReason="STOP", usage={})
    found = gemini.read(sse(chunk({"text": "Café, 日本."}, *early), end), **SEARCHING)
    assert found[1:3] == [Cited("https://example.com", "T", 6, 8), CallStart(0, "ls", "ls")]
    assert [search.action["query"] for search in only(Searched, found)] == ["q"]
    assert found[-1].usage.searches == 1


def test_what_a_search_read_is_billed_but_does_not_fill_the_window(gemini):
    counts = {"promptTokenCount": 100, "toolUsePromptTokenCount": 900, "thoughtsTokenCount": 7}
    counts |= {"candidatesTokenCount": 3, "cachedContentTokenCount": 60}
    usage = gemini.read(stream(usage=counts))[-1].usage
    assert usage == Usage(input=1000, output=10, reasoning=7, cache_read=60, context=100)


@pytest.mark.parametrize(("token", "requests"), [("t{}", MAX_REQUESTS), ("same", 2), ("", 1)])
def test_continuation_is_bounded(gemini, token, requests):
    decoder, counts = gemini.decoder(), {"promptTokenCount": 10, "candidatesTokenCount": 5}
    for number in range(requests):
        last = {"finishReason": "CONTINUATION", "continuationToken": token.format(number)}
        found = [*decoder.feed(stream({"text": "a"}, usage=counts, **last)), *decoder.end()]
        assert bool(decoder.continuation()) == (number < requests - 1)
        assert (decoder.usage.input, decoder.usage.output) == (10, 5)
        decoder = decoder.resumed()
    assert found[-1].reason == "length"


def test_a_continuation_that_is_cut_off_does_not_finish(gemini):
    decoder = gemini.decoder()
    list(decoder.feed(stream(finishReason="CONTINUATION", continuationToken="t")))
    list(decoder.end())
    decoder = decoder.resumed()
    assert [*decoder.feed(sse(chunk({"text": "a"}))), *decoder.end()] == [TextDelta("a")]
    assert decoder.continuation() is None


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("MAX_TOKENS", "length"), ("RECITATION", "filter"), ("SOMETHING_NEW", "stop")],
)
def test_stop_reasons(gemini, reason, expected):
    assert gemini.read(stream(finishReason=reason))[-1].reason == expected


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (stream(finishReason="MALFORMED_FUNCTION_CALL"), ErrorKind.BAD_REPLY),
        (stream(finishReason="MISSING_THOUGHT_SIGNATURE"), ErrorKind.STALE_STATE),
        (sse({"promptFeedback": {"blockReason": "SAFETY"}}), ErrorKind.FILTERED),
        (sse(GeminiFake().quota().body), ErrorKind.QUOTA),
    ],
)
def test_failures_inside_a_200(gemini, data, kind):
    with pytest.raises(GatewayError) as raised:
        gemini.read(data)
    assert raised.value.kind == kind


def test_a_minute_quota_says_how_long_to_wait_and_a_daily_one_is_final(gemini):
    fake = GeminiFake()
    minute = fake.error(429, "You exceeded your current quota.")
    fake.ask_to_wait(minute, 7.5)
    found = [
        errors.from_response(429, {}, json.dumps(answer.body, indent=2).encode())
        for answer in (minute, fake.quota())
    ]
    assert [(e.kind, e.retry_after) for e in found] == [
        (ErrorKind.THROTTLED, 7.5),
        (ErrorKind.QUOTA, None),
    ]


@pytest.mark.parametrize(
    ("base", "api"), [("", "/v1beta"), ("/v1", "/v1"), ("/proxy", "/proxy/v1beta")]
)
def test_a_bare_base_url_gets_a_version_and_a_name_stays_in_its_place(base, api):
    url = Offline("gemini", "models/a/../b?c", f"http://v1{base}").send().url
    assert url == f"http://v1{api}/models/a%2F..%2Fb%3Fc:streamGenerateContent?alt=sse"


@pytest.mark.parametrize(
    "fields",
    [
        {"effort": "high", "max_output": 99, "temperature": 0.5, **SEARCHING},
        {"tools": (LS,), "tool_choice": ToolChoice("named", "ls"), "output": OutputFormat(None)},
        {"tools": (LS,), "tool_choice": ToolChoice("none")},
        {"output": OutputFormat({"type": "array", "items": {"type": "string"}})},
    ],
)
def test_requests_fit_the_sdk_and_the_service(gemini, fields):
    gif = Image("data:image/gif;base64,R0lGODlh")
    result = ToolResult("a", (Text('{"$ref": "x"}'), Image(PNG), gif))
    history = (
        Message("user", (Text("See."), Image(PNG), File(PDF, "a.pdf"))),
        Message("assistant", (ToolCall("a", "ls", "{}"),)),
        Message("user", (result, Text("And?"))),
    )
    body = gemini.send(*history, system="Be brief.", **fields).body
    sdk_types.validate("gemini", body)
    seen = GeminiFake().check(body)
    assert (seen.images, seen.files) == (2, 1)
    assert "GIF" in seen.results[0]
    assert [type(notice) for notice in gemini.notices if "GIF" in notice] == [UserNotice]
    assert "This model cannot view a GIF, and got a note. Send a PNG." in gemini.notices


def test_listing_follows_pages_and_puts_the_newest_first(gemini):
    def entry(name, method="generateContent", **more):
        return {"name": f"models/{name}", "supportedGenerationMethods": [method], **more}

    async def fetch(request):
        if request.url.endswith("pageToken=a%2Bb"):
            return {"models": [entry("gemini-4-neon", inputTokenLimit=9, outputTokenLimit=3)]}
        old = [entry("gemini-2.0-flash", thinking=False), entry("embedding-001", "embedContent")]
        return {"models": old, "nextPageToken": "a+b"}

    assert list(gemini.list_models(fetch).items()) == [
        ("gemini-4-neon", {"window": 9, "max_output": 3}),
        ("gemini-2.0-flash", {"efforts": []}),
    ]


@pytest.mark.parametrize("size", [1, 4096])
def test_a_failure_that_follows_the_events_as_bare_json_is_read(size):
    error = {"code": 429, "message": "Slow down.", "details": [{"retryDelay": "7s"}]}
    wire = sse({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]})
    wire += json.dumps({"error": error}, indent=2).encode()
    decoder = Offline("gemini").decoder()
    for start in range(0, len(wire), size):
        list(decoder.feed(wire[start : start + size]))

    with pytest.raises(GatewayError, match="Slow down") as raised:
        list(decoder.end())

    assert (raised.value.kind, raised.value.retry_after) == (ErrorKind.THROTTLED, 7)
