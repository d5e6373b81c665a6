"""The history, reports and recordings over REST."""

import csv
import datetime
import io
import re
from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from pydantic import AfterValidator

from slr_tracker.config.kinds import Section
from slr_tracker.daemon.api.guard import Who
from slr_tracker.daemon.service import Service
from slr_tracker.errors import Refusal
from slr_tracker.messages import Json, iso_time, parse_time
from slr_tracker.records.archive import zipped
from slr_tracker.records.figures import FIGURES
from slr_tracker.records.history_reader import LATEST_NS

Time = Annotated[str | None, AfterValidator(parse_time), Query(description="ISO 8601; without a zone, UTC.")]
Limit = Annotated[int, Query(ge=1, le=10_000)]
Before = Annotated[int, Query(ge=0, le=LATEST_NS, description="For the next page: the last `id` of this one.")]
Number = Annotated[int, Path(ge=0, le=LATEST_NS)]
OfPass = Annotated[int | None, Query(alias="pass", ge=0, le=LATEST_NS, description="The `id` of a pass.")]
Kind = Literal["action", "setting", "pass", "lock", "mode", "reason", "problem", "calibration", "recording", "daemon"]


class Keep(Section):
    keep: bool


async def _span_ns(start: Time = None, end: Time = None) -> tuple[int, int]:
    return int(start or 0), LATEST_NS if end is None else int(end)


Span = Annotated[tuple[int, int], Depends(_span_ns)]


def history(service: Service) -> APIRouter:
    router, reader = APIRouter(tags=["History"]), service.reader

    @router.get("/passes")
    def passes(span: Span, before: Before = LATEST_NS, limit: Limit = 100) -> JSONResponse:
        """Newest first, each with the date of its night at the site; and what each figure means."""
        from slr_tracker.records.report import night_of

        longitude_deg, found = service.settings.site.longitude_deg, reader.passes(*span, before, limit)
        meanings = {name: {"label": each.label, "definition": each.definition} for name, each in FIGURES.items()}
        nights = [one | {"night": str(night_of(one["start"], longitude_deg))} for one in found]
        return JSONResponse({"passes": nights, "figures": meanings})

    @router.get("/passes/{id}")
    def one_pass(id: Number) -> Json:
        """Its summary, its course in at most 600 points, and its events."""
        return reader.one_pass(id)

    @router.get("/passes/{id}/report", response_class=HTMLResponse)
    def pass_report(id: Number) -> str:
        from slr_tracker.records.report import report_pass

        return report_pass(reader, id)

    @router.get("/nights/{evening}/report", response_class=HTMLResponse)
    def night_report(evening: datetime.date) -> str:
        """From that day's local noon to the next."""
        from slr_tracker.records.report import report_night

        return report_night(reader, evening, service.settings.site.longitude_deg)

    @router.get("/detections")
    def detections(
        span: Span,
        of_pass: OfPass = None,
        after: Annotated[
            str, Query(pattern=r"^[0-8]?[0-9]{1,18}-[0-9]{1,18}$", description="The last `next`.")
        ] = "0-0",
        limit: Limit = 1000,
    ) -> JSONResponse:
        """The stored messages, oldest first: where the target was in each frame, and what was sent."""
        time_ns, number = map(int, after.split("-"))
        rows, more = reader.messages(*span, of_pass, (time_ns, number), limit)
        return JSONResponse({"detections": rows, "next": more and "{}-{}".format(*more)})

    @router.get("/detections.csv", response_class=StreamingResponse)
    def detections_as_csv(span: Span, of_pass: OfPass = None) -> StreamingResponse:
        """All of them at once."""
        first, columns = reader.messages(*span, of_pass, (0, 0), 500), reader.message_columns()

        def pages() -> Iterator[str]:
            rows, more = first
            # Without the mark, spreadsheets take the file for their own country's code page.
            yield "\N{BYTE ORDER MARK}" + _csv([dict(zip(columns, columns, strict=True)), *rows])
            while more:
                rows, more = reader.messages(*span, of_pass, more, 500)
                yield _csv(rows)

        if of_pass is None:
            name = ["detections", *(iso_time(ns)[:19] + "Z" for ns in span if 0 < ns < LATEST_NS)]
        else:
            one = reader.heading(of_pass)
            name = [f"pass-{of_pass}", one["target_id"] or "unnamed", one["start"][:19] + "Z"]
        return _download(pages(), "text/csv", f"{'-'.join(name)}.csv")

    @router.get("/events")
    def events(
        span: Span,
        before: Before = LATEST_NS,
        limit: Limit = 100,
        kind: Annotated[list[Kind] | None, Query(max_length=20, description="May be given several times.")] = None,
        text: Annotated[str, Query(max_length=200, description="Sought in `text` and `who`.")] = "",
    ) -> Json:
        """Newest first: locks, problems, and what anybody did."""
        return {"events": reader.events(*span, before, limit, kind or (), text)}

    @router.get("/config/changes")
    def setting_changes(before: Before = LATEST_NS, limit: Limit = 100) -> Json:
        """Newest first, with who made them."""
        return {"changes": reader.setting_changes(before, limit)}

    return router


def _download(content: Iterator[str] | Iterator[bytes], media_type: str, name: str) -> StreamingResponse:
    plain = re.sub(r"[^A-Za-z0-9.-]+", "_", name.replace(":", ""))
    return StreamingResponse(content, 200, {"Content-Disposition": f'attachment; filename="{plain}"'}, media_type)


def _csv(rows: list[Json]) -> str:
    file = io.StringIO()
    for row in rows:
        name = row["target_id"]
        # A spreadsheet would run =1+1, and turn 007 or 1-2 into a number or a date.
        if name and not (name[0].isalpha() or (name.isdecimal() and name[0] != "0" and len(name) < 10)):
            row["target_id"] = f"'{name}"
        # Where the list separator is a semicolon, what follows one starts a cell.
        if name and any(mark in name for mark in ";\t\r\n"):
            row["target_id"] = row["target_id"].translate({ord(mark): f"{mark}'" for mark in ";\t\r\n"})
    csv.writer(file).writerows(row.values() for row in rows)
    return file.getvalue()


def recordings(service: Service) -> APIRouter:
    router, store = APIRouter(tags=["Recording"]), service.recorder.store

    @router.post("/recording/start")
    def start(who: Who) -> Json:
        return service.command("record", who, {"wanted": True})

    @router.post("/recording/stop")
    def stop(who: Who) -> Json:
        return service.command("record", who, {"wanted": False})

    @router.get("/recordings")
    def listing() -> Json:
        """Newest first."""
        found = [each | {"writing": each["name"] == service.recorder.writing} for each in store.recordings()]
        return {"folder": str(store.folder), "recordings": found[::-1]}

    @router.get("/recordings/{name}", response_class=StreamingResponse)
    def download(name: str) -> StreamingResponse:
        """Its folder, as a ZIP file."""
        if name == service.recorder.writing:
            raise Refusal("that recording is still being written")
        return _download(zipped(store.find(name)), "application/zip", f"{name}.zip")

    @router.put("/recordings/{name}")
    def keep(who: Who, name: str, body: Keep) -> Json:
        """One that is marked to keep is never pruned."""
        store.keep(name, body.keep)
        service.history.note("action", f"{'keep' if body.keep else 'stop keeping'} the recording {name}", who)
        return listing()

    return router
