"""The plan's routes other than `/responses`: its list of models, images and search."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

import msgspec

from respgate.catalog import metadata
from respgate.catalog.routing import Target
from respgate.core import limits
from respgate.core.conversation import Json
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.model import Provider
from respgate.gateway.billing import Bill
from respgate.gateway.context import RequestContext, now
from respgate.gateway.turn import CLOSING_SECONDS
from respgate.gateway.upstream import NO_SIGN_IN
from respgate.providers.adapter import HttpRequest
from respgate.responses.ids import new_response_id

log = logging.getLogger("respgate")


class _Listing(msgspec.Struct):
    models: list[Json]


async def run_tool(
    context: RequestContext,
    tool: str,
    path: str,
    body: Json,
    until_client_leaves: Callable[[], Awaitable[None]],
) -> bytes:
    """The plan's reply to a call of Codex's own tool, which is recorded as `chatgpt/TOOL`."""
    runtime, plan = context.runtime, _plan(context)
    if not runtime.allows_plan(context.caller):
        raise GatewayError(ErrorKind.FORBIDDEN, "This key's models leave out the ChatGPT plan.")
    seconds = runtime.limits.turn_seconds
    if context.deadline:
        seconds = min(seconds, context.deadline - now() - CLOSING_SECONDS)
    bill = Bill(context, new_response_id())
    bill.requested = f"{plan.name}/{tool}"
    bill.attempt(runtime.catalog.describe(Target(plan, tool, bill.requested)), failover=False)
    asking = asyncio.create_task(_ask(context, path, body, seconds))
    watcher = asyncio.ensure_future(until_client_leaves())
    watcher.add_done_callback(lambda _: asking.cancel())
    try:
        reply = await asking
    except asyncio.CancelledError:
        await bill.close("abandoned", None, context.deadline)
        if watcher.done():  # Otherwise the server is stopping.
            raise GatewayError(ErrorKind.CANCELLED, "Cancelled: the client left.") from None
        raise
    except GatewayError as error:
        await bill.close("failed", error.kind, context.deadline, error.cause)
        raise
    finally:
        watcher.cancel()
    await bill.close("completed", None, context.deadline)
    return reply


def _plan(context: RequestContext) -> Provider:
    plan = context.runtime.settings.routes.plan
    if not (plan and context.sign_in):
        raise GatewayError(ErrorKind.FORBIDDEN, NO_SIGN_IN)
    return plan


async def _ask(context: RequestContext, path: str, body: Json | None, seconds: float) -> bytes:
    """The plan's reply. Codex retries these requests itself."""
    plan = _plan(context)
    call = HttpRequest(plan.base_url + path, body)
    stream = context.runtime.upstream.stream(plan, plan.format, call, context.sign_in)
    try:
        async with asyncio.timeout(seconds), stream as opened:
            reply = await opened.read(limits.BODY_BYTES + 1)
            if len(reply) > limits.BODY_BYTES:
                raise GatewayError(ErrorKind.REFUSED, "Its reply is over the size limit.")
    except TimeoutError:
        raise GatewayError(ErrorKind.TIMEOUT, "The ChatGPT plan did not answer in time.") from None
    return reply


async def plan_entries(context: RequestContext, client_version: str | None) -> list[Json]:
    """The plan's entries for Codex's picker. Without them, the other models are still listed."""
    if not (context.sign_in and client_version):  # Only Codex states one, and the plan needs it.
        return []
    path = "/models?" + urlencode({"client_version": client_version})
    try:
        reply = await _ask(context, path, None, metadata.WAIT_SECONDS)
        entries = msgspec.json.decode(reply, type=_Listing).models
    except (GatewayError, ValueError, RecursionError) as error:
        cause = error.kind if isinstance(error, GatewayError) else type(error).__name__
        log.info("metadata unavailable", extra={"provider": "chatgpt", "cause": cause})
        return []
    return [e for e in entries if type(e.get("slug")) is str and type(e.get("priority")) is int]
