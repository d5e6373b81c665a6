"""The pointing model for people, and for a mount's own software."""

import math

from slr_tracker.guidance.pointing import TERMS, PointingModel, terms_for
from slr_tracker.messages import Json, iso_time
from slr_tracker.wire.values import named_pair

_FORMULAS = (
    ("cos(b)", "0"),
    ("0", "1"),
    ("1", "0"),
    ("sin(b)", "0"),
    ("sin(a) sin(b)", "cos(a)"),
    ("cos(a) sin(b)", "-sin(a)"),
    ("cos(el) sin(q)", "cos(el) cos(q)"),
)


def describe_pointing(model: PointingModel) -> Json:
    """docs/unattended.md says what the letters are."""
    terms = [
        {
            "name": name,
            "arcsec": round(mean, 3),
            "sigma_arcsec": round(math.sqrt(variance), 3),
            "axis1": one,
            "axis2": two,
        }
        for name, mean, variance, (one, two) in zip(
            TERMS[model.axes], model.means[0].tolist(), model.variances().tolist(), _FORMULAS, strict=True
        )
    ]
    residuals = []
    for time_s, *pairs in model.fixes[1:].tolist():
        axes_rad, zenithward, offset, foreseen = map(complex, pairs[::2], pairs[1::2], strict=True)
        residuals.append(
            {
                "time": iso_time(round(time_s * 1e9)),
                "a_deg": round(math.degrees(axes_rad.real) % 360, 4),
                "b_deg": round(math.degrees(axes_rad.imag), 4),
                "offset_arcsec": named_pair(offset),
                "residual_arcsec": named_pair(offset - terms_for(axes_rad, zenithward) @ model.means[0]),
                "surprise_arcsec": named_pair(offset - foreseen),
            }
        )
    since_change = model.passes - round(model.first_passes[0])
    return {
        "axes": model.axes,
        "passes": model.passes,
        "passes_since_change": since_change,
        "terms": terms,
        "residuals": residuals,
    }
