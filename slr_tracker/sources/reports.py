"""The station's reports, over ZeroMQ."""

import logging
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from slr_tracker.config.kinds import Name
from slr_tracker.messages import Report, parse_time
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.subscriber import Subscriber, first_problem

log = logging.getLogger(__name__)
Arcsec = Annotated[float, Field(ge=-648_000, le=648_000, allow_inf_nan=False)]


class Offset(BaseModel):
    model_config = ConfigDict(extra="forbid")
    axis1: Arcsec
    axis2: Arcsec

    def __complex__(self) -> complex:
        return complex(self.axis1, self.axis2)


class _Report(BaseModel):
    time: str
    applied_arcsec: Offset | None = None
    manual_arcsec: Offset | None = None
    az_deg: float | None = Field(None, ge=-720, le=720)
    el_deg: float | None = Field(None, ge=-90, le=180)
    tracking: bool | None = None
    target_id: Name | None = None
    inhibit: bool | None = None
    returns: bool | None = None
    setpoint: bool = False


class ReportSource:
    def __init__(self, address: str, keys: Keys | None = None) -> None:
        self.subscriber, self.bad = Subscriber(address, "station.address", 1_000_000, 256, keys), 0

    def take(self) -> list[Report]:
        reports = []
        for parts in self.subscriber.drain():
            try:
                said = _Report.model_validate_json(bytes(parts[0]))
                fields: dict[str, Any] = {
                    name: complex(value) if isinstance(value, Offset) else value for name, value in said
                }
                reports.append(Report(parse_time(fields.pop("time")), **fields))
            except ValueError as error:
                self.bad += 1
                if self.bad <= 20 or self.bad % 1000 == 0:
                    cause = first_problem(error) if isinstance(error, ValidationError) else f"time: {error}"
                    log.warning("skipped a bad station report (%d so far): %s", self.bad, cause)
        return reports
