"""What requests may carry."""

from typing import Annotated

from pydantic import Field

from slr_tracker.config.kinds import Name, Section
from slr_tracker.guidance.scan import ScanPattern
from slr_tracker.sources.reports import Offset

_USUAL_SCAN = ScanPattern()
NudgeArcsec = Annotated[float, Field(ge=-3600, le=3600)]


class CurrentOffset(Section):
    current_offset_arcsec: Offset | None = Field(None, description="What the mount holds, if the daemon cannot know.")


class Resume(Section):
    keep_as_trim: bool = Field(False, description="Make the target's present place the aim point, and save that.")


class Nudge(Section):
    """In arcseconds on the sky."""

    axis1: NudgeArcsec = 0.0
    axis2: NudgeArcsec = 0.0


class Scan(Section):
    along_arcsec: float = Field(_USUAL_SCAN.along_arcsec, ge=0, le=36000)
    cross_arcsec: float = Field(_USUAL_SCAN.cross_arcsec, ge=0, le=36000)
    step_arcsec: float = Field(_USUAL_SCAN.step_arcsec, ge=0.1, le=36000)
    dwell_s: float = Field(_USUAL_SCAN.dwell_s, ge=0, le=60)


class Pixel(Section):
    x: float
    y: float


class Pass(Section):
    target_id: Name


class Keep(Section):
    keep: bool


class Weather(Section):
    cloud: float = Field(0.0, ge=0, le=1, description="The share of the light that it takes.")
    snr: float = Field(15.0, ge=0, le=100, description="Of the satellite in one frame, under a clear sky.")
