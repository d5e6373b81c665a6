"""What the station says of itself. docs/messages.md gives each field's effect."""

from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from slr_tracker.config.kinds import Name
from slr_tracker.wire.message import WIRE_NAMES
from slr_tracker.wire.values import Offset, TimeNs


class Echoes(BaseModel):
    """Of the shots that were fired between two times."""

    model_config = WIRE_NAMES
    start_ns: TimeNs
    end_ns: TimeNs
    count: int = Field(ge=0, le=10**7)
    noise: float = Field(ge=0, le=10**7)

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if not 10**6 <= self.end_ns - self.start_ns <= 2 * 10**9:
            raise ValueError("should end 0.001 to 2 s after its start")
        return self


class Report(BaseModel):
    """None is "not said"."""

    model_config = WIRE_NAMES
    time_ns: TimeNs
    applied_arcsec: Offset | None = None
    manual_arcsec: Offset | None = None
    az_deg: float | None = Field(None, ge=-720, le=720)
    el_deg: float | None = Field(None, ge=-90, le=180)
    tracking: bool | None = None
    target_id: Name | None = None
    inhibit: bool | None = None
    returns: bool | None = None
    max_rate_arcsec_s: float | None = Field(None, ge=0.1, le=36000)
    echoes: Echoes | None = None
    point_ahead_arcsec: Offset | None = None
    setpoint: bool = False
    """`applied_arcsec` is what the mount has accepted, not where it has got to."""


def read_report(said: Any) -> tuple[Report | None, dict[str, str]]:
    """Without the fields that cannot be read, and what is wrong with each. None if it has no usable time."""
    try:
        return Report.model_validate(said), {}
    except ValidationError as error:
        problems = {str(each["loc"][0]) if each["loc"] else "time": each for each in error.errors()}
    texts = {name: f"{'.'.join(map(str, each['loc'])) or 'report'}: {each['msg']}" for name, each in problems.items()}
    return None if "time" in texts else Report.model_validate({k: v for k, v in said.items() if k not in texts}), texts
