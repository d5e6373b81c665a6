"""Learn the mount's true delay and top speed while guiding.

With a wrong model our own moves leak into the target's motion and make it harder to predict.
So the model is chosen under which the filter predicts best.
"""

from dataclasses import dataclass

import numpy as np

from slr_tracker.guidance.disturbance import DisturbanceFilter
from slr_tracker.guidance.offsets import MountModel, OffsetHistory
from slr_tracker.guidance.optics import Scale

_LEAST_SAMPLES, _RECENT_SAMPLES = 10, 120
_DELAY_STEP_S, _DELAY_SPREAD_S, _DELAY_EVERY = 0.006, 0.025, 6
_SLOWEST_PX_S = 2.0
_SPEED_PRICE = 6.0
"""In log-likelihood: how much better a top speed must explain the motion before it is believed."""


@dataclass
class MountFit:
    _calls: int = 0

    def improve(
        self,
        offsets: OffsetHistory,
        motion: DisturbanceFilter,
        scale: Scale,
        exposure_s: float,
        configured_delay_s: float,
    ) -> bool:
        """Returns whether the top speed has changed, which changes the recent past a good deal."""
        self._calls += 1
        if len(motion) < _LEAST_SAMPLES or self._calls % 2:
            return False
        model, on_delay = offsets.model, self._calls % _DELAY_EVERY == 0
        times_s = motion.times_s if on_delay else motion.times_s[-_RECENT_SAMPLES:]
        believed = offsets.means_arcsec(times_s, exposure_s, model)

        def cost(trial: MountModel) -> float:
            return motion.cost_if_moved(scale.to_px(offsets.means_arcsec(times_s, exposure_s, trial) - believed))

        if on_delay:
            delays_s = model.delay_s + _DELAY_STEP_S * np.array([-1, 0, 1])
            unusual = 0.5 * ((delays_s - configured_delay_s) / (_DELAY_SPREAD_S + 0.1 * configured_delay_s)) ** 2
            before, same, after = unusual + [cost(model._replace(delay_s=delay_s)) for delay_s in delays_s]
            steps = min(max((before - after) / max(2 * (before + after - 2 * same), 1e-9), -1), 1)
            best = model._replace(delay_s=float(max(model.delay_s + _DELAY_STEP_S * steps, 0.0)))
        else:
            speeds = np.diff(believed) / np.diff(times_s)
            peak = float(max(np.abs(speeds.real).max(), np.abs(speeds.imag).max()))
            limited = model.fastest_arcsec_s < 1.05 * peak
            factors = (0.7, 0.92, 1.08, 1e3) if limited else (0.2, 0.4, 0.7)
            price = 1.0 if limited else _SPEED_PRICE
            slowest = _SLOWEST_PX_S * scale.arcsec_per_px
            trials = [model._replace(fastest_arcsec_s=peak * f) for f in factors if peak * f > slowest]
            best = (
                min([model, *trials], key=lambda trial: cost(trial) + price * (trial is not model)) if trials else model
            )
        if best is not model:
            then, now = (offsets.means_arcsec(motion.times_s, exposure_s, m) for m in (model, best))
            motion.move(scale.to_px(now - then))
            offsets.remodel(best)
        return best.fastest_arcsec_s != model.fastest_arcsec_s
