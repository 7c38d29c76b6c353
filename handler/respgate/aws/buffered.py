"""Serves an ASGI app through Mangum, which sends each response whole."""

import time

from mangum import Mangum
from starlette.types import ASGIApp, Receive, Scope, Send

from respgate.gateway.faults import log_bug


def create_handler(app: ASGIApp) -> Mangum:
    """Mangum runs every invocation on the thread's one event loop, as the gateway requires."""

    async def invoke(scope: Scope, receive: Receive, send: Send) -> None:
        context = scope["aws.context"]
        scope["respgate.deadline"] = time.time() + context.get_remaining_time_in_millis() / 1000
        scope["respgate.request_id"] = context.aws_request_id
        try:
            await app(scope, receive, send)
        except Exception as error:
            log_bug(error, context.aws_request_id)
            raise  # Mangum answers 500.

    return Mangum(invoke, lifespan="off")
