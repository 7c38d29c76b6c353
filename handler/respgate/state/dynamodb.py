"""The DynamoDB store: one table with string keys `pk` and `sk`, and the TTL attribute `expires`."""

import asyncio
import base64
import hashlib
import random
import threading
import time
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec

from respgate.core.aws_session import aws_client
from respgate.core.errors import GatewayError, misconfigured
from respgate.state.store import Group, Key, Row, unavailable

T = TypeVar("T")
Item = dict[str, Any]

_THREADS = 16
_ATTEMPTS = 6
BACKOFF = 0.04  # Seconds before the first retry; it doubles.
READ_SECONDS = 5  # For one reply.
_IDLE_SECONDS = 50  # After this long, the network may have dropped a connection without a word.
DEADLINE = 12  # For one call, with its retries and its wait for a thread.
_MOST_UNFINISHED = 1024
_THROTTLED = {
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "ThrottlingException",
}
_COUNT = "n_"  # Starts the name of each counter attribute.

# A write whose reply was lost is sent again, so a counter remembers its latest writes in a ring of
# four sets. Each write joins the set of the current period and empties the opposite one, so it is
# remembered for at least one period. That is longer than DEADLINE, and a prime so that a job run
# on a schedule does not always land on one set and never empty it.
_PERIOD = 29
_UNSEEN = " AND ".join(f"NOT contains(seen{index}, :write)" for index in range(4))


