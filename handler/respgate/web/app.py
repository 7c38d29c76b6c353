"""The FastAPI app."""

from fastapi import FastAPI

from respgate.gateway.service import Gateway
from respgate.web import models, responses
from respgate.web.dashboard import data, files
from respgate.web.door import Door


def create_app(gateway: Gateway) -> FastAPI:
    app = FastAPI(
        title="respgate",
        routes=[*responses.ROUTES, *models.ROUTES, *data.ROUTES, *files.ROUTES],
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={404: Door.no_route, 405: Door.no_route},
    )
    app.add_middleware(Door, gateway=gateway)
    return app
