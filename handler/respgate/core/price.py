"""What tokens cost."""

from typing import Annotated

from msgspec import Meta, Struct

from respgate.core.usage import Usage

Rate = Annotated[float, Meta(ge=0, le=1e6)]


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars per million tokens. Cached tokens cost as much as others unless stated."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None

    def cost(self, usage: Usage) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        fresh = max(usage.input - usage.cache_read - usage.cache_write, 0)
        prompt = fresh * self.input + usage.cache_read * read + usage.cache_write * write
        return (prompt + usage.output * self.output) / 1e6