class DynamoStore:
    def __init__(self, table: str, env: Mapping[str, str]) -> None:
        self._table = table
        self._env = env
        self._client: Any = None
        self._client_lock = threading.Lock()
        self._last_used = 0.0  # Wall time, which a freeze cannot stop.
        # Of each failed `add`, the counters that it did reach. They forget it sooner than we do.
        self._unfinished: dict[bytes, set[Key]] = {}
        self._threads = ThreadPoolExecutor(_THREADS, "respgate-dynamodb")

    async def get(self, keys: Sequence[Key]) -> dict[Key, Row]:
        if len(keys) == 1:
            reply = await self._on_table("get_item", Key=_key(keys[0]), ConsistentRead=True)
            items = [reply["Item"]] if reply and "Item" in reply else []
        else:
            batches = await _together(self._read(batch) for batch in _batches(keys, 100))
            items = [item for batch in batches for item in batch]
        return {row.key: row for row in map(_row, items)}

    async def put(self, rows: Sequence[Row], group: Group | None = None) -> None:
        await self._write([{"PutRequest": {"Item": _item(row)}} for row in rows[:-1]])
        await self._on_table("put_item", Item=_item(rows[-1]))

    async def create(self, key: Key, value: bytes) -> bool:
        reply = await self._on_table(
            "put_item",
            Item=_item(Row(key, value)),
            ConditionExpression="attribute_not_exists(pk) OR v = :v",
            ExpressionAttributeValues={":v": {"B": value}},
        )
        return reply is not None

    async def add(self, records: Sequence[Row], counters: Sequence[Row]) -> None:
        write = hashlib.sha256("\0".join(records[0].key).encode()).digest()[:8]
        puts = self._write([{"PutRequest": {"Item": _item(row)}} for row in records])
        counted = self._unfinished.pop(write, set())

        async def count(counter: Row) -> None:
            await self._count(counter, write)
            counted.add(counter.key)

        try:
            await _together([puts, *(count(row) for row in counters if row.key not in counted)])
        except GatewayError:
            if counted and len(self._unfinished) < _MOST_UNFINISHED:
                self._unfinished[write] = counted
            raise

    async def query(
        self, partition: str, first: str = "", last: str = "~", *, limit: int | None = None
    ) -> list[Row]:
        values = {":pk": {"S": partition}, ":last": {"S": last}}
        if first:  # DynamoDB refuses an empty key.
            values[":first"] = {"S": first}
        places = "sk BETWEEN :first AND :last" if first else "sk <= :last"
        request: Item = {
            "KeyConditionExpression": f"pk = :pk AND {places}",
            "ExpressionAttributeValues": values,
            "ScanIndexForward": False,
            "ConsistentRead": True,
        }
        rows: list[Row] = []
        while len(rows) != limit:
            if limit:
                request["Limit"] = limit - len(rows)
            reply = await self._on_table("query", **request)
            rows += map(_row, reply["Items"])
            if "LastEvaluatedKey" not in reply:
                break
            request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]
        return rows

    async def renew(self, keys: Sequence[Key], expires: int) -> None:
        change = {
            "UpdateExpression": "SET expires = :expires",
            "ConditionExpression": "expires < :expires",
            "ExpressionAttributeValues": {":expires": {"N": str(expires)}},
        }
        # In waves, which leave threads free for other requests.
        for wave in _batches(keys, _THREADS - 4):
            await _together(self._on_table("update_item", Key=_key(key), **change) for key in wave)

    async def touch(self, group: str) -> None:
        """The table has no size limit, so nothing is evicted."""

    async def delete(self, keys: Sequence[Key]) -> None:
        await self._write([{"DeleteRequest": {"Key": _key(key)}} for key in keys])

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        if self._client is not None:
            self._client.close()

    async def _count(self, counter: Row, write: bytes) -> None:
        period = int(time.time() // _PERIOD)
        fixed = {name: value for name, value in _item(counter).items() if name not in ("pk", "sk")}
        counts = list(counter.counts.items())
        sets = ", ".join(f"{name} = :{name}" for name in fixed)
        adds = "".join(f", #n{index} :n{index}" for index in range(len(counts)))
        await self._on_table(
            "update_item",
            Key=_key(counter.key),
            UpdateExpression=(
                f"SET {sets} ADD seen{period % 4} :writes{adds} REMOVE seen{(period + 2) % 4}"
            ),
            ConditionExpression=_UNSEEN,
            ExpressionAttributeNames={f"#n{i}": _COUNT + c[0] for i, c in enumerate(counts)},
            ExpressionAttributeValues={
                ":write": {"B": write},
                ":writes": {"BS": [write]},
                **{f":{name}": value for name, value in fixed.items()},
                **{f":n{i}": {"N": str(c[1])} for i, c in enumerate(counts)},
            },
        )

    async def _read(self, keys: Sequence[Key]) -> list[Item]:
        pending, items, stalls = [_key(key) for key in keys], [], 0
        while pending:
            request = {self._table: {"Keys": pending, "ConsistentRead": True}}
            reply = await self._call("batch_get_item", RequestItems=request)
            items += reply["Responses"].get(self._table, [])
            left = reply.get("UnprocessedKeys", {}).get(self._table, {}).get("Keys", [])
            # A reply is also cut short by its size, so progress is no reason to wait.
            stalls = 0 if len(left) < len(pending) else await _stall(stalls)
            pending = left
        return items

    async def _write(self, requests: Sequence[Item]) -> None:
        # One batch at a time: they share a partition, whose write rate is limited.
        for pending in _batches(requests, 25):
            stalls = 0
            while pending:
                reply = await self._call("batch_write_item", RequestItems={self._table: pending})
                left = reply.get("UnprocessedItems", {}).get(self._table, [])
                if left:
                    stalls = await _stall(0 if len(left) < len(pending) else stalls)
                pending = left

    async def _on_table(self, action: str, **request: Any) -> Any:
        return await self._call(action, TableName=self._table, **request)

    async def _call(self, action: str, **request: Any) -> Any:
        """DynamoDB's reply, or None if the request's condition did not hold."""
        loop = asyncio.get_running_loop()
        last_start = loop.time() + READ_SECONDS + 1  # So a lost reply gets one more attempt.
        attempt = 0
        try:
            async with asyncio.timeout(DEADLINE):
                while True:
                    try:
                        return await loop.run_in_executor(
                            self._threads, self._send, action, request
                        )
                    except _Transient as error:
                        if attempt + 1 == _ATTEMPTS or loop.time() > last_start:
                            raise unavailable("DynamoDB", str(error)) from None
                    attempt = await _stall(attempt)
        except TimeoutError:
            raise unavailable("DynamoDB", "it did not answer in time") from None

    def _send(self, action: str, request: Item) -> Any:
        from botocore import exceptions

        # AWS's own messages are left out: they name the account, and can reach any client.
        try:
            return getattr(self._connected(), action)(**request)
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            if code == "ConditionalCheckFailedException":
                return None
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            if code in _THROTTLED or status >= 500:
                raise _Transient(f"it answered {code}") from None
            raise self._refusal(action, code) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise _Transient(f"it cannot be reached ({type(error).__name__})") from None
        except exceptions.NoCredentialsError:
            raise misconfigured("The DynamoDB store found no AWS credentials.") from None
        except exceptions.BotoCoreError as error:
            raise unavailable("DynamoDB", f"the AWS SDK raised {type(error).__name__}") from None

    def _refusal(self, action: str, code: str) -> GatewayError:
        if code == "ResourceNotFoundException":
            return misconfigured(
                f"The DynamoDB table '{self._table}' does not exist in "
                f"{self._client.meta.region_name}. Check RESPGATE_STORE and AWS_REGION."
            )
        return unavailable("DynamoDB", f"it refused {action} with {code}")

    def _connected(self) -> Any:
        with self._client_lock:
            if self._client is None:
                self._client = aws_client(
                    self._env,
                    "dynamodb",
                    read_timeout=READ_SECONDS,
                    retries={"mode": "standard", "total_max_attempts": 1},
                    max_pool_connections=_THREADS,
                    parameter_validation=False,
                )
                for action in ("GetItem", "BatchGetItem", "Query"):
                    self._client.meta.events.register(f"before-parse.dynamodb.{action}", _parse)
            elif time.time() > self._last_used + _IDLE_SECONDS:
                self._client.close()  # This only empties its pool of connections.
            self._last_used = time.time()
            return self._client


class _Transient(Exception):
    """A failure that another attempt may get past."""


def _parse(response_dict: Item, customized_response_dict: Item, **_: Any) -> None:
    """Reads items in botocore's place, many times faster. Binary values stay in base64."""
    if response_dict["status_code"] == 200:
        try:
            customized_response_dict |= msgspec.json.decode(response_dict["body"], type=Item)
        except msgspec.DecodeError:
            raise _Transient("its reply cannot be read") from None
        response_dict["body"] = b"{}"


async def _stall(stalls: int) -> int:
    if stalls + 1 == _ATTEMPTS:
        raise unavailable("DynamoDB", "it is throttling requests")
    await asyncio.sleep(BACKOFF * 2**stalls * random.uniform(0.75, 1.25))
    return stalls + 1


async def _together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure waits for the rest: Lambda freezes whatever is left running."""
    results = []
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


def _batches(values: Sequence[T], size: int) -> list[Sequence[T]]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def _key(key: Key) -> Item:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _item(row: Row) -> Item:
    item = _key(row.key) | {"v": {"B": row.value}}
    return item if row.expires is None else item | {"expires": {"N": str(row.expires)}}


def _row(item: Item) -> Row:
    return Row(
        (item["pk"]["S"], item["sk"]["S"]),
        base64.b64decode(item.get("v", {}).get("B", "")),
        int(item["expires"]["N"]) if "expires" in item else None,
        {
            name.removeprefix(_COUNT): int(value["N"])
            for name, value in item.items()
            if name.startswith(_COUNT)
        },
    )
