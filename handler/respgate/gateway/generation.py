"""Gets a prepared turn its response: what comes just before the step loop, and just after."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING

from respgate.catalog.plan import is_plan
from respgate.core.conversation import Json
from respgate.core.errors import ErrorKind, GatewayError, filtered
from respgate.core.usage import Usage
from respgate.gateway.billing import Bill
from respgate.gateway.client_output import ClientOutput
from respgate.gateway.codex.headers import CodexHeaders
from respgate.gateway.codex.policy import CodexPolicy
from respgate.gateway.codex.spend import cap_warnings
from respgate.gateway.codex.supervisor import Supervisor, is_supervised
from respgate.gateway.codex.thread_cache import ThreadCache
from respgate.gateway.compaction import SummaryValidator
from respgate.gateway.context import RequestContext
from respgate.gateway.context_management import ContextManager
from respgate.gateway.prepare import PreparedTurn
from respgate.gateway.retry import RetryPolicy
from respgate.gateway.steps import Reply, StepLoop
from respgate.gateway.tools.turn_tools import TurnTools
from respgate.responses.carrier import Mark
from respgate.responses.request import Params

if TYPE_CHECKING:
    from respgate.gateway.plan.relay import Relay

_FORMER_MODEL = (
    "Codex asked the previous model for a summary, before it changes models. "
    "Run /compact to have the new one write it."
)


class Generation:
    def __init__(
        self,
        context: RequestContext,
        bill: Bill,
        cache: ThreadCache,
        output: ClientOutput,
        params: Params,
        deadline: float,
    ) -> None:
        self._context = context
        self._bill = bill
        self._cache = cache
        self._output = output
        self._params = params
        self._deadline = deadline
        self._relay: Relay | None = None
        self._codex: CodexPolicy | None = None

    async def run(self, turn: PreparedTurn, body: bytes) -> Json:
        """The final response, which is not sent yet."""
        context = self._context
        self._output.expect(turn)
        if not (context.sign_in and any(is_plan(target.provider) for target in turn.targets)):
            return await self._respond(turn, len(body))
        from respgate.gateway.plan import relay, renewal

        renewal.check_sign_in(context)
        self._relay = relay.relay_for(context, self._params, turn, body, self._bill.notices)
        with renewal.noting_refusal(context):
            return await self._respond(turn, len(body))

    def _respond(self, turn: PreparedTurn, size: int) -> Awaitable[Json]:
        codex = self._context.codex
        if turn.summarises:
            return self._ask_former_model(turn) if codex and codex.leaves_model else self._ask(turn)
        return self._for_codex(turn, size, codex) if codex else self._answer(turn)

    async def _ask_former_model(self, turn: PreparedTurn) -> Json:
        """The user may have left this model because it fails, and the request names no other."""
        try:
            return await self._ask(turn)
        except GatewayError as error:
            if error.kind in (ErrorKind.OVERFLOW, ErrorKind.UNAUTHORIZED):  # Codex mends these.
                raise
            message = f"{error.message.rstrip('.')}. {_FORMER_MODEL}"
            raise GatewayError(
                error.kind, message, retry_after=error.retry_after, cause=error.cause
            ) from None

    async def _for_codex(self, turn: PreparedTurn, size: int, headers: CodexHeaders) -> Json:
        runtime, notices = self._context.runtime, self._bill.notices
        notices.update(cap_warnings(self._bill.standing().caps))
        if self._context.caller.is_owner:
            notices.update(runtime.settings.reload_notices())
        asked = turn.translated.request
        codex = self._codex = CodexPolicy(asked, turn.history.items, headers.compactions)
        try:
            if mark := codex.before_asking(size, runtime.host.request_limit):
                notices.add("Codex was told to compact, and no model was asked")
                return self._output.settle(Usage(), mark)
            return codex.after_reply(await self._answer(turn))
        except GatewayError as error:
            mark = codex.after_error(error, self._output.steps)
            if mark is Mark.TOLD:
                notices.add("the thread overflowed, so Codex was told to compact")
                return self._output.settle(Usage(), mark)
            if mark:
                self._output.only_mark(mark)
            raise

    def _answer(self, turn: PreparedTurn) -> Awaitable[Json]:
        if not self._params.context_management:
            return self._ask(turn)
        manager = ContextManager(self._context, self._bill, self._params, self._deadline)
        return manager.run(turn, self._output, self._ask)

    async def _ask(self, turn: PreparedTurn) -> Json:
        output, is_codex = self._output, self._context.codex is not None
        supervised = is_supervised(self._context) and not turn.summarises
        supervisor = Supervisor(turn.history.items, self._bill.notices) if supervised else None
        if supervisor and self._stops_loops(turn) and (mark := supervisor.before_asking()):
            return output.settle(Usage(), mark)
        reply = await self._run_steps(turn)
        if is_codex and reply.finish.reason == "filter":
            # Codex would send the request five more times, and then blame the connection.
            raise filtered(reply.model.id, reply.finish.detail)
        if is_codex and not (reply.finish.ends_turn or turn.summarises):
            return output.settle(reply.usage) | {"end_turn": False}
        # Codex and the plan's models are made for each other, and need no reminders.
        if supervisor and not is_plan(reply.model.provider):
            asked = turn.translated.request
            is_cut_off = reply.finish.reason == "length" and not (asked.max_output or asked.output)
            if is_cut_off and reply.model.profile.nudge:
                mark = supervisor.after_output_limit(
                    reply.model.id, has_searched=reply.follows_tools
                )
                may_compact = bool(self._codex and self._codex.may_compact_after_reply())
                return output.settle(reply.usage, mark, may_compact=may_compact)
            mark = supervisor.review(
                reply.model.id,
                output.finish,
                is_empty=output.is_empty,
                has_searched=reply.follows_tools,
            )
            return output.settle(reply.usage, mark)
        return output.settle(reply.usage)

    def _stops_loops(self, turn: PreparedTurn) -> bool:
        """The first model's facts decide, unless only the plan can answer."""
        if all(is_plan(target.provider) for target in turn.targets):
            return False
        first = self._context.runtime.catalog.describe(turn.targets[0])
        return bool(first.model.profile.stop_loops)

    async def _run_steps(self, turn: PreparedTurn) -> Reply:
        context, bill, cache, output = self._context, self._bill, self._cache, self._output
        asked = cache.adapt(turn.translated)
        policy = RetryPolicy(
            context,
            turn.targets,
            asked,
            bill.notices,
            self._deadline,
            # Codex drops items itself if even a shortened request for a summary is too long.
            truncates=self._params.truncation == "auto" or (turn.summarises and not context.codex),
            summarises=turn.summarises,
            status=output.status,
            relay=self._relay,
        )
        if cache.had_other_tools:
            policy.drop_bound_state(cache.had_other_tools)
        summary = None
        if turn.summarises:
            is_codex, is_cached = context.codex is not None, cache.serves_summary
            summary = SummaryValidator(bill.notices, for_codex=is_codex, is_cached=is_cached)
        tools = TurnTools(context, turn, policy, bill, output, self._deadline)
        reply = await StepLoop(
            context, policy, bill, output, size=turn.history.size, summary=summary, tools=tools
        ).run()
        bill.cache_miss = await cache.note(asked, reply.model, reply.usage)
        return reply
