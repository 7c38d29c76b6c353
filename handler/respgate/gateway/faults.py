"""Turns an unexpected exception into an error that is safe to show and to log."""

import logging
import traceback
from pathlib import Path

from respgate.core.errors import GatewayError, Kind, invalid

log = logging.getLogger("respgate")


def as_gateway_error(cause: Exception, request_id: str) -> GatewayError:
    if isinstance(cause, GatewayError):
        return cause
    if isinstance(cause, RecursionError):
        return invalid("The body is nested too deeply.")
    # An exception's text may quote a prompt or a key, so only its type and place are logged.
    frames = traceback.extract_tb(cause.__traceback__)
    trace = [f"{'/'.join(Path(f.filename).parts[-2:])}:{f.lineno}" for f in frames]
    fields = {"request_id": request_id, "cause": type(cause).__name__, "trace": trace}
    log.error("internal error", extra=fields)
    return GatewayError(Kind.INTERNAL, f"The gateway hit a bug. See {request_id} in its log.")
