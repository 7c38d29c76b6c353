"""Images, files, truncation, counting and compaction."""

import openai
import pytest

from respgate.responses.compaction import KEPT_CHARACTERS
from tests.api.samples import (
    BUSY,
    IN_OSLO,
    PNG,
    WEATHER,
    creator,
    file,
    image,
    refusals,
    results,
    said,
    user,
)
from tests.fakes import Overflow, Reply

PDF = file("a.pdf", "application/pdf", b"%PDF-1.4\n%%EOF\n")
COUNTS = ("messages", "gemini", "converse", "bedrock-claude", "responses")


def test_images_and_files_reach_the_model(each, serve):
    create, fake = creator(serve(each), tools=[WEATHER]), each.fake
    fake.script(Reply(calls=[IN_OSLO]))
    notes = file("notes.txt", "text/plain", "Blåbær".encode("utf-8-sig"))
    first = create(input=[user("See.", image(), notes)])
    assert fake.requests[-1].images == 1
    assert "Blåbær" in said(fake.requests[-1])
    create(input=results(first, [image()]), previous_response_id=first.id)
    assert fake.requests[-1].images == 2
    if each.name == "ollama":
        with pytest.raises(openai.BadRequestError, match="only text files"):
            create(input=[user("Read.", PDF)])
    else:
        create(input=[user("Read.", PDF)])
        assert fake.requests[-1].files == 1
    assert not fake.refusals


@pytest.mark.parametrize("label", ["image/jpg", "image/jpeg", "application/octet-stream"])
def test_an_image_goes_under_its_true_type(chat, gateway, label):
    creator(gateway)(input=[user("See.", image(PNG.replace("image/png", label)))])
    assert PNG.encode() in chat.fake.requests[-1].raw


def test_an_address_is_passed_on_or_refused(each, serve):
    create, url = creator(serve(each)), "https://example.com/a.png"
    if each.name in ("chat", "messages", "responses"):
        create(input=[user("See.", image(url))])
        assert url.encode() in each.fake.requests[-1].raw
    else:
        with pytest.raises(openai.BadRequestError, match="data URL"):
            create(input=[user("See.", image(url))])


def test_truncation_drops_the_oldest_messages_only_when_asked(each, serve):
    each.fake.window = 3_000
    create = creator(serve(each), instructions="Be brief.")
    thread = [
        {"role": ("user", "assistant")[number % 2], "content": f"Part {number}. " + "word " * 400}
        for number in range(11)
    ]
    thread.insert(1, {"role": "system", "content": "Never refund."})
    for request in ({"input": thread}, {"input": "word " * 9_000, "truncation": "auto"}):
        with pytest.raises(openai.BadRequestError) as raised:
            create(**request)
        assert raised.value.code == "context_length_exceeded"
    assert create(input=thread, truncation="auto").status == "completed"
    seen = each.fake.requests[-1]
    assert (seen.system, "Part 0." in said(seen), "Part 10." in said(seen)) == ("Be brief.", 0, 1)
    assert "Never refund." in said(seen)


def test_truncation_reaches_a_fit_however_many_developer_messages_stay(upstream, serve):
    chat = upstream("chat")
    chat.fake.respond = lambda seen: Overflow() if len(seen.raw) > 40_000 else "Fits."
    turn = {"developer": "It is noon.", "user": "ask " * 125, "assistant": "say " * 125}
    thread = [{"role": role, "content": text} for role, text in turn.items()] * 100

    assert serve(chat).post(thread[:-1], truncation="auto").status_code == 200
    assert len(chat.fake.requests) <= 5


def test_input_tokens_counts_the_chain_too(each, serve):
    gateway = serve(each)
    first = creator(gateway)(input="word " * 200)
    request = {"input": "More.", "previous_response_id": first.id, "tools": [WEATHER]}
    count = gateway.openai.responses.input_tokens.count(model=each.model, **request)
    assert len(each.fake.requests) == 1
    used = creator(gateway)(**request).usage.input_tokens
    assert count.exact == (each.name in COUNTS)
    assert count.input_tokens == (used if count.exact else pytest.approx(used, rel=0.25))


def test_a_compaction_is_read_by_another_provider(each, upstream, serve):
    other = upstream("mistral")
    gateway = serve(each, other)
    responses = gateway.openai.responses
    each.fake.script(BUSY, Reply("It is -3 in Oslo.", "Sum up."))
    opening = [{"role": "system", "content": "Use Celsius."}, user("Weather?")]
    first = creator(gateway)(input=opening, tools=[WEATHER])
    compacted = responses.compact(
        model=each.model, previous_response_id=first.id, input=results(first, "bulky", "bulky")
    )
    assert "bulky" in each.fake.requests[-1].raw.decode()
    assert [item.type for item in compacted.output] == ["compaction"]
    assert compacted.usage.total_tokens
    responses.create(model=other.model, input=[*compacted.output, user("Coat?")])
    seen = other.fake.requests[-1]
    assert (seen.system, seen.results) == ("Use Celsius.", [])
    assert all(text in said(seen) for text in ("Weather?", "It is -3 in Oslo.", "Coat?"))
    assert not refusals(each.fake)


def test_a_trigger_compacts_a_chain(each, upstream, serve):
    other = upstream("mistral")
    gateway = serve(each, other)
    create = creator(gateway, tools=[WEATHER])
    each.fake.script("A bulky reply.", "The note.")
    first = create(input="Weather?")
    trigger = [{"type": "compaction_trigger"}]
    *_, end = create(input=trigger, previous_response_id=first.id, stream=True)
    assert [item.type for item in end.response.output] == ["compaction"]
    last = create(model=other.model, input="Coat?", previous_response_id=end.response.id)
    text = said(other.fake.requests[-1])
    assert ("Weather?" in text, "The note." in text, "bulky" in text) == (True, True, False)
    listed = gateway.openai.responses.input_items.list(last.id, order="asc")
    assert [item.type for item in listed] == ["message", "message", "compaction", "message"]


def test_compacting_again_keeps_instructions_and_stays_small(chat, gateway):
    responses = gateway.openai.responses
    thread = [{"role": "developer", "content": "Use Celsius."}]
    for number in range(3):
        chat.fake.script(f"Note {number}.")
        thread.append(user(f"Part {number}. " + "x" * (KEPT_CHARACTERS // 3)))
        thread = responses.compact(model=chat.model, input=thread).output
    responses.create(model=chat.model, input=thread)
    seen = chat.fake.requests[-1]
    assert seen.system == "Use Celsius."
    assert [f"Part {number}." in said(seen) for number in range(3)] == [False, True, True]
    assert [f"Note {number}." in said(seen) for number in range(3)] == [False, False, True]


def test_a_service_tier_that_is_not_served_is_logged(serve, turn_logs):
    gateway = serve()
    for tier in ("auto", "flex"):
        assert gateway.post("x", service_tier=tier).json()["service_tier"] == "default"
    assert [log["notices"] for log in turn_logs()] == [[], ["service_tier was left out"]]
