"""Watching and steering over REST. Handlers that wait for the real-time process are plain functions."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from slr_tracker.config.settings import Settings
from slr_tracker.daemon.api.guard import Who
from slr_tracker.daemon.api.lanes import STOPS, at_once
from slr_tracker.daemon.service import Service
from slr_tracker.errors import Refusal
from slr_tracker.guidance.pointing import PointingModel
from slr_tracker.messages import Json
from slr_tracker.session.commands import COMMANDS, Command
from slr_tracker.session.pointing_report import describe_pointing
from slr_tracker.wire.message import message_schema

_UPLOAD_S = 120.0


def observing(service: Service) -> APIRouter:
    router = APIRouter(tags=["Watching"])

    @router.get("/status")
    async def status() -> Response:
        """The newest message, rates, latency, drops, the model and where it runs."""
        return JSONResponse(service.status())

    @router.get("/detections/latest")
    def detections() -> Json:
        return service.supervisor.call("detections").detections or {}

    @router.get("/pointing")
    def pointing() -> Json:
        """The learnt pointing model, up to the last pass that has ended: terms, uncertainties and residuals."""
        return describe_pointing(service.supervisor.fresh_snapshot().state.pointing or PointingModel())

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

    def add_route(path: str, command: Command) -> None:
        def with_body(who: Who, body: Any = None) -> Json:
            return service.command(path, who, body.model_dump() if body else {})

        if command.body and any(field.is_required() for field in command.body.model_fields.values()):
            with_body.__defaults__ = None

        def without_body(who: Who) -> Json:
            return service.command(path, who, {})

        async def stop(who: Who) -> Json:
            return await at_once(service.command, path, who, {})

        with_body.__annotations__["body"] = command.body
        name, meaning = command.function.__name__, command.function.__doc__
        router.post(f"/{path}", name=name, description=meaning)(
            stop if path in STOPS else with_body if command.body else without_body
        )

    for path, command in COMMANDS.items():
        add_route(path, command)
    return router


def predictions(service: Service) -> APIRouter:
    router = APIRouter(tags=["Steering"])

    @router.get("/predictions")
    def summary() -> Json:
        """Of all orbit files together, and of each."""
        return service.predictions.describe()

    @router.post("/predictions")
    async def upload(request: Request, who: Who, name: str | None = None) -> Json:
        """The body is a CPF, TLE or OMM file as it is. It is kept in the storage directory, as `name` if given."""
        try:
            # It has the lane to itself meanwhile.
            content = await asyncio.wait_for(request.body(), _UPLOAD_S)
        except TimeoutError:
            raise Refusal(f"the upload took over {_UPLOAD_S:g} s") from None
        kept = await run_in_threadpool(service.predictions.upload, content, name)
        service.history.note("action", f"add the orbit file {kept['name']}", who)
        return kept

    @router.delete("/predictions/{name}")
    def delete(who: Who, name: str) -> Json:
        """An uploaded file. A pass that uses it goes on with another, or without a prediction."""
        service.predictions.delete(name)
        service.history.note("action", f"delete the orbit file {name}", who)
        return summary()

    return router
