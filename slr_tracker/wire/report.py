"""What the station says of itself. docs/messages.md gives each field's effect."""

from pydantic import BaseModel, Field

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
    setpoint: bool = False
    """`applied_arcsec` is what the mount has accepted, not where it has got to."""
