"""The REST API. Handlers are plain functions, since each waits for the real-time process."""

import json
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError

from slr_tracker.api import bodies
from slr_tracker.api.guard import OwnOriginOnly
from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.guidance.scan import ScanPattern
from slr_tracker.orbits.parse import LARGEST_FILE_BYTES
from slr_tracker.orbits.prediction import summarise
from slr_tracker.runtime.link import LoopDown
from slr_tracker.runtime.supervisor import Supervisor

Json = dict[str, Any]


def build_app(supervisor: Supervisor) -> FastAPI:
    # The stock reference pages load scripts from the internet, which a station may not have.
    app = FastAPI(
        title="slr-tracker",
        version=version("slr-tracker"),
        docs_url=None,
        redoc_url=None,
        max_body_size=LARGEST_FILE_BYTES,
    )
    app.add_middleware(OwnOriginOnly)
    for kind in (Refusal, LoopDown, RequestValidationError):
        app.add_exception_handler(kind, _refuse)

    @app.get("/health")
    def health() -> Json:
        """200 while the real-time loop answers, else 503."""
        supervisor.command("snapshot")
        return {"ok": True}

    for router in (_observing(supervisor), _steering(supervisor), _choosing(supervisor)):
        app.include_router(router, prefix="/api/v1")
    return app


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # The stock answer echoes the input, which may be a NaN that JSON cannot carry.
        problems = (f"{'.'.join(map(str, p['loc'][1:])) or 'body'}: {p['msg']}" for p in error.errors()[:5])
        status, detail = 422, "; ".join(problems)
    elif isinstance(error, LoopDown):
        status, detail = 503, "the real-time loop does not answer"
    else:
        status, detail = 422 if request.url.path.endswith(("/config", "/predictions")) else 409, str(error)
    return Response(json.dumps({"detail": detail[:2000]}), status, media_type="application/json")


def _observing(supervisor: Supervisor) -> APIRouter:
    router = APIRouter()

    @router.get("/status")
    def status() -> Json:
        """The newest message, rates, latency, drops, the model and where it runs."""
        return supervisor.command("snapshot")

    @router.get("/detections/latest")
    def detections() -> Json:
        return supervisor.link.call("detections")

    @router.get("/config")
    def read_config() -> Settings:
        return supervisor.settings

    @router.patch("/config")
    def change_config(changes: Annotated[Json, Body()]) -> Settings:
        """A partial change: checked as a whole, applied between frames and saved. Null restores a default."""
        return supervisor.configure(changes)

    return router


def _steering(supervisor: Supervisor) -> APIRouter:
    router = APIRouter()

    def told(body: bodies.CurrentOffset | None) -> complex | None:
        return complex(body.current_offset_arcsec) if body and body.current_offset_arcsec else None

    @router.post("/guidance/arm")
    def arm(body: bodies.CurrentOffset | None = None) -> Json:
        return supervisor.command("arm", current_offset_arcsec=told(body))

    @router.post("/guidance/disarm")
    def disarm() -> Json:
        return supervisor.command("disarm")

    @router.post("/guidance/hold")
    def hold() -> Json:
        """Freeze the offset. Also stops a scan or a calibration where it is."""
        return supervisor.command("hold")

    @router.post("/guidance/resume")
    def resume(body: bodies.Resume | None = None) -> Json:
        return supervisor.command("resume", keep_as_trim=bool(body and body.keep_as_trim))

    @router.post("/guidance/nudge")
    def nudge(body: bodies.Nudge) -> Json:
        """Add to the offset until the pass ends."""
        return supervisor.command("nudge", step_arcsec=complex(body.axis1, body.axis2))

    @router.post("/guidance/zero")
    def zero() -> Json:
        """Go back to the predicted path, and hold there."""
        return supervisor.command("zero")

    @router.post("/guidance/scan")
    def scan(body: bodies.Scan | None = None) -> Json:
        """Sweep until there is a lock or an echo, else return to the start."""
        return supervisor.command("scan", pattern=ScanPattern(**dict(body or ())))

    @router.post("/calibration")
    def calibrate(body: bodies.CurrentOffset | None = None) -> Json:
        """Start a calibration, which moves the mount. Follow it under `calibration` in the status."""
        return supervisor.command("calibrate", current_offset_arcsec=told(body))

    return router


def _choosing(supervisor: Supervisor) -> APIRouter:
    router = APIRouter()

    @router.post("/target/pick")
    def pick(body: bodies.Pixel) -> Json:
        """Follow the object at this pixel, and no other, until the pass ends."""
        return supervisor.command("pick", x=body.x, y=body.y)

    @router.post("/target/reject")
    def reject(body: bodies.Pixel) -> Json:
        """Do not follow the object at this pixel until the pass ends."""
        return supervisor.command("reject", x=body.x, y=body.y)

    @router.post("/target/auto")
    def choose_freely() -> Json:
        """Forget what has been picked and rejected."""
        return supervisor.command("choose_freely")

    @router.post("/pass")
    def begin_pass(body: bodies.Pass) -> Json:
        return supervisor.begin_pass(body.target_id)

    @router.post("/pass/end")
    def end_pass() -> Json:
        return supervisor.command("begin_pass", target_id=None)

    @router.get("/predictions")
    def predictions() -> Json:
        found, refused = supervisor.predictions()
        return summarise(found) | {"refused": refused}

    @router.post("/predictions")
    async def upload(request: Request) -> Json:
        """The body is a CPF, TLE or OMM file as it is. It is kept in the storage directory."""
        return summarise(await run_in_threadpool(supervisor.upload, await request.body()))

    return router
