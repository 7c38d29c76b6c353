"""Images that the gateway has described, for a model that cannot see."""

import pytest

from respgate.gateway.tools.vision import DESCRIPTION_CHARACTERS, MOST_IMAGES
from tests.api.samples import user
from tests.codex.kit import said
from tests.fakes import Call, Reply, Status
from tests.faults.parts import TOOLS, limits
from tests.harness.gateway import AS_CODEX
from tests.harness.upstreams import FORMATS
from tests.tools.kit import assert_append_only, bare, image, tools


@pytest.mark.parametrize("name", [n for n in (*FORMATS, "deepseek") if n != "gemini"])
def test_each_image_is_described_once_and_reads_the_same_anywhere(upstream, serve, name):
    provider, eyes = upstream(name), upstream("gemini")
    eyes.fake.script("A traceback.", "A chart.")
    model, asked = provider.fake, {"tools": TOOLS, "store": False, "reasoning": {"effort": "high"}}
    model.script(Reply("", "Look.", [Call("shell", {"cmd": "shoot"})]))
    toml = tools(vision=eyes.model) + bare(provider)

    thread = [user("A private question.", image(1), image(1))]
    stream = serve(provider, eyes, toml=toml).stream(thread, **asked)
    result = {"type": "function_call_output", "call_id": stream.calls[0]["call_id"]}
    thread += [*stream.items, result | {"output": [image(2), image(1)]}]
    thread += serve(provider, eyes, toml=toml).stream(thread, **asked).items
    serve(provider, toml=bare(provider)).stream([*thread, user("Again.", image(2))], **asked)

    assert [seen.images for seen in eyes.fake.requests] == [1, 1]
    assert b"private" not in eyes.fake.requests[0].raw
    last = model.requests[-1]
    assert (said(last).count("A traceback."), said(last).count("A chart.")) == (2, 1)
    assert last.results[0].index("A chart.") < last.results[0].index("A traceback.")
    assert b"iVBOR" not in last.raw
    assert not model.refusals
    assert_append_only(model.requests)


def test_a_stored_chain_holds_the_description(upstream, serve, tmp_path):
    deepseek, eyes = upstream("deepseek"), upstream("messages")
    eyes.fake.script("A traceback.")
    options = {"toml": tools(vision=eyes.model), "env": {"RESPGATE_STORE": f"sqlite:{tmp_path}/db"}}
    client = serve(deepseek, eyes, **options).openai
    first = client.responses.create(
        model=deepseek.model, input=[user(image() | {"detail": "auto"})]
    )

    serve(deepseek, eyes, **options).stream("And?", previous_response_id=first.id)

    assert len(eyes.fake.requests) == 1
    assert "A traceback." in said(deepseek.fake.requests[1])
    assert_append_only(deepseek.fake.requests)


def test_a_client_that_drops_the_record_pays_once_in_a_process(seeing):
    gateway, model, eyes = seeing()
    for _ in range(2):
        gateway.stream([user(image())])
    assert len(eyes.requests) == 1
    assert model.requests[0].raw == model.requests[1].raw


def test_a_model_that_sees_gets_the_image_itself(upstream, serve):
    deepseek, claude, eyes = map(upstream, ("deepseek", "messages", "gemini"))
    gateway = serve(deepseek, claude, eyes, toml=tools(vision=eyes.model))
    thread = [user(image(1))]
    thread += [*gateway.stream(thread).items, user(image(2))]

    gateway.stream(thread, model=claude.model)

    assert (claude.fake.requests[0].images, len(eyes.fake.requests)) == (2, 1)


def test_the_catalog_takes_images_only_with_vision(upstream, serve):
    deepseek, eyes = upstream("deepseek"), upstream("gemini")

    def modalities(toml):
        body = serve(deepseek, eyes, toml=toml).http.get(f"/models?model={deepseek.model}").json()
        return next(e["input_modalities"] for e in body["models"] if e["slug"] == deepseek.model)

    assert modalities("") == ["text"]
    assert modalities(tools(vision=eyes.model)) == ["text", "image"]


