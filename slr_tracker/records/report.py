"""One HTML page on a pass or a night. It has no scripts and needs no other file."""

import base64
import math
import statistics
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from pathlib import Path

import jinja2

from slr_tracker.errors import NotFound
from slr_tracker.messages import Json, parse_time, utc_moment
from slr_tracker.records.figures import FIGURES, TERMS
from slr_tracker.records.history_reader import MOST_EVENTS, HistoryReader

_CHARTS = (
    ("Error of the locked frames, arcseconds RMS", {"error_arcsec": ""}),
    ("Photons a second", {"count_rate_s": "counted", "noise_rate_s": "noise"}),
    ("Share of frames locked", {"locked_share": ""}),
    ("Brightness, signal-to-noise ratio", {"snr": ""}),
    ("Offset, arcseconds", {"axis1_arcsec": "axis 1", "axis2_arcsec": "axis 2"}),
    ("Time bias, ms", {"time_bias_ms": "estimate", "time_bias_sigma_ms": "its standard deviation"}),
    ("Latency from arrival, ms", {"latency_ms": "mean", "latency_most_ms": "worst"}),
)
_WIDTH, _HEIGHT = 400, 90
_THUMBNAILS, _MOST_PASSES = 12, 1000


def report_pass(reader: HistoryReader, number: int) -> str:
    one = _described(reader, number)
    return _render(f"Pass {number}: {one['target_id'] or 'unnamed target'}", [one], [])


def report_night(reader: HistoryReader, evening: date, longitude_deg: float | None) -> str:
    """From noon to noon: at the site if its longitude is known, else by this computer's clock."""
    if not 1970 < evening.year < 2200:
        raise NotFound(f"there is no night of {evening}")
    noons = (datetime.combine(evening + timedelta(n), time(12), _zone(longitude_deg)) for n in (0, 1))
    start_ns, end_ns = (round(noon.timestamp()) * 10**9 for noon in noons)
    passes = [_described(reader, each["id"]) for each in reversed(reader.passes(start_ns, end_ns, limit=_MOST_PASSES))]
    between = [event for event in reversed(reader.events(start_ns, end_ns, limit=10_000)) if event["pass"] is None]
    return _render(f"Night of {evening}", passes, between[:MOST_EVENTS])


def newest_night(reader: HistoryReader, longitude_deg: float | None) -> date:
    if not (newest := reader.passes(limit=1)):
        raise NotFound("the history has no pass yet")
    return night_of(newest[0]["start"], longitude_deg)


def night_of(moment: str, longitude_deg: float | None) -> date:
    """The date of its evening."""
    return (utc_moment(parse_time(moment)).astimezone(_zone(longitude_deg)) - timedelta(hours=12)).date()


def _zone(longitude_deg: float | None) -> tzinfo | None:
    return None if longitude_deg is None else timezone(timedelta(minutes=round(4 * math.remainder(longitude_deg, 360))))


def _described(reader: HistoryReader, number: int) -> Json:
    one = reader.one_pass(number)
    series = one["series"]
    pictures = reader.thumbnails(number, _THUMBNAILS)
    return one | {
        "charts": list(filter(None, (_chart(title, names, series) for title, names in _CHARTS))),
        "thumbnails": [each | {"png": base64.b64encode(each["png"]).decode()} for each in pictures],
    }


def _chart(title: str, names: dict[str, str], series: Json) -> Json | None:
    if not (known := [value for name in names for value in series.get(name, []) if value is not None]):
        return None
    times_s, low, high = series["time_s"], min(0, *known), max(0, *known)
    usual_step_s = statistics.median([b - a for a, b in zip(times_s, times_s[1:], strict=False)] or [1])
    lines = {}
    for name, label in names.items():
        path, last_s = [], -math.inf
        for time_s, value in zip(times_s, series[name], strict=True):
            if value is not None:
                x = _WIDTH * (time_s - times_s[0]) / max(times_s[-1] - times_s[0], 1)
                place = f"{x:.1f} {_HEIGHT * (high - value) / (high - low or 1):.1f}"
                # A gap stays a gap, and a lone point shows as a dot.
                path.append(f"L{place}" if time_s - last_s < 1.9 * usual_step_s else f"M{place}h0")
                last_s = time_s
        lines[label] = "".join(path)
    return {"title": title, "low": low, "high": high, "lines": lines}


def _render(title: str, passes: list[Json], events: list[Json]) -> str:
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    known = {"figures": FIGURES, "terms": TERMS, "size": (_WIDTH, _HEIGHT), "most_events": MOST_EVENTS}
    return pages.get_template("report.html").render(title=title, passes=passes, events=events, **known)
