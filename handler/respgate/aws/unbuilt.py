"""What a package answers when it was deployed unbuilt or built for another architecture."""

import asyncio
import json
from importlib import import_module
from typing import Any, NoReturn

from respgate.aws.runtime_api import Invocation, RuntimeApi

ADVICE = (
    "respgate was deployed without its libraries, or with those of another architecture: "
    "run `sam build`, then `sam deploy`, with the same Architecture parameter."
)


def is_built() -> bool:
    try:
        import_module("msgspec")  # It is compiled, and Lambda's own Python does not bring it.
    except ImportError:
        return False
    return True


def handler(event: dict[str, Any], context: object = None) -> dict[str, Any]:
    print(ADVICE, flush=True)
    # Codex retries a 503 thirty times, but shows this code's message at once.
    codex = any(name.lower() == "originator" for name in event.get("headers") or ())
    status, code = (400, "invalid_prompt") if codex else (503, "not_built")
    error = {"message": ADVICE, "type": "server_error", "param": None, "code": code}
    return {
        "statusCode": status,
        "headers": {"content-type": "application/json"},
        "body": json.dumps({"error": error}),
    }


def serve(api: RuntimeApi) -> NoReturn:
    async def answer(invocation: Invocation) -> None:
        response = handler(json.loads(invocation.take_event()))
        reply = api.reply(invocation)
        await reply.start(response["statusCode"], response["headers"], [])
        await reply.write(response["body"].encode(), last=True)
        await reply.close()

    while True:
        asyncio.run(answer(api.next()))
