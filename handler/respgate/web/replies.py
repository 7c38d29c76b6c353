"""JSON replies."""

from collections.abc import Mapping

from starlette.responses import Response

from respgate.core.encoding import to_json


def json_reply(
    body: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(body), status, headers, "application/json")
