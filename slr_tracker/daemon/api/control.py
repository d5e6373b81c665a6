"""Watching and steering over REST. Handlers that wait for the real-time process are plain functions."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from slr_tracker.config.settings import Settings
from slr_tracker.daemon.api import bodies
from slr_tracker.daemon.api.guard import Who
from slr_tracker.daemon.service import Service
from slr_tracker.guidance.orbits.prediction import summarise
from slr_tracker.guidance.scan import ScanPattern
from slr_tracker.wire.message import message_schema

Json = dict[str, Any]


def observing(service: Service) -> APIRouter:
    router = APIRouter(tags=["Watching"])

    @router.get("/status")
    async def status() -> Response:
        """The newest message, rates, latency, drops, the model and where it runs."""
        return JSONResponse(service.status())

    @router.get("/detections/latest")
    def detections() -> Json:
        return service.supervisor.call("detections")

    @router.get("/message.schema.json")
    def schema() -> Json:
        """The JSON Schema of the message to the mount."""
        return message_schema()

    @router.get("/config")
    def read_config() -> Settings:
        return service.settings

    @router.patch("/config")
    def change_config(who: Who, changes: Annotated[Json, Body()]) -> Settings:
        """A partial change: checked as a whole, applied between frames and saved. Null restores a default."""
        return service.settings_keeper.change(changes, who)

    return router


def steering(service: Service) -> APIRouter:
    router = APIRouter(tags=["Steering"])

    def told(body: bodies.CurrentOffset | None) -> complex | None:
        return complex(body.current_offset_arcsec) if body and body.current_offset_arcsec else None

    @router.post("/guidance/arm")
    def arm(who: Who, body: bodies.CurrentOffset | None = None) -> Json:
        return service.command("arm", who, current_offset_arcsec=told(body))

    @router.post("/guidance/disarm")
    def disarm(who: Who) -> Json:
        return service.command("disarm", who)

    @router.post("/guidance/hold")
    def hold(who: Who) -> Json:
        """Freeze the offset. Also stops a scan or a calibration where it is."""
        return service.command("hold", who)

    @router.post("/guidance/resume")
    def resume(who: Who, body: bodies.Resume | None = None) -> Json:
        return service.command("resume", who, keep_as_trim=bool(body and body.keep_as_trim))

    @router.post("/guidance/nudge")
    def nudge(who: Who, body: bodies.Nudge) -> Json:
        """Add to the offset until the pass ends."""
        return service.command("nudge", who, step_arcsec=complex(body.axis1, body.axis2))

    @router.post("/guidance/zero")
    def zero(who: Who) -> Json:
        """Go back to the predicted path, and hold there."""
        return service.command("zero", who)

    @router.post("/guidance/scan")
    def scan(who: Who, body: bodies.Scan | None = None) -> Json:
        """Sweep until there is a lock or an echo, else return to the start."""
        return service.command("scan", who, pattern=ScanPattern(**dict(body or ())))

    @router.post("/calibration")
    def calibrate(who: Who, body: bodies.CurrentOffset | None = None) -> Json:
        """Start a calibration, which moves the mount. Follow it under `calibration` in the status."""
        return service.command("calibrate", who, current_offset_arcsec=told(body))

    return router


def choosing(service: Service) -> APIRouter:
    router = APIRouter(tags=["Choosing"])

    @router.post("/target/pick")
    def pick(who: Who, body: bodies.Pixel) -> Json:
        """Follow the object at this pixel, and no other, until the pass ends."""
        return service.command("pick", who, x=body.x, y=body.y)

    @router.post("/target/reject")
    def reject(who: Who, body: bodies.Pixel) -> Json:
        """Do not follow the object at this pixel until the pass ends."""
        return service.command("reject", who, x=body.x, y=body.y)

    @router.post("/target/auto")
    def choose_freely(who: Who) -> Json:
        """Forget what has been picked and rejected."""
        return service.command("choose_freely", who)

    @router.post("/aim")
    def set_aim(who: Who, body: bodies.Pixel) -> Json:
        """Hold the target at this pixel from now on. Saved as optics.aim_px the first time, then as optics.trim_px."""
        return service.command("set_aim", who, x=body.x, y=body.y)

    @router.post("/pass")
    def begin_pass(who: Who, body: bodies.Pass) -> Json:
        return service.begin_pass(body.target_id, who)

    @router.post("/pass/end")
    def end_pass(who: Who) -> Json:
        return service.command("begin_pass", who, target_id=None)

    @router.get("/predictions")
    def predictions() -> Json:
        found, refused = service.predictions.read()
        return summarise(found) | {"refused": refused}

    @router.post("/predictions")
    async def upload(request: Request) -> Json:
        """The body is a CPF, TLE or OMM file as it is. It is kept in the storage directory."""
        return summarise(await run_in_threadpool(service.predictions.upload, await request.body()))

    return router
