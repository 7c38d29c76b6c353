"""Check a request body against the official SDK's own request types."""

import functools
import json
from collections.abc import Iterator

from pydantic import ConfigDict, TypeAdapter

# The SDKs' types leave these out, and the services still take them.
RETIRED = {"messages": ("temperature", "top_p", "top_k")}


def validate(format, body):
    """Raise ValueError unless `body` fits: "chat", "responses", "messages", "gemini", "converse".

    Unknown fields fail too, so a Chat dialect's own fields must be taken out first.
    """
    if format == "gemini":
        _gemini(body)
    elif format == "converse":
        _converse(body)
    else:
        body = {key: value for key, value in body.items() if key not in RETIRED.get(format, ())}
        _typed(format, body)


def _typed(format, body):
    _consume(_adapter(format).validate_python({"stream": True} | body))


@functools.cache
def _adapter(format):
    if format == "chat":
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsStreaming as Params,
        )
    elif format == "responses":
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsStreaming as Params,
        )
    elif format == "messages":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    else:
        raise KeyError(format)
    # A TypedDict at the root takes no config, but one inside a union inherits it.
    return TypeAdapter(Params | None, config=ConfigDict(extra="forbid"))


def _consume(value):
    """Pydantic checks the members of an Iterable only as they are read."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | Iterator):
        for member in value:
            _consume(member)


def _gemini(body):
    import warnings

    from google.genai import types

    # The SDK holds in one config what the wire spreads over the top level.
    config = {k: v for k, v in body.items() if k not in ("contents", "generationConfig")}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # An unknown enum value only warns.
        try:
            types.GenerateContentConfig.model_validate_json(json.dumps(config))
            types.GenerationConfig.model_validate_json(json.dumps(body.get("generationConfig", {})))
            for content in body["contents"]:
                types.Content.model_validate_json(json.dumps(content))
        except UserWarning as warning:
            raise ValueError(warning) from None


@functools.cache
def _converse_shape():
    import botocore.session

    service = botocore.session.Session().get_service_model("bedrock-runtime")
    return service.operation_model("ConverseStream").input_shape


def _converse(body):
    from botocore.validate import ParamValidator

    report = ParamValidator().validate({"modelId": "model"} | body, _converse_shape())
    if report.has_errors():
        raise ValueError(report.generate_report())
