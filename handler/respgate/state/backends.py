"""Chooses a back end from the value of RESPGATE_STORE."""

import re
from collections.abc import Mapping

from respgate.core.errors import misconfigured
from respgate.state.store import Store

_TABLE = re.compile(r"[A-Za-z0-9_.-]{3,255}")


def open_store(url: str, *, max_bytes: int, env: Mapping[str, str]) -> Store:
    """Opens a store without using the network. `max_bytes` bounds the chains in SQLite."""
    scheme, _, rest = url.strip().partition(":")
    # `sqlite://x` names a relative file to some tools and an absolute one to others.
    if scheme == "sqlite" and rest and not rest.startswith("//"):
        from respgate.state.sqlite import SqliteStore

        return SqliteStore(rest, max_bytes)
    if scheme == "dynamodb" and _TABLE.fullmatch(rest):
        from respgate.state.dynamodb import DynamoStore

        return DynamoStore(rest, env)
    if scheme in ("redis", "rediss") and rest.startswith("//"):
        try:
            from respgate.state.redis import RedisStore
        except ModuleNotFoundError:
            raise misconfigured(
                "A Redis store needs the `redis` extra. In respgate's clone, run "
                "`uv tool install --reinstall '.[redis]'` or `pip install '.[redis]'`."
            ) from None
        return RedisStore(url.strip())
    # The value is not repeated, since it may hold a password.
    raise misconfigured(
        "RESPGATE_STORE must be sqlite:PATH (such as sqlite:/data/respgate.db), sqlite::memory:, "
        "dynamodb:TABLE, redis://HOST:PORT/DB or rediss://HOST:PORT/DB."
    )
