"""JSON replies."""

from collections.abc import Mapping

import msgspec
from starlette.responses import Response


def json_reply(
    body: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")
