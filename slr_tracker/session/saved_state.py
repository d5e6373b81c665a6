"""What a session hands on to the next, so that the mount does not jump. The daemon keeps it as `state.json`."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from slr_tracker.guidance.passes import Bias
from slr_tracker.guidance.pointing import PointingModel

_TRUSTED_NS = 600 * 10**9


class SavedState(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    format: Literal[1] = 1
    saved_ns: int = 0
    running: bool = False
    """Found true at a start, it shows a crash."""
    pass_id: int = 1
    target_id: str | None = None
    offset_arcsec: tuple[float, float] | None = (0.0, 0.0)
    ramping: bool = False
    """The offset was changing so fast that the mount has probably gone further."""
    biases: dict[str, Bias] = {}
    pointing: PointingModel | None = None

    def aged(self, now_ns: int) -> Self:
        """With only what can still be true."""
        fresh = 0 <= now_ns - self.saved_ns < _TRUSTED_NS
        known = (fresh or self.offset_arcsec == (0, 0)) and not (self.running and self.ramping)
        return self.model_copy(
            update=({} if known else {"offset_arcsec": None}) | ({} if fresh else {"target_id": None})
        )
