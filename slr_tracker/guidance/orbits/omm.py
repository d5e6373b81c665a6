"""CCSDS Orbit Mean-elements Messages as XML, JSON, CSV or key = value text."""

import csv
import json
import math
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from xml.etree import ElementTree

from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.elements import (
    OTHER_THEORY,
    Elements,
    damaged,
    mean_motion_rad_min,
    unless_all_damaged,
)
from slr_tracker.messages import parse_time

MARK = re.compile(r"MEAN[_ ]MOTION", re.IGNORECASE)


def parse_omm(text: str, origin: str) -> list[Elements]:
    sets: list[Elements] = []
    try:
        for told in _records(text.strip()):
            record = {_key(key): str(value).strip() for key, value in told.items() if key and value is not None}
            try:
                sets.append(_elements(record, origin))
            except (KeyError, ValueError) as error:
                cause = f"record {len(sets) + 1}: {error.args[0]}{' is missing' * isinstance(error, KeyError)}"
                name, number = record.get("OBJECT_NAME", ""), record.get("NORAD_CAT_ID", "")
                sets.append(damaged(origin, name, number or name, cause))
    except json.JSONDecodeError as error:
        raise Refusal(f"{origin}: line {error.lineno}: its JSON is damaged or cut short ({error.msg})") from None
    except (ValueError, RecursionError, csv.Error, ElementTree.ParseError) as error:
        raise Refusal(f"{origin}: record {len(sets) + 1}: {error}") from None
    if not sets:
        raise Refusal(f"{origin}: holds no element set")
    return unless_all_damaged(sets)


def _key(text: str) -> str:
    return "_".join(text.upper().split())


def _records(text: str) -> Iterator[dict[str, Any]]:
    if text[0] == "<":
        for segment in ElementTree.fromstring(text).iterfind(".//{*}segment"):
            yield {node.tag.rpartition("}")[2]: node.text or "" for node in segment.iter()}
    elif text[0] in "[{":
        parsed = json.loads(text)
        for each in parsed if isinstance(parsed, list) else [parsed]:
            yield each if isinstance(each, dict) else {}
    elif re.search(r"^[ \t]*MEAN_MOTION[ \t]*=", text, re.MULTILINE | re.IGNORECASE):
        for message in filter(MARK.search, re.split("CCSDS_OMM_VERS", text, flags=re.IGNORECASE)):
            pairs = (line.split("=", 1) for line in message.splitlines() if "=" in line)
            yield {key: value.partition("[")[0] for key, value in pairs}
    else:
        # A spreadsheet may add a title, empty rows and its own separator.
        lines = [line for line in text.splitlines() if line.strip(',;\t "') and not line.startswith("#")]
        header = next(n for n, line in enumerate(lines) if MARK.search(line))
        separator = max(",;\t|", key=lines[header].count)
        rows = (line for line in lines[header + 1 :] if line != lines[header])
        for row in csv.DictReader([lines[header], *rows], delimiter=separator, skipinitialspace=True, restval=""):
            if any(row.get(None) or ()):
                raise ValueError("it has more fields than the header")
            yield row


def _elements(record: dict[str, str], origin: str) -> Elements:
    for key, supported in (
        ("MEAN_ELEMENT_THEORY", ("SGP4", "SGP/SGP4")),
        ("TIME_SYSTEM", ("UTC",)),
        ("REF_FRAME", ("TEME",)),
    ):
        if (record.get(key) or supported[0]).upper() not in supported:
            raise ValueError(f"{key} is {record[key]}; only {supported[0]} is supported")

    def number(key: str, low: float, high: float) -> float:
        try:
            # No element has thousands, so a comma can only be the decimal mark.
            value = float(record[key].replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise ValueError(f"{key} is {record[key][:40]!r}; it should be a number from {low:g} to {high:g}")
        return value

    def angle_rad(key: str) -> float:
        return math.radians(number(key, -360, 360))

    catalogue_number = re.sub(
        r"\.0+$", "", record.get("NORAD_CAT_ID") or record.get("OBJECT_ID") or record["OBJECT_NAME"]
    )
    if not re.fullmatch(r"[\w -]+", catalogue_number):
        raise ValueError(f"NORAD_CAT_ID is {catalogue_number[:40]!r}; it should be a whole number without separators")
    epoch_ns = _epoch_ns(record["EPOCH"])
    return Elements(
        origin=origin,
        name=record.get("OBJECT_NAME") or catalogue_number,
        numbers=(catalogue_number, record.get("OBJECT_ID") or catalogue_number),
        first_ns=epoch_ns,
        last_ns=epoch_ns,
        drag=number("BSTAR", -100, 100),
        eccentricity=number("ECCENTRICITY", 0, 1),
        perigee_rad=angle_rad("ARG_OF_PERICENTER"),
        inclination_rad=angle_rad("INCLINATION"),
        anomaly_rad=angle_rad("MEAN_ANOMALY"),
        motion_rad_min=mean_motion_rad_min(number("MEAN_MOTION", 0.001, 20)),
        node_rad=angle_rad("RA_OF_ASC_NODE"),
        fault=OTHER_THEORY if record.get("EPHEMERIS_TYPE", "").startswith("4") else None,
    )


def _epoch_ns(text: str) -> int:
    try:
        if by_day := re.fullmatch(r"(\d{4}-\d{3})(T.*)", text):
            text = f"{datetime.strptime(by_day[1], '%Y-%j').date()}{by_day[2]}"
        # A spreadsheet drops the seconds, and a low satellite flies 7 km in each.
        if text.count(":") >= 2:
            return parse_time(text)
    except ValueError:
        pass
    raise ValueError(f"EPOCH is {text[:40]!r}; it should be like 2024-05-08T08:42:20.237")
