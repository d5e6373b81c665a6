"""Damage a good file of each kind that we parse ourselves. It must be read or refused, and never crash."""

import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slr_tracker.config.file import load_settings
from slr_tracker.config.first import first_configuration
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.prediction import summarise
from slr_tracker.session.orbit_files import read_predictions
from slr_tracker.sources.files import read_pictures
from slr_tracker.sources.fits import is_unfinished
from slr_tracker.sources.header import decode_frame, encode_frame
from tests.sources.test_formats import ser_bytes
from tests.sources.test_frames import PIXELS, fits_bytes
from tests.support import cpf_text

TLE = """OURS
1 99999U 26001A   26073.00000000  .00000000  00000-0  00000-0 0    02
2 99999  50.0000  10.0000 0010000  20.0000  30.0000 12.40000000    07
"""
OMM = {"OBJECT_NAME": "OURS", "NORAD_CAT_ID": "1", "EPOCH": "2026-03-14T00:00:00", "MEAN_MOTION": "12.4", "BSTAR": "0"}
OMM |= dict.fromkeys(("ECCENTRICITY", "INCLINATION", "RA_OF_ASC_NODE", "ARG_OF_PERICENTER", "MEAN_ANOMALY"), "0.01")
CARDS = {"DATE_OBS": "2026-03-14", "UT": "21:30:00", "EXPTIME": 0.1, "XBINNING": 1, "YBINNING": 1, "BAYERPAT": "RGGB"}


def frames(path):
    is_unfinished(path)
    return [picture.as_frame(0, 0) for picture in read_pictures(path)]


def orbits(path):
    for prediction in (found := read_predictions(path)):
        with suppress(Refusal):
            prediction.check(prediction.first_ns, 7)
    return summarise(found)


SAMPLES = {
    "a.fits": (fits_bytes(PIXELS[:4, :4], **CARDS), frames),
    "a.ser": (ser_bytes(np.ones((2, 4, 4), "u2"), colour=8), frames),
    "a.cpf": (cpf_text("ours", 1, 1e6).encode(), orbits),
    "a.tle": (TLE.encode(), orbits),
    "a.kvn": ("\n".join(["CCSDS_OMM_VERS = 2.0", *map(" = ".join, OMM.items())]).encode(), orbits),
    "a.csv": (f"{','.join(OMM)}\n{','.join(OMM.values())}".encode(), orbits),
    "a.json": (str([OMM]).replace("'", '"').encode(), orbits),
    "a.toml": (first_configuration("indi", None, "pwi4", None).encode(), load_settings),
    "header": (
        encode_frame(PIXELS[:4, :4], 0, 0, 0.1)[0],
        lambda path: decode_frame([path.read_bytes(), bytes(32)], 0, 0),
    ),
}
NASTY = [
    b"nan",
    b"inf",
    b"-",
    b"1e999",
    b"9" * 25,
    b"0",
    b"\n",
    b" ",
    b"\0",
    b"\xff\xff\xff\x7f",
    b"[",
    b'"',
    "²".encode(),
]
wounds = st.lists(
    st.tuples(st.integers(0, 1499), st.integers(0, 8), st.sampled_from(NASTY) | st.binary(max_size=3)),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    (content, read), path = SAMPLES[name], tmp_path / name
    path.write_bytes(content)
    assert read(path)

    @settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 80)))
    @given(wounds, st.booleans())
    def damage(wounds, in_place):
        damaged = bytearray(content)
        for place, length, new in wounds:
            place %= len(content)
            damaged[place : place + (len(new) if in_place else length)] = new
        path.write_bytes(damaged)
        with suppress(Refusal):
            read(path)

    damage()
