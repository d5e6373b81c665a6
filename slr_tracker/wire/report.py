"""What the station says of itself. docs/messages.md gives each field's effect."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from slr_tracker.config.kinds import Name
from slr_tracker.wire.message import WIRE_NAMES
from slr_tracker.wire.values import Offset, TimeNs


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
    point_ahead_arcsec: Offset | None = None
    setpoint: bool = False
    """`applied_arcsec` is what the mount has accepted, not where it has got to."""


def read_report(said: Any) -> tuple[Report | None, dict[str, str]]:
    """Without the fields that cannot be read, and what is wrong with each. None if it has no usable time."""
    try:
        return Report.model_validate(said), {}
    except ValidationError as error:
        problems = {str(each["loc"][0]) if each["loc"] else "time": each for each in error.errors()}
    texts = {name: f"{name if each['loc'] else 'report'}: {each['msg']}" for name, each in problems.items()}
    return None if "time" in texts else Report.model_validate({k: v for k, v in said.items() if k not in texts}), texts
