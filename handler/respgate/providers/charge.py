"""The charge that OpenRouter states beside a reply's counts, in either of its formats."""

from typing import Any

from msgspec import Struct

from respgate.providers.lookups import at


class Charge(Struct):
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None

    def dollars(self) -> float | None:
        """With the user's own vendor key, `cost` is only a fee, and the vendor bills the rest."""
        vendor = at(self.cost_details, "upstream_inference_cost") if self.is_byok else 0
        if isinstance(self.cost, int | float) and isinstance(vendor, int | float):
            return self.cost + vendor
        return None
