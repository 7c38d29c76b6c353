"""One adapter per wire format. Adapters translate; the gateway does the I/O."""

import functools
import importlib
from typing import Any

from respgate.core.model import Format
from respgate.providers.adapter import Adapter


@functools.cache
def adapter_for(wire_format: Format) -> Adapter[Any]:
    """Imports on first use, so that start-up pays only for the formats in use."""
    adapter: Adapter[Any] = importlib.import_module(f"{__name__}.{wire_format}").ADAPTER
    return adapter
