"""Lists the calls that a gateway makes to its store, and makes chosen ones slow or fail."""

import asyncio

from respgate.state.store import Store, unavailable

_CALLS = [name for name in vars(Store) if not name.startswith("_") and name != "close"]


class Watch:
    def __init__(self, gateway):
        self.runtime = asyncio.run(gateway.server.gateway.runtime())
        self.calls = []
        self.down = False
        self.refused = set()
        self.delays = {}
        for name in _CALLS:
            setattr(
                self.runtime.store, name, self._watched(name, getattr(self.runtime.store, name))
            )

    def _watched(self, name, call):
        async def watched(*arguments, **options):
            self.calls.append((name, *arguments))
            if self.down or name in self.refused:
                raise unavailable("test", "it is down")
            await asyncio.sleep(self.delays.get(name, 0))
            return await call(*arguments, **options)

        return watched
