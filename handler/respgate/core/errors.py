"""Failures, by kind. `responses.errors` decides how each kind is shown to a client."""

from enum import StrEnum


class ErrorKind(StrEnum):
    # The client's request
    INVALID = "invalid"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    NOT_FOUND = "not_found"
    CHAIN_NOT_FOUND = "chain_not_found"
    UNKNOWN_MODEL = "unknown_model"
    TOO_LARGE = "too_large"
    OVERFLOW = "overflow"
    CAPPED = "capped"
    # The provider
    REFUSED = "refused"
    STALE_STATE = "stale_state"  # It refused replayed reasoning state.
    FILTERED = "filtered"
    PROVIDER_AUTH = "provider_auth"
    QUOTA = "quota"
    THROTTLED = "throttled"
    OVERLOADED = "overloaded"
    UPSTREAM = "upstream"  # Unreachable, failed, cut off or unreadable.
    TIMEOUT = "timeout"
    BAD_REPLY = "bad_reply"  # A whole reply that breaks the request. The provider is not down.
    # The gateway
    CANCELLED = "cancelled"
    MISCONFIGURED = "misconfigured"
    UNAVAILABLE = "unavailable"  # The store or the secret cannot be reached.
    DAMAGED = "damaged"  # Something stored is missing a piece or cannot be read.
    INTERNAL = "internal"


class Cause(StrEnum):
    """What the usage record says of a failure whose kind is too wide to suggest a fix."""

    UNREACHABLE = "unreachable"
    PROXY = "proxy"
    CERTIFICATE = "certificate"
    WRONG_URL = "wrong_url"  # It leads to a redirect or a web page.
    SERVER_ERROR = "server_error"
    CUT_OFF = "cut_off"
    UNREADABLE = "unreadable"
    NO_PRICE = "no_price"
    RESERVED = "reserved"  # Running turns held all that was left under a cap.
    DISK_FULL = "disk_full"


TRANSIENT = frozenset(
    {ErrorKind.THROTTLED, ErrorKind.OVERLOADED, ErrorKind.UPSTREAM, ErrorKind.TIMEOUT}
)


class GatewayError(Exception):
    """A failure whose message is fit for the user: it names the cause and holds no key."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        param: str | None = None,
        retry_after: float | None = None,
        cause: Cause | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.param = param
        self.retry_after = retry_after
        self.cause = cause


class BadReplyError(GatewayError):
    """With `reworded`, the raiser changes the next attempt's request, and decides when to stop.

    After one that `is_last`, only another model is worth asking.
    """

    def __init__(self, message: str, *, reworded: bool = False, is_last: bool = False) -> None:
        super().__init__(ErrorKind.REFUSED if is_last else ErrorKind.BAD_REPLY, message)
        self.reworded = reworded


def filtered(model: str, detail: str = "") -> GatewayError:
    message = f"{model} stopped: its content filter objected. {detail}"
    return GatewayError(ErrorKind.FILTERED, message.rstrip())


def invalid(message: str, param: str | None = None) -> GatewayError:
    return GatewayError(ErrorKind.INVALID, message, param=param)


def misconfigured(message: str) -> GatewayError:
    return GatewayError(ErrorKind.MISCONFIGURED, message)
