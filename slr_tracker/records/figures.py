"""The figures of a pass. Each has one definition, over the rows of that pass's CSV, and is worked out only here."""

import math
import sqlite3
from typing import NamedTuple

from slr_tracker.messages import Json


class Figure(NamedTuple):
    label: str
    form: str
    definition: str


TERMS = (
    "A figure is worked out from the rows of its pass's CSV. A locked frame is a row with a `frame` and the `state` "
    "locked. A steered row is `valid`, with the `mode` guide. A row lasts from its `sent` to the next row's."
)
FIGURES = {
    "duration_s": Figure("Length", "{:.0f} s", "From the first row's `sent` to the last's."),
    "frames": Figure("Frames", "{}", "The rows with a `frame`."),
    "time_to_lock_s": Figure("Time to lock", "{:.1f} s", "From the first row to the first locked frame."),
    "locked_share": Figure("Locked", "{:.0%}", "The locked frames, as a share of the frames."),
    "steered_share": Figure("Steered", "{:.0%}", "How long the steered rows last, as a share of the length."),
    "error_rms_arcsec": Figure(
        "Pointing error",
        "{:.2f}″",
        "The RMS of `error_arcsec` over all steered, locked frames, with the pull-in, probes and seeing.",
    ),
    "error_median_arcsec": Figure("Median error", "{:.2f}″", "The median of the same."),
    "snr": Figure("SNR", "{:.1f}", "The median of `snr` over the locked frames."),
    "latency_ms": Figure("Latency", "{:.1f} ms", "The median of `latency_ms`."),
    "time_bias_ms": Figure("Time bias", "{:+z.1f} ms", "The last `orbit_bias_ms`."),
    "time_bias_sigma_ms": Figure("Its uncertainty", "{:.1f} ms", "The last `orbit_bias_sigma_ms`."),
    "time_to_echo_s": Figure(
        "Time to first echo", "{:.1f} s", "From the first row to the first with `echoes_found` 1 or `guided_by` echoes."
    ),
    "echoes": Figure("Echoes", "{:z.0f}", "The sum of `echo_count` less `echo_noise`, where `echoes_found` is 1."),
    "echo_rate_s": Figure("Return rate", "{:z.1f}/s", "Those echoes, over the sum of `echo_span_s` in the same rows."),
    "echoes_share": Figure(
        "On echoes", "{:.0%}", "How long the rows with `guided_by` echoes last, as a share of the length."
    ),
    "pointing": Figure("Pointing used", "{}", "The last `pointing`: what said where to look, until it was found."),
    "pointing_axis1_arcsec": Figure("Its axis 1", "{:+z.1f}″", "`pointing_axis1_arcsec` in that row."),
    "pointing_axis2_arcsec": Figure("Its axis 2", "{:+z.1f}″", "`pointing_axis2_arcsec` in that row."),
}


def _median(column: str) -> str:
    count = f"(SELECT count({column}) FROM own)"
    middle = f"WHERE {column} IS NOT NULL ORDER BY 1 LIMIT 2 - {count} % 2 OFFSET ({count} - 1) / 2"
    return f"(SELECT avg({column}) FROM (SELECT {column} FROM own {middle}))"


def _last(column: str, having: str = "") -> str:
    return f"(SELECT {column} FROM own WHERE {having or column} IS NOT NULL ORDER BY sent_ns DESC, id DESC LIMIT 1)"


_SUMS = {
    "frames": "count(frame)",
    "locked": "count(*) FILTER (WHERE is_locked)",
    "steered": "count(frame) FILTER (WHERE is_steered)",
    "steered_ns": "coalesce(sum(lasts_ns * is_steered), 0)",
    "first_lock_ns": "min(sent_ns) FILTER (WHERE is_locked)",
    "error_count": "count(steered_error)",
    "error_squares": "total(steered_error * steered_error)",
    "error_median_arcsec": _median("steered_error"),
    "snr": _median("locked_snr"),
    "latency_ms": _median("latency_ms"),
    "time_bias_ms": _last("orbit_bias_ms"),
    "time_bias_sigma_ms": _last("orbit_bias_sigma_ms"),
    "first_echo_ns": "min(sent_ns) FILTER (WHERE echoes_found OR guided_by = 'echoes')",
    "echoes": "sum((echo_count - echo_noise) * echoes_found)",
    "echo_span_s": "sum(echo_span_s * echoes_found)",
    "on_echoes_ns": "sum(lasts_ns) FILTER (WHERE guided_by = 'echoes')",
    **{name: _last(name, "pointing") for name in ("pointing", "pointing_axis1_arcsec", "pointing_axis2_arcsec")},
}
"""By the columns of `passes`, which keep them once the pass is over, since its messages may be deleted."""
_QUESTION = f"""
    WITH marked AS (
        SELECT *, frame IS NOT NULL AND state = 'locked' AS is_locked, valid AND mode = 'guide' AS is_steered
        FROM messages WHERE sent_ns BETWEEN :start_ns AND :end_ns AND pass = :id
    ), own AS (
        SELECT id, sent_ns, frame, is_locked, is_steered, guided_by, latency_ms, orbit_bias_ms, orbit_bias_sigma_ms,
        echo_count, echo_noise, echo_span_s, echoes_found, pointing, pointing_axis1_arcsec, pointing_axis2_arcsec,
        CASE WHEN is_locked THEN snr END AS locked_snr,
        CASE WHEN is_locked AND is_steered THEN error_arcsec END AS steered_error,
        lead(sent_ns) OVER (ORDER BY sent_ns, id) - sent_ns AS lasts_ns FROM marked
    ) SELECT {", ".join(_SUMS.values())} FROM own"""


def summed(row: Json, database: sqlite3.Connection) -> Json:
    """A row of `passes` with its sums. A pass of 0.2.0 that has lost messages keeps those that it has."""
    if row["summed"]:
        return row
    sums = dict(zip(_SUMS, database.execute(_QUESTION, row).fetchone(), strict=True))
    return row | {"summed": 1} | (sums if sums["frames"] >= (row["frames"] or 0) else {})


def figures(sums: Json) -> Json:
    """None for one that does not exist."""
    start_ns, length_ns = sums["start_ns"], sums["end_ns"] - sums["start_ns"]
    mean_square = _ratio(sums["error_squares"], sums["error_count"])
    steered = (sums["steered"], sums["frames"]) if sums["steered_ns"] is None else (sums["steered_ns"], length_ns)
    worked_out = sums | {
        "duration_s": length_ns / 1e9,
        "time_to_lock_s": sums["first_lock_ns"] and (sums["first_lock_ns"] - start_ns) / 1e9,
        "locked_share": _ratio(sums["locked"], sums["frames"]),
        "steered_share": _ratio(*steered),
        "error_rms_arcsec": mean_square and math.sqrt(mean_square),
        "time_to_echo_s": sums["first_echo_ns"] and (sums["first_echo_ns"] - start_ns) / 1e9,
        "echo_rate_s": _ratio(sums["echoes"], sums["echo_span_s"]),
        "echoes_share": _ratio(sums["on_echoes_ns"], length_ns),
    }
    return {name: worked_out[name] for name in FIGURES}


def as_text(values: Json) -> dict[str, str]:
    """As the report and the console print them."""
    return {name: "–" if values[name] is None else each.form.format(values[name]) for name, each in FIGURES.items()}


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if whole and part is not None else None
