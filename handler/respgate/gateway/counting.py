"""`POST /responses/input_tokens`."""

import asyncio
import functools

from respgate.core import tokens
from respgate.core.conversation import Notices
from respgate.core.errors import GatewayError, Kind
from respgate.core.fit import fit
from respgate.gateway.runtime import Runtime
from respgate.gateway.stored import Responses
from respgate.providers import adapter_for
from respgate.responses import request
from respgate.responses.translate import translate
from respgate.state.keys import Caller

_SECONDS = 30


async def count_input(runtime: Runtime, caller: Caller, body: bytes) -> tuple[int, bool]:
    """The prompt's tokens, and whether that is the provider's own count."""
    params = request.parse(body)
    target = runtime.allowed(caller, params.model)[0]
    history = await Responses(runtime.chains, caller).history(params, body, keep=False)
    await runtime.catalog.metadata.ready([target.provider])
    model = runtime.catalog.describe(target).model
    notices: Notices = set()
    fitted = fit(translate(params, history.items, notices).request, model, notices)
    count = None
    if model.format != "echo":
        fetch = functools.partial(runtime.upstream.fetch, model.provider)
        try:
            async with asyncio.timeout(_SECONDS):
                count = await adapter_for(model.format).count_tokens(fitted, model, fetch)
        except TimeoutError:
            raise GatewayError(Kind.TIMEOUT, f"{model.id} did not count in time.") from None
    return (tokens.estimate(fitted), False) if count is None else (count, True)
