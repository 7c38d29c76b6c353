"""What every adapter and dialect must do."""

import functools
from itertools import pairwise

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from respgate.core.events import Finish, TextDelta
from tests.fakes import Call, Reply, Search, sdk_types
from tests.harness.upstreams import DIALECTS, FORMATS
from tests.providers.offline import PNG
from tests.providers.pipeline import TOOLS, Pipeline

EVERY = (*FORMATS, *DIALECTS[1:])
QUESTION = {"role": "user", "content": "List the files."}
RICH = Reply(
    "Voilà → 日本語 🙂\r\n\r\ndata: no",
    "Hmm… déjà vu",
    [Call("ls", {"path": "naïve/🙂"}), Call("apply_patch", {"input": "a\nb"})],
    search=Search("q", "https://example.com/", "Example"),
    redacted=True,
)
pipeline = functools.cache(Pipeline)


@pytest.mark.parametrize("name", EVERY)
def test_a_decoder_gives_the_same_events_however_the_bytes_are_split(name):
    thread = pipeline(name)
    thread.encode([QUESTION], tools=[*TOOLS, {"type": "web_search"}])
    wire = thread.wire(RICH)

    whole = thread.decode([wire])

    assert "".join(e.text for e in whole if type(e) is TextDelta) == RICH.text
    assert type(whole[-1]) is Finish
    for size in (1, 2, 3, 7, 64, 301):
        assert thread.decode([wire[i : i + size] for i in range(0, len(wire), size)]) == whole


words = st.text("ab é\n🙂", min_size=1, max_size=8).filter(str.strip)
calls = st.sampled_from([Call("ls", {"path": "."}), Call("apply_patch", {"input": "x"})])
replies = st.builds(
    Reply, words, st.just("") | words, st.lists(calls, max_size=3), redacted=st.booleans()
)
picture = [{"type": "input_text", "text": "See."}, {"type": "input_image", "image_url": PNG}]
contents = words | st.just(picture)
follow_ups = st.lists(
    st.fixed_dictionaries({"role": st.just("user"), "content": contents})
    | st.fixed_dictionaries({"role": st.just("developer"), "content": words}),
    max_size=2,
)


def without_cache_marks(value):
    if isinstance(value, list):
        kept = (v for v in value if not (isinstance(v, dict) and "cachePoint" in v))
        return [without_cache_marks(v) for v in kept]
    if isinstance(value, dict):
        return [(k, without_cache_marks(v)) for k, v in value.items() if k != "cache_control"]
    return value


@pytest.mark.parametrize("name", EVERY)
@settings(max_examples=15, phases=[Phase.generate])
@given(st.lists(st.tuples(replies, contents, follow_ups), min_size=1, max_size=4))
def test_a_longer_history_only_appends(name, steps):
    thread, items = pipeline(name), [QUESTION]
    bodies = [thread.encode(items)]
    for reply, result, follow_up in steps:
        output = thread.output(reply)  # The fake refuses a changed prefix or missing state.
        results = [
            {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": result}
            for item in output
            if "call_id" in item
        ]
        items = [*items, *output, *(results or [QUESTION]), *follow_up]
        bodies.append(thread.encode(items))

    for shorter, longer in pairwise(dict(without_cache_marks(body)) for body in bodies):
        field = next(name for name in ("messages", "contents", "input") if name in shorter)
        before, after = shorter.pop(field), longer[field]
        assert len(after) > len(before)
        assert after[: len(before)] == before
        assert shorter == {key: value for key, value in longer.items() if key != field}


@pytest.mark.parametrize("name", ["messages", "gemini", "converse", "responses", "xai"])
def test_requests_fit_the_official_sdks_types(name):
    thread = pipeline(name)
    items = [{"role": "user", "content": picture}]
    thread.encode(items)
    output = thread.output(Reply("Looking.", calls=[Call("ls", {"path": "."})]))
    result = {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": picture}

    body = thread.encode([*items, *output, result], max_output_tokens=5000, temperature=0.5)

    sdk_types.validate(thread.model.format, body)
