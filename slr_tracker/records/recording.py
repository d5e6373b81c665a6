"""The files of one recording. docs/records.md describes the format."""

import dataclasses
import json
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.cpf import PositionTable
from slr_tracker.guidance.orbits.elements import Elements
from slr_tracker.guidance.orbits.ephemeris import Ephemeris
from slr_tracker.guidance.scan import ScanPattern
from slr_tracker.messages import Frame, Report, iso_time
from slr_tracker.records.state import code_fingerprint
from slr_tracker.records.telemetry import Begin

Json = dict[str, Any]
ABOUT, JOURNAL, STATE, KEEP = "recording.json", "journal.jsonl", "state.bin", "KEEP"
SENSOR_FILES = {"dark": "dark.fits", "gain": "gain.fits", "mask": "mask.fits"}
_PREDICTIONS: dict[str, Any] = {"table": PositionTable, "elements": Elements}
_TUPLES: dict[str, Any] = {"report": Report, "scan": ScanPattern}


def frame_file(index: int) -> str:
    return f"frames/{index:06d}.fits"


class RecordingWriter:
    def __init__(self, folder: Path, begin: Begin, cause: str) -> None:
        (folder / "frames").mkdir(parents=True)
        self.folder, self.frames, self.size_bytes = folder, 0, 0
        self._about: Json = {
            "format": 1,
            "name": folder.name,
            "cause": cause,
            "start": iso_time(begin.message.sent_ns),
            "message": begin.message.as_dict(),
            "settings": begin.settings.model_dump(mode="json"),
            "prediction": _encode(begin.prediction),
            "model_sha256": begin.model_sha256,
            "code_sha256": code_fingerprint(),
        }
        self._write_about()
        with (folder / STATE).open("wb") as file:
            pickle.dump([pickle.PickleBuffer(part) for part in begin.state], file, 5)
            self.size_bytes += file.tell()
        for name, file_name in SENSOR_FILES.items():
            if (pixels := getattr(begin.sensor, name)) is not None:
                self._write_fits(file_name, pixels, {})
        self._journal = (folder / JOURNAL).open("w", buffering=1)

    def add_entry(self, name: str, now_ns: int, arguments: Json, who: str | None) -> None:
        if name == "observe":
            frame: Frame = arguments["frame"]
            self._write_fits(frame_file(self.frames), frame.pixels, _cards(frame))
            arguments = {key: value for key, value in vars(frame).items() if key != "pixels"}
            self.frames += 1
        self.add_line({"do": name, "ns": now_ns, "with": _encode(arguments)} | ({"who": who} if who else {}))

    def add_line(self, line: Json) -> None:
        self.size_bytes += self._journal.write(json.dumps(line) + "\n")

    def close(self) -> None:
        self._journal.close()
        self._about |= {"frames": self.frames, "bytes": self.size_bytes}
        self._write_about()

    def _write_about(self) -> None:
        draft = self.folder / f"{ABOUT}.new"
        draft.write_text(json.dumps(self._about, indent=1))
        draft.replace(self.folder / ABOUT)

    def _write_fits(self, name: str, pixels: np.ndarray, cards: Json) -> None:
        from astropy.io import fits

        with (self.folder / name).open("wb") as file:
            # Astropy would otherwise swap the bytes in place, under the eyes of the console.
            fits.PrimaryHDU(pixels.copy(), fits.Header(cards)).writeto(file, output_verify="ignore")
        self.size_bytes += (self.folder / name).stat().st_size


def _cards(frame: Frame) -> Json:
    stamped = frame.stamp_ns is not None
    start_ns = frame.arrived_ns - round(frame.exposure_s * 1e9) if frame.stamp_ns is None else frame.stamp_ns
    cards = {"DATE-OBS": iso_time(start_ns)[:-1], "EXPTIME": frame.exposure_s, "FRAMENO": frame.number}
    cards |= {"TIMESRC": frame.time_source if stamped else "arrival"}
    cards |= {"ROWORDER": "BOTTOM-UP" if frame.bottom_up else "TOP-DOWN"}
    if frame.binning:
        cards |= dict(zip(("XBINNING", "YBINNING"), frame.binning, strict=True))
    if frame.binning and frame.origin_px:
        cards |= {
            "XORGSUBF": frame.origin_px[0] // frame.binning[0],
            "YORGSUBF": frame.origin_px[1] // frame.binning[1],
        }
    return cards


def read_about(folder: Path) -> Json:
    try:
        about = json.loads((folder / ABOUT).read_bytes())
        if about["format"] > 1:
            raise Refusal(f"{folder}: recorded by a newer slr-tracker; upgrade")
        return about | {key: about[key] for key in ("name", "cause", "start", "message", "settings")}
    except (OSError, ValueError, KeyError, TypeError):
        raise Refusal(f"{folder / ABOUT}: missing or damaged") from None


def read_journal(folder: Path) -> Iterator[Json]:
    """A last line that a crash has cut short is left out."""
    with (folder / JOURNAL).open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.endswith(b"\n"):
                    yield json.loads(line)
            except ValueError:
                raise Refusal(f"{folder / JOURNAL}: line {number} is damaged") from None


def _encode(value: Any) -> Any:
    if isinstance(value, complex):
        return {"$complex": [value.real, value.imag]}
    if isinstance(value, np.ndarray):
        return {"$array": value.tolist()}
    if isinstance(value, Ephemeris):
        kind = next(name for name, kind in _PREDICTIONS.items() if isinstance(value.prediction, kind))
        fields = dataclasses.asdict(value.prediction) | {"ut1_minus_utc_s": value.ut1_minus_utc_s}
        return {f"${kind}": _encode(fields)}
    for name, kind in _TUPLES.items():
        if isinstance(value, kind):
            return {f"${name}": _encode(value._asdict())}
    return {key: _encode(part) for key, part in value.items()} if isinstance(value, dict) else value


def decode(value: Any, settings: Settings) -> Any:
    """The arguments of an entry. `settings` say where a prediction is seen from."""
    if isinstance(value, list):
        return tuple(value)
    if not isinstance(value, dict):
        return value
    fields = {key: decode(part, settings) for key, part in value.items()}
    tag = next(iter(fields), "")
    inner: Any = fields.get(tag)
    if tag == "$complex":
        return complex(*inner)
    if tag == "$array":
        return np.array(inner)
    if tag.startswith("$") and tag[1:] in _TUPLES:
        return _TUPLES[tag[1:]](**inner)
    if tag.startswith("$") and tag[1:] in _PREDICTIONS:
        ut1_minus_utc_s = inner.pop("ut1_minus_utc_s")
        return Ephemeris(_PREDICTIONS[tag[1:]](**inner), settings, ut1_minus_utc_s)
    return fields
