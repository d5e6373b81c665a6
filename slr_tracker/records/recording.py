"""The files of one recording. docs/records.md describes the format."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.files import write_whole
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.messages import Frame, Json, iso_time
from slr_tracker.records.telemetry import Begin
from slr_tracker.session.entry import Entry
from slr_tracker.wire.values import adapter

FORMAT = 2
ABOUT, JOURNAL, CHECKPOINT, KEEP = "recording.json", "journal.jsonl", "checkpoint.npz", "KEEP"
SENSOR_FILES = {"dark": "dark.fits", "gain": "gain.fits", "mask": "mask.fits"}
_CORE = ("detection", "guidance", "session", "tracking", "wire")


def frame_file(index: int) -> str:
    return f"frames/{index:06d}.fits"


@cache
def code_fingerprint() -> str:
    """A checkpoint is no format: only the code that wrote it reads it."""
    files = sorted(file for name in _CORE for file in (Path(__file__).parents[1] / name).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class RecordingWriter:
    def __init__(self, folder: Path, begin: Begin, cause: str) -> None:
        (folder / "frames").mkdir(parents=True)
        self.folder, self.frames = folder, 0
        self._about: Json = {
            "format": FORMAT,
            "name": folder.name,
            "cause": cause,
            "start": iso_time(begin.message.sent_ns),
            "message": begin.message.as_dict(),
            "settings": begin.settings,
            "orbits": adapter(Catalogue).dump_python(begin.orbits),
            "model_sha256": begin.model_sha256,
            "code_sha256": code_fingerprint(),
        }
        write_whole(folder / ABOUT, json.dumps(self._about).encode())
        np.savez(folder / CHECKPOINT, *begin.checkpoint)
        self.size_bytes = sum((folder / name).stat().st_size for name in (ABOUT, CHECKPOINT))
        for name, file_name in SENSOR_FILES.items():
            if (pixels := getattr(begin.sensor, name)) is not None:
                self._write_fits(file_name, pixels, {})
        self._journal = (folder / JOURNAL).open("w", buffering=1)

    def add_entry(self, entry: Entry) -> None:
        if entry.pixels is not None:
            self._write_fits(frame_file(self.frames), entry.pixels, _cards(Frame(entry.pixels, **entry.body)))
            self.frames += 1
        line = {"do": entry.name, "ns": entry.now_ns, "with": entry.body or {}}
        self.add_line(line | {key: value for key, value in (("who", entry.who), ("sent_ns", entry.sent_ns)) if value})

    def add_line(self, line: Json) -> None:
        self.size_bytes += self._journal.write(json.dumps(line) + "\n")

    def close(self) -> None:
        self._journal.close()
        write_whole(
            self.folder / ABOUT, json.dumps(self._about | {"frames": self.frames, "bytes": self.size_bytes}).encode()
        )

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
        if about["format"] > FORMAT:
            raise Refusal(f"{folder}: recorded by a newer slr-tracker; upgrade")
        return about | {key: about[key] for key in ("name", "cause", "start", "message", "settings")}
    except OSError, ValueError, KeyError, TypeError:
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


def read_checkpoint(folder: Path) -> list[np.ndarray]:
    try:
        with np.load(folder / CHECKPOINT, allow_pickle=False) as parts:
            if sum(member.file_size for member in parts.zip.infolist()) > (folder / CHECKPOINT).stat().st_size:
                raise ValueError("it is compressed")
            return list(parts.values())
    except (OSError, ValueError, TypeError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile) as error:
        raise Refusal(str(error)) from None
