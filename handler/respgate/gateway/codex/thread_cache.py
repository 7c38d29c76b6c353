"""Keeps a Codex thread in its provider's prompt cache, and says why when it was not.

Only a request for a summary waits for the store before its model is asked.
"""

import asyncio

import msgspec
from msgspec.structs import replace

from respgate.core.conversation import Request
from respgate.core.model import Model, ModelProfile
from respgate.core.usage import CacheMiss, MissCause, Usage
from respgate.gateway.codex.headers import CodexHeaders
from respgate.gateway.context import RequestContext
from respgate.providers import caching
from respgate.responses import ids
from respgate.responses.request import Params
from respgate.responses.translate import Translated
from respgate.state.threads import LastTurn, Threads, digest

_LEAST_MISS = 1_024  # Tokens. No provider caches less.
_CACHE_BLOCK = 4_096  # An automatic cache may leave this much of a prompt's end out.
_SUMMARY_ROOM = 16_000  # For the last tool results and the summary itself.


class ThreadCache:
    """For one turn. It does nothing for a client other than Codex."""

    def __init__(self, threads: Threads, context: RequestContext, response_id: str) -> None:
        # The model of the last turn, if its tools are known to differ before a model is asked.
        self.had_other_tools: str | None = None
        self._codex = context.codex or CodexHeaders()
        self._threads, self._owner = threads, context.caller.id
        self._response_id = response_id
        self._time = self._threads.clock()
        self._last: LastTurn | None = None
        self._loading: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None

    async def open(self, params: Params) -> Params:
        """Codex asks for a summary without its tools. They open the prompt, so they go back in."""
        if not self._codex.thread:
            return params
        last = self._threads.at_hand(self._owner, self._codex.thread)
        if last and last.response == _latest_response(params):
            self._last = last
        elif self._codex.is_compacting:
            await self._load()
        else:
            self._loading = asyncio.create_task(self._load())
        if self._codex.is_compacting and bytes(params.tools) in (b"[]", b"null"):
            params = await self._with_tools(params)
        self._declared = bytes(params.tools)
        return params

    def adapt(self, translated: Translated) -> Request:
        codex, request = self._codex, translated.request
        if not codex.thread:
            return request
        self._tools = translated.tools.digest
        last = None if self._loading or codex.is_compacting else self._last
        if last and last.tools != self._tools:
            self.had_other_tools = last.model
        key = request.cache_key
        if codex.forked_from and key == codex.thread:  # The key picks the server with the cache.
            key = codex.forked_from
        # A title and a verdict on an approval are one-off requests, and both have a schema.
        interactive = _has_person(codex) and request.output is None
        return replace(request, cache_key=key, interactive=interactive)

    def serves_summary(self, model: Model[ModelProfile]) -> bool:
        """Whether a summary is likely to read this model's cache, and has room beside the tools."""
        if not (last := self._last):
            return True
        window = model.profile.window
        if last.model != model.id or (window and window - last.prompt_tokens < _SUMMARY_ROOM):
            return False
        # An automatic cache often outlasts its stated life, and trying it costs no surcharge.
        return not (self._has_expired(last) and getattr(model.profile, "cache_marks", False))

    async def note(
        self, request: Request, model: Model[ModelProfile], usage: Usage
    ) -> CacheMiss | None:
        """Takes note of a whole reply. Call `saved` before the response ends."""
        if not self._codex.thread or model.format == "echo":  # `echo` has no cache to keep.
            return None
        if self._loading:
            await self._loading
        last, prompt = self._last, usage.context or usage.input
        uses_cache = bool(usage.cache_read or usage.cache_write or (last and last.uses_cache))
        turn = LastTurn(
            response=self._response_id,
            time=self._time,
            model=model.id,
            prompt_tokens=prompt,
            cache_seconds=caching.lifetime(request, model.profile),
            uses_cache=uses_cache,
            tools=self._tools,
            # A summary cannot follow the thread's output schema, which is part of the prefix.
            declared="" if request.output else digest(self._declared),
            parallel_calls=request.parallel_calls,
            summarised=self._codex.is_compacting,
        )
        tools = self._declared if turn.declared else b""
        self._saving = asyncio.create_task(
            self._threads.save(self._owner, self._codex.thread, turn, tools)
        )
        if not (last and uses_cache):
            return None
        tokens, cause = min(last.prompt_tokens, prompt) - usage.cache_read, self._cause(last, turn)
        least = max(_CACHE_BLOCK, prompt // 10) if cause == "unknown" else _LEAST_MISS
        return CacheMiss(cause, tokens) if tokens >= least else None

    async def saved(self) -> None:
        """Lambda freezes after the response, so the write that `note` began has to end first."""
        if self._saving:
            await asyncio.shield(self._saving)

    async def _with_tools(self, params: Params) -> Params:
        last = self._last
        tools = last and last.declared and await self._threads.tools(self._owner, last.declared)
        if not (last and tools):
            return params
        return replace(params, tools=msgspec.Raw(tools), parallel_tool_calls=last.parallel_calls)

    async def _load(self) -> None:
        self._last = await self._threads.load(self._owner, self._codex.thread)
        if self._last is None and self._codex.forked_from and not self._codex.subagent:
            self._last = await self._threads.load(self._owner, self._codex.forked_from)

    def _cause(self, last: LastTurn, turn: LastTurn) -> MissCause:
        """Of several causes, the first here would have been enough."""
        if last.summarised:
            return "compacted"
        if last.model != turn.model:
            return "model_changed"
        if self._has_expired(last):
            return "expired"
        if turn.summarised:
            return "compacted"
        return "tools_changed" if last.tools != turn.tools else "unknown"

    def _has_expired(self, last: LastTurn) -> bool:
        return self._time - last.time > last.cache_seconds


def _has_person(codex: CodexHeaders) -> bool:
    is_scripted = any(name in codex.originator.lower() for name in ("exec", "sdk"))
    return not (is_scripted or codex.subagent) and codex.thread_source in ("", "user")


def _latest_response(params: Params) -> str | None:
    items = params.input if isinstance(params.input, list) else ()
    responses = (ids.response_of(item.id) for item in reversed(items) if item.id)
    return next(filter(None, responses), params.previous_response_id)
