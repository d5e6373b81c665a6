"""Notice when the computer's clock is set, which must not pass for time gone by."""

import time

_LEAST_STEP_NS, _QUICK_NS = 20_000_000, 1_000_000


class ClockWatch:
    def __init__(self) -> None:
        self._ahead_ns: int | None = None

    def take_step_ns(self) -> int:
        """Since the call before, or 0."""
        before_ns, ahead_ns = time.perf_counter_ns(), time.time_ns() - time.perf_counter_ns()
        if time.perf_counter_ns() - before_ns > _QUICK_NS:
            # We were interrupted between the two clocks.
            return 0
        step_ns, self._ahead_ns = ahead_ns - (self._ahead_ns or ahead_ns), ahead_ns
        return step_ns if abs(step_ns) > _LEAST_STEP_NS else 0