def test_a_failure_stays_in_place_and_a_new_copy_is_tried_again(seeing):
    gateway, model, eyes = seeing()
    eyes.script(Status(401))
    thread = [user(image())]

    first = gateway.stream(thread, headers=AS_CODEX)
    thread += [*first.items, user("Go on.")]
    thread += [*gateway.stream(thread, headers=AS_CODEX).items, user(image())]
    assert len(eyes.requests) == 1
    thread += [*gateway.stream(thread, headers=AS_CODEX).items, user("Thanks.")]
    gateway.stream(thread, headers=AS_CODEX)

    assert "[respgate] An image could not be described" in first.text
    assert "refused the gateway's key" in said(model.requests[0])
    assert "Description 2." in said(model.requests[-1])
    assert_append_only(model.requests)


def test_a_failure_that_no_model_has_read_is_tried_again(seeing):
    gateway, model, eyes = seeing(toml=limits(retries=0))
    eyes.script(Status(503))
    model.script(Status(503))
    failed = gateway.stream([user(image())])
    assert failed.status == "failed"

    thread = [user(image()), *failed.items]
    thread += [*gateway.stream(thread).items, user("Thanks.")]
    gateway.stream(thread)

    assert "Description 2." in said(model.requests[1])
    assert_append_only(model.requests[1:])


@pytest.mark.parametrize(
    ("url", "calls"),
    [("data:image/svg+xml;base64,PHN2Zy8+", 0), ("data:image/gif;base64,R0lGODlh", 1)],
)
def test_no_description_is_made_up_for_an_image_that_did_not_arrive(seeing, url, calls):
    gateway, model, eyes = seeing()
    eyes.script("NO IMAGE")
    gateway.stream([user({"type": "input_image", "image_url": url})])
    assert "cannot view it" in said(model.requests[0])
    assert len(eyes.requests) == calls


def test_descriptions_are_bounded_in_number_and_size(seeing):
    gateway, model, eyes = seeing()
    eyes.script("x" * 50_000)
    thread = [user(*(image(seed) for seed in range(MOST_IMAGES + 2)))]
    thread += [*gateway.stream(thread).items, user("Thanks.")]
    gateway.stream(thread)

    assert len(eyes.requests) == MOST_IMAGES
    text = said(model.requests[0])
    assert (text.count("too many"), text.index("too many") < text.index("[End")) == (2, True)
    assert "x" * DESCRIPTION_CHARACTERS + "\n[The description was cut" in text
    assert_append_only(model.requests)


def test_a_description_that_reached_the_output_limit_says_so(seeing):
    gateway, model, eyes = seeing()
    eyes.script(Reply("A long list: one, tw", stop="length"))
    gateway.stream([user(image())])
    assert "tw\n[The description was cut" in said(model.requests[0])


def test_a_summary_reads_descriptions_and_stays_the_only_item(seeing):
    gateway, model, _ = seeing()
    reply = gateway.post([user(image())], path="/responses/compact").json()
    assert [item["type"] for item in reply["output"]] == ["compaction"]
    assert "Description 1." in said(model.requests[0])


@pytest.mark.parametrize(
    "part", [image(), "image content omitted because you do not support image input"], ids=type
)
def test_an_image_that_is_left_out_is_said_once(upstream, serve, part):
    gateway = serve(upstream("deepseek"))
    first = gateway.stream([user(part)], headers=AS_CODEX)
    second = gateway.stream([user(part), *first.items, user(part)], headers=AS_CODEX)
    assert "set [tools] vision" in first.text
    assert "[respgate]" not in second.text


@pytest.mark.parametrize("name", ["messages", "converse"])
def test_an_image_that_is_too_large_for_the_model_is_said(upstream, serve, name):
    provider = upstream(name)
    gateway = serve(provider, toml=f'[models."{provider.model}"]\nmax_image_bytes = 4')
    assert "in place of an image" in gateway.stream([user(image())], headers=AS_CODEX).text
