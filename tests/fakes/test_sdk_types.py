"""`validate` passes rich requests, and finds faults deep inside them."""

import json

import pytest

from tests.fakes.sdk_types import validate

URL = "data:image/png;base64,AAAA"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": [IMAGE]}
PICTURE = {"type": "image_url", "image_url": {"url": URL, "detail": "low"}}
SEEN = [{"type": "input_image", "image_url": URL, "detail": "low"}]
CALL = {"functionCall": {"name": "f"}, "thoughtSignature": "skip_thought_signature_validator"}
BODIES = {
    "chat": {"model": "m", "messages": [{"role": "user", "content": [PICTURE]}]},
    "messages": {
        "model": "m",
        "max_tokens": 9,
        "temperature": 1,
        "system": [{"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": [RESULT]}],
    },
    "responses": {
        "model": "m",
        "input": [
            {"type": "message", "role": "assistant", "content": "x", "phase": "commentary"},
            {"type": "message", "role": "user", "content": SEEN},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "x"}]},
        "contents": [{"role": "model", "parts": [CALL]}],
        "tools": [{"functionDeclarations": [{"name": "f", "parametersJsonSchema": {}}]}],
        "generationConfig": {"thinkingConfig": {"thinkingLevel": "HIGH"}},
        "continuationToken": "Ev++",
    },
    "converse": {
        "messages": [
            {"role": "user", "content": [{"image": {"format": "png", "source": {"bytes": "AAAA"}}}]}
        ]
    },
}


@pytest.mark.parametrize(
    ("format", "good", "bad"),
    [
        ("chat", "low", "tiny"),
        ("messages", "image/png", "image/bmp"),
        ("messages", "ephemeral", "forever"),
        ("responses", "input_image", "picture"),
        ("gemini", "HIGH", "HUGE"),
        ("gemini", "parametersJsonSchema", "jsonSchema"),
        ("gemini", "systemInstruction", "system"),
        ("converse", "bytes", "data"),
    ],
)
def test_validate(format, good, bad):
    validate(format, BODIES[format])
    with pytest.raises(ValueError, match=bad):
        validate(format, json.loads(json.dumps(BODIES[format]).replace(good, bad)))
