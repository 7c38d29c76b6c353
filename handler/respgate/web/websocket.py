"""WebSocket mode: `response.create` messages on one connection, answered one at a time."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from starlette.routing import WebSocketRoute
from starlette.types import Receive, Scope, Send

from respgate.core import limits
from respgate.core.conversation import Json
from respgate.core.encoding import json_buffer
from respgate.core.errors import ErrorKind, GatewayError, invalid
from respgate.gateway.codex.spend import rate_limit_events
from respgate.gateway.context import RequestContext, now
from respgate.gateway.faults import as_gateway_error, drop_tracebacks
from respgate.gateway.held import HeldResponses
from respgate.gateway.plan.errors import PlanError
from respgate.gateway.service import Gateway
from respgate.gateway.turn import Turn
from respgate.gateway.warm_up import warm_up
from respgate.responses import errors, request
from respgate.web.auth import authenticate, context_of, new_request_id
from respgate.web.body import check_content

LIFETIME_SECONDS = 3_600  # As Open Responses prescribes. A running response still ends.
MOST_WAITING = 64  # Messages behind the running response.
_NORMAL, _POLICY_VIOLATION, _INTERNAL_ERROR, _RESTART = 1000, 1008, 1011, 1012  # Close codes.
_EXPIRED = {
    "type": "invalid_request_error",
    "code": "websocket_connection_limit_reached",
    "message": "This connection has been open for 60 minutes. Open a new one.",
    "param": None,
}


class _ClientEvent(Struct):
    """What the connection needs of a message. The turn parses the rest."""

    type: str
    stream_id: str | None = None
    generate: bool | None = None
    previous_response_id: str | None = None
    client_metadata: dict[str, Any] | None = None
    input: Raw = request.NULL


_EVENT = msgspec.json.Decoder(_ClientEvent)
_Waiting = tuple[_ClientEvent | GatewayError, bytes]


class Endpoint:
    def __init__(self, gateway: Gateway, stopping: asyncio.Event) -> None:
        self._gateway = gateway
        self._stopping = stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        context = context_of(scope)
        if context.sign_in:
            from respgate.gateway.plan.renewal import check_sign_in

            check_sign_in(context)
        await receive()  # websocket.connect
        headers = [
            (b"x-request-id", context.request_id.encode()),
            (b"x-reasoning-included", b"true"),  # As on an HTTP stream.
        ]
        await send({"type": "websocket.accept", "headers": headers})
        await _Connection(self._gateway, context, send, self._stopping).serve(receive)


class _Connection:
    """One task reads, so that a cancellation is seen at once. Another answers in order."""

    def __init__(
        self, gateway: Gateway, opening: RequestContext, send: Send, stopping: asyncio.Event
    ) -> None:
        self._gateway = gateway
        self._stopping = stopping
        self._opening = opening
        self._asgi_send = send
        self._held = HeldResponses()
        self._waiting: asyncio.Queue[_Waiting | None] = asyncio.Queue()
        self._waiting_bytes = 0
        self._unanswered = 0  # The waiting messages, and the one that is being answered.
        self._is_open = True
        # Of the message that is being answered:
        self._turn: Turn | None = None
        self._cancel_reason: str | None = None
        self._lane: Json = {}
        self._status: str | None = None  # That of the terminal event, once it is sent.

    async def serve(self, receive: Receive) -> None:
        answering = asyncio.create_task(self._answer_all())
        waking = asyncio.create_task(self._wake_at_stop())
        try:
            while (message := await receive())["type"] == "websocket.receive":
                # Popped, since a text with one emoji takes four bytes for every character.
                await self._take(message.pop("bytes", b"") or message.pop("text", "").encode())
        finally:
            self._is_open = False
            self._cancel("the client left")
            waking.cancel()
            self._waiting.put_nowait(None)
            await answering

    async def _wake_at_stop(self) -> None:
        await self._stopping.wait()
        self._waiting.put_nowait(None)

    async def _take(self, body: bytes) -> None:
        event: _ClientEvent | GatewayError
        try:
            await check_content(body)
            event = request.decode(_EVENT, body.removeprefix(request.BOM))
        except GatewayError as error:
            drop_tracebacks(error)
            event = error  # It waits its turn, or it would pass for the running response's.
        kind = event.type if isinstance(event, _ClientEvent) else None
        if kind == "response.cancel":
            self._cancel("the client sent response.cancel")
        elif isinstance(event, _ClientEvent) and kind == "response.steer":
            await self._send_or_drop(_steering_refusal(event))
        elif (
            self._waiting.qsize() >= MOST_WAITING
            or self._waiting_bytes + len(body) > limits.BODY_BYTES
        ):
            message = "Too many messages are waiting on this connection. This one was dropped."
            await self._send_error(GatewayError(ErrorKind.THROTTLED, message), _lane_of(event))
        else:
            self._waiting_bytes += len(body)
            self._unanswered += 1
            self._waiting.put_nowait((event, body))

    def _cancel(self, reason: str) -> None:
        if self._unanswered:
            self._cancel_reason = reason
        if self._turn:
            self._turn.cancel(reason)

    async def _answer_all(self) -> None:
        expiry = now() + LIFETIME_SECONDS
        while self._is_open:
            try:
                if now() >= expiry:
                    raise TimeoutError
                async with asyncio.timeout_at(expiry):
                    waiting = await self._waiting.get()
            except TimeoutError:
                await self._send_or_drop({"type": "error", "status": 400, "error": _EXPIRED})
                await self._close(_NORMAL)
                return
            if self._stopping.is_set():
                await self._close(_RESTART)
            if waiting and self._is_open:
                self._waiting_bytes -= len(waiting[1])
                await self._answer(*waiting)
            del waiting  # An idle connection keeps no request.

    async def _answer(self, event: _ClientEvent | GatewayError, body: bytes) -> None:
        request_id, self._lane = new_request_id(), _lane_of(event)
        self._status = None
        try:
            if isinstance(event, GatewayError):
                raise event
            await self._create(event, body, request_id)
            if self._status is None:  # A write was cut short, so no event may follow it.
                await self._close(_INTERNAL_ERROR)
        except Exception as cause:
            if not isinstance(cause, OSError):  # That is the client leaving.
                error = as_gateway_error(cause, request_id)
                await self._send_error(error, self._lane)
                if error.kind is ErrorKind.UNAUTHORIZED:
                    await self._close(_POLICY_VIOLATION)
            drop_tracebacks(cause)
        finally:
            self._turn = self._cancel_reason = None
            self._unanswered -= 1
        if self._status in (None, "failed") and isinstance(event, _ClientEvent):
            self._held.fail(event.previous_response_id)

    async def _create(self, event: _ClientEvent, body: bytes, request_id: str) -> None:
        if event.type != "response.create":
            raise invalid("`type` must be response.create or response.cancel.", "type")
        # The key, its limits and the settings may all have changed since the connection opened.
        headers = _with_metadata(self._opening.headers, event.client_metadata or {})
        context = replace(await authenticate(self._gateway, headers, request_id), held=self._held)
        if self._cancel_reason:
            raise GatewayError(ErrorKind.CANCELLED, f"Cancelled: {self._cancel_reason}.")
        if event.generate is False:
            await self._transport(await warm_up(context, body), True)
        else:
            self._turn = Turn(context)
            await self._turn.run(body, self._transport)

    async def _transport(self, events: list[Json], last: bool) -> None:
        if last and self._turn:  # By now the plan has stated its limits, however late it answered.
            events = [*rate_limit_events(self._turn.reply_headers()), *events]
        for event in events:
            await self._send(event | self._lane if self._lane else event)
        if last:
            response = events[-1]["response"]
            self._status = response["status"]
            if self._status != "failed":
                await self._held.finish(response)

    async def _send_error(self, error: GatewayError, lane: Json) -> None:
        if self._opening.codex and isinstance(error, PlanError) and (own := error.reply.as_event()):
            await self._send_or_drop(own | lane)
            return
        # On this one code Codex sends its whole thread again, so it must arrive unchanged.
        for_codex = bool(self._opening.codex) and error.kind is not ErrorKind.CHAIN_NOT_FOUND
        status, headers, body = errors.as_http(error, codex=for_codex)
        await self._send_or_drop(
            {"type": "error", "status": status, "headers": headers} | body | lane
        )

    async def _send(self, event: Json) -> None:
        if not self._is_open:
            raise ConnectionError
        await self._asgi_send({"type": "websocket.send", "text": json_buffer(event).decode()})

    async def _send_or_drop(self, event: Json) -> None:
        with contextlib.suppress(OSError):
            await self._send(event)

    async def _close(self, code: int) -> None:
        if self._is_open:
            self._is_open = False
            with contextlib.suppress(OSError):
                await self._asgi_send({"type": "websocket.close", "code": code})


def _lane_of(event: _ClientEvent | GatewayError) -> Json:
    lane = event.stream_id if isinstance(event, _ClientEvent) else None
    return {} if lane is None else {"stream_id": lane}


def _with_metadata(headers: Mapping[str, str], metadata: Json) -> dict[str, str]:
    """Codex puts in each message what it would put in that request's headers."""
    return dict(headers) | {
        name: value.encode().decode("latin-1")
        for name, value in metadata.items()
        if name.startswith(("x-codex-", "x-openai-")) and isinstance(value, str)
    }


def _steering_refusal(event: _ClientEvent) -> Json:
    message = "This gateway cannot steer a response. Send the input in the next `response.create`."
    return {
        "type": "response.steer.failed",
        "sequence_number": 0,
        "steer": {"previous_response_id": event.previous_response_id, "input": event.input},
        "error": {
            "type": "invalid_request_error",
            "code": "steering_not_supported",
            "message": message,
        },
    }


def route(gateway: Gateway, stopping: asyncio.Event) -> WebSocketRoute:
    return WebSocketRoute("/responses", Endpoint(gateway, stopping))
