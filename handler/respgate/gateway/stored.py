"""Stored responses: the history behind a request, and reading a turn back."""

import msgspec
from msgspec import Struct

from respgate.core.conversation import Json
from respgate.core.errors import GatewayError, Kind, invalid
from respgate.responses import ids, request, stored
from respgate.responses.request import Item, Params
from respgate.state.chains import Chain, Chains, Turn
from respgate.state.keys import Caller

_MOST_REFERENCED_TURNS = 2_000


class History(Struct):
    """A request's input after the stored chain, with references replaced by their items."""

    items: list[Item]
    size: int  # Bytes.
    chain: Chain | None
    new: list[Json]  # The request's own items, if they are to be stored.


class Responses:
    """One caller's view of the chains."""

    def __init__(self, chains: Chains, caller: Caller) -> None:
        self._chains = chains
        self._owner = caller.id

    async def history(self, params: Params, body: bytes, *, keep: bool) -> History:
        sent = params.input
        items = [Item(role="user", content=sent)] if isinstance(sent, str) else sent or []
        references = [i for i, item in enumerate(items) if item.is_reference]
        new = stored.raw_input(body) if keep or references else []
        size = len(body)
        if references:
            await self._resolve(new, references)
            encoded = msgspec.json.encode(new)
            items, size = request.decode(stored.ITEMS, encoded, "input"), size + len(encoded)
        if params.previous_response_id is None:
            return History(items, size, None, new)
        try:
            chain = await self._chains.load(params.previous_response_id, self._owner)
        except GatewayError as error:
            error.param = "previous_response_id"
            raise
        earlier = [item for turn in chain.items for item in stored.ITEMS.decode(turn)]
        return History(earlier + items, size + sum(map(len, chain.items)), chain, new)

    async def save(self, history: History, response: Json) -> None:
        items = stored.completed(history.new, response["id"]) + response["output"]
        encoded = msgspec.json.encode(items), msgspec.json.encode(response)
        turn = Turn(response["id"], response["previous_response_id"], self._owner, *encoded)
        await self._chains.save(turn, history.chain)

    async def retrieve(self, response_id: str) -> bytes:
        return (await self._chains.get(response_id, self._owner)).response

    async def delete(self, response_id: str) -> None:
        await self._chains.delete(response_id, self._owner)

    async def input_items(self, response_id: str) -> list[Json]:
        """All that the response was made from, the earlier turns of its chain included."""
        chain = await self._chains.load(response_id, self._owner)
        items = [item for turn in chain.items for item in msgspec.json.decode(turn)]
        return [item for item in items if not ids.is_output_of(item["id"], response_id)]

    async def _resolve(self, items: list[Json], places: list[int]) -> None:
        wanted = {place: str(items[place].get("id")) for place in places}
        turns = {ids.response_of(item_id) for item_id in wanted.values()} - {None}
        if len(turns) > _MOST_REFERENCED_TURNS:
            message = f"`input` refers to items of over {_MOST_REFERENCED_TURNS} responses."
            raise GatewayError(Kind.TOO_LARGE, message, param="input")
        found: dict[str, Json] = {}
        for response_id in filter(None, turns):
            try:
                turn = await self._chains.get(response_id, self._owner)
            except GatewayError as error:
                if error.kind is not Kind.CHAIN_NOT_FOUND:
                    raise
            else:
                found |= {item["id"]: item for item in msgspec.json.decode(turn.items)}
        if len(set(wanted.values())) < len(wanted):  # Repeats could multiply a request's size.
            raise invalid("`input` refers to one item twice.", "input")
        for place, item_id in wanted.items():
            if item_id not in found:
                message = f"There is no stored item with the id {item_id[:80]!r}."
                raise GatewayError(Kind.NOT_FOUND, message, param=f"input[{place}].id")
            items[place] = found[item_id]
