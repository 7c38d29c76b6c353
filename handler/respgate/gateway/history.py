"""Stored responses: the history behind a request, and reading a turn back."""

import asyncio
from itertools import islice

import msgspec
from msgspec import Raw, Struct

from respgate.core import limits
from respgate.core.conversation import Json
from respgate.core.encoding import to_json
from respgate.core.errors import ErrorKind, GatewayError, invalid
from respgate.gateway.offload import offload
from respgate.responses import ids, stored
from respgate.responses.request import Item, references_in
from respgate.state.chains import Chain, Chains, StoredTurn
from respgate.state.conversations import Conversation
from respgate.state.keys import Caller

MOST_READS = 2_000  # Responses that one request's references may have us read.
_READS_AT_ONCE = 16


class History(Struct):
    """A request's input after what it continues, with references replaced by their items."""

    items: list[Item]
    size: int  # Bytes.
    new: list[Json]  # The request's own items, if they are to be kept.
    chain: Chain | None = None
    earlier: list[bytes] = []  # The turns that it continues, each a JSON list of items.
    stores: bool = False  # The response is to be stored.
    conversation: tuple[Conversation, int] | None = None  # The one to add to, and its log's length.
    may_lose_reasoning: bool = False  # The client may replay the reply's calls alone.

    @property
    def is_saved(self) -> bool:
        return self.stores or self.conversation is not None

    def put(self, place: int, item: Raw) -> None:
        """Replaces one of the request's own items, before earlier ones are added."""
        self.items[place] = stored.ITEM.decode(item)
        self.size += len(item)
        if self.new:
            self.new[place] = msgspec.json.decode(item)


class StoredResponses:
    """One caller's view of the chains."""

    def __init__(self, chains: Chains, caller: Caller) -> None:
        self._chains = chains
        self._owner = caller.id

    async def own_input(
        self, sent: str | list[Item] | None, body: bytes, *, copies: bool
    ) -> History:
        """A request's own items. With `copies`, also in the form in which they are kept."""
        items = [Item(role="user", content=sent)] if isinstance(sent, str) else [*(sent or ())]
        new = await offload(len(body), lambda: stored.raw_input(body)) if copies else []
        own = History(items, len(body), new)
        if references := references_in(items):
            if len(set(references.values())) < len(references):
                raise invalid("`input` refers to one item twice.", "input")
            found = await self.find([*references.values()])
            check_width([body, *map(bytes, found.values())], "With the items it refers to, `input`")
            for place, item_id in references.items():
                if item_id not in found:
                    raise _no_item(item_id, place)
                own.put(place, found[item_id])
        return own

    async def chain(self, response_id: str, beside: int = 0) -> Chain:
        """`beside` is the size of the input that is to follow it, in bytes."""
        return await self._chains.load(response_id, self._owner, limits.BODY_BYTES - beside)

    async def save(self, history: History, response: Json) -> None:
        items = await offload(history.size, lambda: stored.as_turn(history.new, response))
        parent = history.chain.ids[-1] if history.chain else None
        turn = StoredTurn(response["id"], parent, self._owner, items, to_json(response))
        await self._chains.save(turn, history.chain)

    async def retrieve(self, response_id: str) -> bytes:
        return (await self._chains.get(response_id, self._owner)).response

    async def delete(self, response_id: str) -> None:
        await self._chains.delete(response_id, self._owner)

    async def find(self, item_ids: list[str]) -> dict[str, Raw]:
        """Those of a thread's items that are stored. `item_ids` is oldest first."""
        wanted = set(item_ids)
        found: dict[str, Raw] = {}
        # A turn is stored with its references resolved, so the latest response of a thread holds
        # all of the thread's items. It is read first, and alone.
        unread: dict[str | None, list[str]] = {}
        for item_id in reversed(item_ids):
            unread.setdefault(ids.response_of(item_id), []).append(item_id)
        needed = (at for at, its in unread.items() if at and not all(i in found for i in its))
        reads = size = 0
        while sources := list(islice(needed, _READS_AT_ONCE if reads else 1)):
            reads += len(sources)
            if reads > MOST_READS:
                raise _too_much(f"items of over {MOST_READS} separate responses")
            for items in await asyncio.gather(*map(self._items_of, sources)):
                for item_id in (items.keys() & wanted) - found.keys():
                    found[item_id] = items[item_id].copy()  # Lets go of the rest of the turn.
                    size += len(found[item_id])
            if size > limits.BODY_BYTES:
                raise _too_much(f"over {limits.BODY_BYTES // limits.MIB} MiB of items")
        return found

    async def _items_of(self, response_id: str) -> dict[str, Raw]:
        try:
            return stored.by_id((await self._chains.get(response_id, self._owner)).items)
        except GatewayError as error:
            if error.kind is ErrorKind.CHAIN_NOT_FOUND:
                return {}
            raise


def check_width(documents: list[bytes], subject: str) -> None:
    if limits.is_too_wide(documents):
        raise GatewayError(
            ErrorKind.TOO_LARGE,
            f"{subject} is over {limits.BODY_BYTES // limits.MIB} MiB. A string counts four "
            "times if it holds a character outside Latin-1, such as an emoji.",
        )


def _too_much(what: str) -> GatewayError:
    return GatewayError(ErrorKind.TOO_LARGE, f"`input` refers to {what}.", param="input")


def _no_item(item_id: str, place: int) -> GatewayError:
    return GatewayError(
        ErrorKind.NOT_FOUND,
        f"There is no stored item with the id {item_id[:80]!r}. Its response may have expired, "
        "been deleted or evicted, or been made with store=false or another key.",
        param=f"input[{place}].id",
    )
