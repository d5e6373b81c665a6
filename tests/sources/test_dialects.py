"""Files as other programs really write them."""

import gzip
import struct
import tracemalloc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from astropy.io import fits

from slr_tracker.config.settings import OpticsSettings, SourceSettings
from slr_tracker.errors import Refusal
from slr_tracker.guidance.aim import Aim
from slr_tracker.guidance.optics import Geometry
from slr_tracker.guidance.timing import FrameClock
from slr_tracker.messages import iso_time
from slr_tracker.sources.files import read_pictures
from tests.sources.test_formats import START_TICKS, ser_bytes


def picture(tmp_path, cards, shape=(20, 20)):
    fits.writeto(tmp_path / "a.fits", np.zeros(shape, "u2"), fits.Header(cards), overwrite=True)
    return next(read_pictures(tmp_path / "a.fits"))


def aim_in(picture, **optics):
    aim, scale = Aim(), ((1, 0), (0, 1))
    settings = OpticsSettings(arcsec_per_px=scale, binning=(1, 1), origin_px=(0, 0), **optics)
    aim.update(settings, Geometry.of(picture.as_frame(0, 0)), None, 0j)
    return aim.inhibit.code if aim.inhibit else aim.place_px


@pytest.mark.parametrize(("codec", "form"), [("rawvideo", "yuyv422"), ("ffv1", "yuv420p"), ("rawvideo", "pal8")])
def test_video_keeps_every_level_of_a_dark_sky(tmp_path, codec, form):
    luma = np.arange(256, dtype="u1").reshape(16, 16).repeat(2, 0).repeat(2, 1)
    colourless, palette = np.full_like(luma, 128), np.arange(256, dtype="u1")[:, None].repeat(4, 1)
    palette[:, 0] = 255
    planes = {
        "yuyv422": np.dstack([luma, colourless]),
        "yuv420p": np.vstack([luma, colourless[:16]]),
        "pal8": (luma, palette),
    }
    with av.open(str(tmp_path / "a.avi"), "w") as file:
        stream = file.add_stream(codec, 25, width=32, height=32, pix_fmt=form)
        frame = av.VideoFrame.from_ndarray(planes[form], form)
        frame.pts, frame.time_base = 0, Fraction(1, 25)
        file.mux(stream.encode(frame) + stream.encode())
    assert (next(read_pictures(tmp_path / "a.avi")).pixels == luma).all()


@pytest.mark.parametrize(("cards", "aim_px"), [({"DET-BIN1": 2}, 100 + 100j), ({}, 50 + 50j)], ids=["pyobs", "sbig"])
def test_the_origin_of_a_binned_subframe(tmp_path, cards, aim_px):
    cut = picture(tmp_path, cards | {"XBINNING": 2, "YBINNING": 2, "XORGSUBF": 100, "YORGSUBF": 100}, (200, 200))
    assert aim_in(cut, aim_px=(300.5, 300.5), frame_px=(1024, 1024)) == aim_px


def test_a_bottom_up_subframe_counts_from_its_last_row(tmp_path):
    cards = {"XBINNING": 1, "YBINNING": 1, "XORGSUBF": 0, "YORGSUBF": 10, "ROWORDER": "BOTTOM-UP"}
    cut, optics = picture(tmp_path, cards, (55, 100)), {"aim_px": (30, 79), "frame_px": (100, 100)}
    assert aim_in(cut, bottom_up=True, **optics) == 30 + 44j and aim_in(cut, bottom_up=False, **optics) == "geometry"


@pytest.mark.parametrize(
    ("cards", "start"),
    [
        ({"TIME-OBS": "22:51:59.684"}, "22:51:59.684"),
        ({"DATE-AVG": "2026-03-14T22:51:59.734", "EXPTIME": 0.1}, "22:51:59.684"),
        ({"TIME-OBS": "23:51:59.684"}, "22:51:59.000"),
        ({"TIMESYS": "TT(TAI)"}, "22:50:49.816"),
        ({"TIMESYS": "TDB"}, "22:50:49.816"),
        ({"TIMESYS": "LOCAL"}, None),
    ],
    ids=str,
)
def test_fits_times_with_the_fraction_elsewhere_or_in_another_scale(tmp_path, cards, start):
    stamp_ns = picture(tmp_path, {"DATE-OBS": "2026-03-14T22:51:59"} | cards).stamp_ns
    assert (stamp_ns and iso_time(stamp_ns)[11:23]) == start


@pytest.mark.parametrize("trailer_is_local", [True, False])
def test_ser_from_indi_and_with_local_times(tmp_path, trailer_is_local):
    content, zone_ticks = bytearray(ser_bytes(np.ones((2, 20, 20), "u1"))), 2 * 3600 * 10**7
    utc_ticks = START_TICKS - zone_ticks * trailer_is_local
    content[:14], content[162:178] = b"INDI-RECORDER\0", struct.pack("<2q", utc_ticks + zone_ticks, utc_ticks)
    (tmp_path / "a.ser").write_bytes(content)
    assert iso_time(next(read_pictures(tmp_path / "a.ser")).stamp_ns)[11:16] == (
        "19:30" if trailer_is_local else "21:30"
    )


def test_a_png_is_timed_by_its_arrival(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((20, 20), "u1"))
    frame = next(read_pictures(tmp_path / "a.png")).as_frame(0, 10**18)
    assert FrameClock().place(frame, SourceSettings(), 10**18) == (10**18, "arrival", None)


def header(**cards):
    return fits.Header({"SIMPLE": True, "BITPIX": 16} | cards).tostring().encode()


BOMBS = {
    "zeros": b"",
    "no END": header(NAXIS=0)[:160],
    "no image": header(NAXIS=0),
    "too large": header(NAXIS=2, NAXIS1=40_000, NAXIS2=40_000),
    "a long row": header(NAXIS=1, NAXIS1=10**9),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_zipped_file_is_refused_before_it_is_unpacked(tmp_path, kind):
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress(BOMBS[kind]) + gzip.compress(bytes(10**7)) * 200)
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match="a.fits.gz"):
            next(read_pictures(tmp_path / "a.fits.gz"))
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
