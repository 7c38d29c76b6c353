"""Ollama through the gateway, with the official client, against the strict fake."""

import openai
import pytest

from tests.fakes import Reply


@pytest.mark.parametrize(
    ("trained", "override", "window"),
    [(131_072, None, 32_768), (8192, None, 8192), (131_072, 65_536, 65_536)],
)
def test_the_advertised_window_is_the_one_in_force(upstream, serve, trained, override, window):
    ollama = upstream("ollama", window=trained)
    gateway = serve(ollama, toml=override and f'models."{ollama.model}".window = {override}')
    assert gateway.stream().status == "completed"
    assert ollama.fake.loaded == {ollama.fake.model: window}
    assert gateway.openai.models.retrieve(ollama.model).context_window == window


def test_an_oversized_prompt_is_an_error_and_never_cut(upstream, serve):
    ollama = upstream("ollama", window=1000)
    with pytest.raises(openai.BadRequestError) as raised:
        serve(ollama).openai.responses.create(model=ollama.model, input="x" * 8000)
    assert raised.value.code == "context_length_exceeded"
    assert len(ollama.fake.requests) == 1
    assert not ollama.fake.truncated


def test_a_model_is_asked_only_for_what_it_can_do(upstream, serve):
    models = [{"id": "plain:latest", "capabilities": ["completion"]}]
    ollama = upstream("ollama", model="plain", models=models)
    image = {"type": "input_image", "image_url": "data:image/png;base64,iVBORw0KGgo="}
    question = [{"role": "user", "content": [image]}]
    assert serve(ollama).stream(question, reasoning={"effort": "high"}).status == "completed"
    assert not ollama.fake.refusals


@pytest.mark.parametrize(("model", "think"), [("qwen3:8b", True), ("gpt-oss:20b", "low")])
def test_thinking_is_asked_for_shown_and_returned(upstream, serve, model, think):
    ollama = upstream("ollama", model=model, models=[model])
    ollama.fake.script(Reply("Yes.", "Hmm."))
    create = serve(ollama).openai.responses.create
    first = create(model=ollama.model, input="So?", reasoning={"effort": "low"})
    create(model=ollama.model, input="And?", previous_response_id=first.id)
    assert first.output[0].summary[0].text == "Hmm."
    assert ollama.fake.requests[0].body["think"] == think
    assert ollama.fake.requests[1].states == ["Hmm."]
