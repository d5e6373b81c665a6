"""Put the API and the console together, and set their limits."""

import json
import ssl
import sys
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic import Field

from slr_tracker import __version__
from slr_tracker.config.kinds import Section
from slr_tracker.daemon.api import control, metrics, records, streams
from slr_tracker.daemon.api.guard import Guard
from slr_tracker.daemon.api.lanes import MakingRoom, at_once, heavy_lane
from slr_tracker.daemon.link import LoopDown
from slr_tracker.daemon.service import Service
from slr_tracker.errors import NotFound, Refusal
from slr_tracker.guidance.orbits.parse import LARGEST_FILE_BYTES

_CONSOLE = Path(__file__).parents[1] / "console"


class Weather(Section):
    """The demo's sky, which the console changes."""

    model_config = Section.model_config | {"frozen": False}
    cloud: float = Field(0.0, ge=0, le=1, description="The share of the light that it takes.")
    snr: float = Field(15.0, ge=0, le=100, description="Of the satellite in one frame, under a clear sky.")


def build_server(service: Service, token: str | None, weather: Weather | None) -> uvicorn.Server:
    # Each step of a stop waits this long for a thread that is reading a catalogue.
    sys.setswitchinterval(0.001)
    api = service.settings.api
    config = uvicorn.Config(
        Guard(_build_app(service, weather), token, api.names),
        log_level="error",
        lifespan="off",
        timeout_graceful_shutdown=1,
        http=MakingRoom,
        # Once a second, and only while the server turns.
        callback_notify=partial(at_once, service.show_life),
        timeout_notify=0,
        # Or any local caller could say that it is somebody else.
        proxy_headers=False,
        ws="websockets-sansio",
        ws_max_size=1024,
        ws_per_message_deflate=False,
        ssl_certfile=api.tls_certificate,
        ssl_keyfile=api.tls_key,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise Refusal(f"api.tls_certificate: it, or its key, cannot be used: {error.strerror}") from None
    return uvicorn.Server(config)


def _build_app(service: Service, weather: Weather | None) -> FastAPI:
    app = FastAPIOffline(
        title="slr-tracker",
        version=__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        max_body_size=LARGEST_FILE_BYTES,
    )
    for kind in (Refusal, LoopDown, RequestValidationError):
        app.add_exception_handler(kind, _refuse)

    @app.get("/health", tags=["Watching"])
    def health() -> dict[str, bool]:
        """200 while the real-time loop answers, else 503."""
        service.supervisor.call("snapshot")
        return {"ok": True}

    @app.get("/", include_in_schema=False)
    def console() -> Response:
        return FileResponse(_CONSOLE / "index.html")

    for heavy in (records.history, control.predictions):
        app.include_router(heavy(service), prefix="/api/v1", dependencies=[heavy_lane()])
    makers = control.observing, control.steering, records.recordings, streams.streams
    for router in [make(service) for make in makers] + ([_demo(weather)] if weather else []):
        app.include_router(router, prefix="/api/v1")
    app.include_router(metrics.metrics(service))
    app.mount("/console", StaticFiles(directory=_CONSOLE))
    return app


def _demo(weather: Weather) -> APIRouter:
    router = APIRouter(tags=["Demo"])

    @router.get("/demo")
    def read() -> Weather:
        return weather

    @router.put("/demo")
    def change(body: Weather) -> Weather:
        """Change the simulated sky."""
        vars(weather).update(body.model_dump(exclude_unset=True))
        return weather

    return router


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # The stock answer echoes the input, which may be a NaN that JSON cannot carry.
        problems = (f"{'.'.join(map(str, p['loc'][1:])) or 'body'}: {p['msg']}" for p in error.errors()[:5])
        status, detail = 422, "; ".join(problems)
    elif isinstance(error, LoopDown):
        status, detail = 503, str(error)
    elif isinstance(error, NotFound):
        status, detail = 404, str(error)
    else:
        status, detail = 422 if request.url.path.endswith(("/config", "/predictions")) else 409, str(error)
    return Response(json.dumps({"detail": detail[:2000]}), status, media_type="application/json")
