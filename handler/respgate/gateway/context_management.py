"""`context_management`: compacts a long thread, and then answers it in the same response."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from respgate.core.conversation import Json, Request
from respgate.core.errors import ErrorKind, GatewayError
from respgate.core.events import TextDelta
from respgate.gateway.billing import Bill
from respgate.gateway.client_output import ClientOutput
from respgate.gateway.compaction import SummaryValidator
from respgate.gateway.context import RequestContext
from respgate.gateway.offload import offload
from respgate.gateway.prepare import PreparedTurn
from respgate.gateway.retry import RetryPolicy
from respgate.gateway.steps import StepLoop, Transcript
from respgate.gateway.tools.turn_tools import TurnTools
from respgate.responses import carrier, compaction
from respgate.responses.carrier import Summary
from respgate.responses.request import Item, Params
from respgate.responses.translate import Translated, translate
from respgate.transforms import tokens

_WINDOW_SHARE = 0.75  # Leaves room for the summary, and for an estimate that is too low.
# Of the threshold. With less to gain, long instructions would cost a summary on every turn.
_LEAST_GAIN = 0.25

Generate = Callable[[PreparedTurn], Awaitable[Json]]


class ContextManager:
    def __init__(
        self, context: RequestContext, bill: Bill, params: Params, deadline: float
    ) -> None:
        self._context = context
        self._bill = bill
        self._params = params
        self._deadline = deadline

    async def run(self, turn: PreparedTurn, output: ClientOutput, generate: Generate) -> Json:
        """Compacts past the threshold, or else if the model refuses the thread as too long."""
        threshold, request, size = self._threshold(turn), turn.translated.request, turn.history.size

        def plan_if_long() -> Summary | None:
            if threshold and size > threshold and tokens.estimate(request) > threshold:
                return self._plan(turn, threshold)
            return None

        plan = await offload(size, plan_if_long)
        if not plan:
            try:
                return await generate(turn)
            except GatewayError as error:
                if error.kind is not ErrorKind.OVERFLOW or not output.can_restart():
                    raise
                plan = await offload(size, lambda: self._plan(turn, tokens.estimate(request)))
                if not plan:
                    raise
        summary = carrier.pack(replace(plan, text=await self._summarise(turn)))
        translated = await offload(size, lambda: self._translated(turn, summary))
        turn = replace(turn, translated=translated, summary=summary)
        self._bill.notices.add("the thread was compacted before the reply")
        output.expect(turn)
        return await generate(turn)

    def _threshold(self, turn: PreparedTurn) -> int | None:
        """A client that does not know the model may ask for more than its window holds."""
        window = self._context.runtime.catalog.describe(turn.targets[0]).model.profile.window
        asked = [entry.compact_threshold for entry in self._params.context_management or ()]
        return min(filter(None, [*asked, window and int(window * _WINDOW_SHARE)]), default=None)

    def _plan(self, turn: PreparedTurn, threshold: int) -> Summary | None:
        """The summary but for its text, or None if compacting would not help."""
        # At four characters a token, the user's kept messages take a quarter of the threshold.
        plan = compaction.standalone(turn.history.items, min(threshold, compaction.KEPT_CHARACTERS))
        if plan is None:
            self._bill.notices.add("compaction was put off, since the latest input is too large")
            return None
        after = self._translated(turn, carrier.pack(plan)).request
        gain = tokens.estimate(turn.translated.request) - tokens.estimate(after)
        return plan if gain >= threshold * _LEAST_GAIN else None

    def _translated(self, turn: PreparedTurn, summary: str) -> Translated:
        """The request just as the next turn's will begin, so that the prompt cache holds."""
        items = [*turn.history.items, Item(type="compaction", encrypted_content=summary)]
        return translate(self._params, items, self._bill.notices)

    async def _summarise(self, turn: PreparedTurn) -> str:
        context, notices, transcript = self._context, self._bill.notices, Transcript()
        asked: Request = replace(compaction.ask(turn.translated.request), max_output=None)
        policy = RetryPolicy(
            context, turn.targets, asked, notices, self._deadline, truncates=True, summarises=True
        )
        validator, size = SummaryValidator(notices, for_codex=False), turn.history.size
        # What the gateway's tools add to the prompt is part of its cached prefix.
        summarising = replace(turn, summarises=True)
        tools = TurnTools(context, summarising, policy, self._bill, transcript, self._deadline)
        await StepLoop(
            context, policy, self._bill, transcript, size=size, summary=validator, tools=tools
        ).run()
        return "".join(event.text for event in transcript.events if isinstance(event, TextDelta))
