import gzip
import io
import struct
import tracemalloc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from astropy.io import fits

from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time
from slr_tracker.sources.files import frame_files, read_pictures
from tests.running import cli, linux_only
from tests.sources.test_frames import PIXELS, fits_bytes, read
from tests.support import network, spot

START_TICKS = 639_091_206_322_500_000


def ser_bytes(frames, colour=0, flag=0, count=None, stamps=True):
    height, width = frames.shape[1:3]
    sizes = width, height, 8 * frames.itemsize, len(frames) if count is None else count
    notes = b"fps=25.00gain=100exp=12.50".rjust(120)
    header = struct.pack("<14s7i120s2q", b"LUCAM-RECORDER", 0, colour, flag, *sizes, notes, 0, START_TICKS)
    return header + frames.tobytes() + (START_TICKS + 400_000 * np.arange(len(frames) * stamps)).astype("<i8").tobytes()


def write_video(target, frames, format=None, codec="ffv1", pixel_format="gray16le"):
    with av.open(str(target), "w", format=format) as file:
        stream = file.add_stream(codec, 25, width=frames[0].shape[1], height=frames[0].shape[0], pix_fmt=pixel_format)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "gray16le" if pixels.itemsize == 2 else "gray")
            frame.pts, frame.time_base = number, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("order", ["<u2", ">u2"])
def test_ser_is_read_rightly_whatever_its_flag_says(tmp_path, rng, flag, order):
    frames = rng.normal(3000, 20, (3, 24, 40)).astype(order)
    pictures = read(tmp_path, ser_bytes(frames, flag=flag), "clip.SER")
    assert (np.array([picture.levelled() for picture in pictures]) == frames).all()
    assert [iso_time(picture.stamp_ns)[11:23] for picture in pictures] == [
        "21:30:32.250",
        "21:30:32.290",
        "21:30:32.330",
    ]
    assert pictures[0].exposure_s == 0.0125


def test_a_ser_capture_that_was_broken_off_gives_what_it_has(tmp_path):
    frames = np.ones((3, 24, 40, 3), np.uint8)
    assert len(read(tmp_path, ser_bytes(frames, 100, count=0, stamps=False)[:-9], "a.ser")) == 2
    with pytest.raises(Refusal, match="cut short after 3 of its 9"):
        read(tmp_path, ser_bytes(frames, 100, count=9), "a.ser")


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
def test_fits_of_every_depth(tmp_path, dtype):
    pixels = (PIXELS % 100).astype(dtype)
    levelled = read(tmp_path, fits_bytes(pixels))[0].levelled()
    assert (levelled == pixels).all() and levelled.dtype.isnative


@pytest.mark.parametrize("arrange", [np.array, lambda planes: np.array([planes]), np.dstack])
def test_colour_fits_is_one_frame(tmp_path, arrange):
    (picture,) = read(tmp_path, fits_bytes(arrange([PIXELS - 1, PIXELS, PIXELS + 1])))
    assert (picture.pixels == PIXELS).all()


@pytest.mark.parametrize(
    "cards",
    [
        {"DATE-END": "2026-03-14T21:30:32.29", "EXP_TIME": "0,04"},
        {"DATE_OBS": "2026/03/14 21:30:32.25 UTC", "EXPOSURE": (40, "[ms] exposure")},
        {"DATE-OBS": "2026-03-14", "UTSTART": "21:30:32.25", "ITIME": 0.04},
        {"MJD-OBS": 61113 + 77432.25 / 86400, "EXPTIME": 0.04},
        {"JD": 2461113.5 + 77432.25 / 86400, "EXPTIME": (0.04, "seconds")},
    ],
)
def test_more_spellings_of_time_and_exposure(tmp_path, cards):
    unit = fits.PrimaryHDU(PIXELS)
    unit.header.update(cards)
    unit.writeto(tmp_path / "a.fits")
    picture = next(read_pictures(tmp_path / "a.fits"))
    assert picture.exposure_s == pytest.approx(0.04) and abs(picture.stamp_ns - 1_773_523_832_250_000_000) < 100_000


def test_a_faint_spot_shows_through_a_bayer_mosaic(tmp_path, rng):
    pixels = (1000 + 10 * spot((96, 128), 70.3, 40.6, 12, rng) + np.tile([[400, 150], [150, 0]], (48, 64))).astype("u2")
    (found,) = network().detect(read(tmp_path, fits_bytes(pixels, BAYERPAT="RGGB"))[0].levelled(), 0.4)
    assert (found.x, found.y) == pytest.approx((70.3, 40.6), abs=0.6)


def test_a_tiff_stack_and_a_lossless_video_keep_every_frame(tmp_path):
    frames = [PIXELS + n for n in range(5)]
    cv2.imwritemulti(str(tmp_path / "a.TIF"), frames)
    write_video(tmp_path / "a.mkv", frames)
    for name in ("a.TIF", "a.mkv"):
        assert (np.array([picture.pixels for picture in read_pictures(tmp_path / name)]) == frames).all()
    assert [picture.stamp_ns for picture in read_pictures(tmp_path / "a.mkv")][:2] == [0, 40_000_000]


@pytest.mark.parametrize("name", ["a.mp4", "a.ser", "a.tiff", "a.bmp", "a.fits.gz"])
@pytest.mark.parametrize("content", [b"", b"not what its name says" * 20, None])
def test_what_is_not_a_frame_file_is_refused_by_name(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(Refusal, match=name):
        list(read_pictures(tmp_path / name))


def test_a_header_that_claims_too_much_is_refused_at_once(tmp_path):
    bmp, ser = cv2.imencode(".bmp", np.zeros((8, 8), "u1"))[1].tobytes(), ser_bytes(np.zeros((1, 8, 8), "u1"))
    sides = struct.pack("<ii", 20000, 20000)
    for name, content in {"a.bmp": bmp[:18] + sides + bmp[26:], "a.ser": ser[:26] + sides + ser[34:]}.items():
        (tmp_path / name).write_bytes(content)
        assert "limit of 128 megapixels" in cli("inspect", tmp_path / name, status=2).stderr


@linux_only
@pytest.mark.parametrize("name", ["a.fits", "a.ser"])
def test_a_cube_larger_than_memory_streams(tmp_path, name):
    """Windows would really write this file's terabyte."""
    header = ser_bytes(np.zeros((1, 500, 500), "u1"), count=4_000_000)[:178]
    if name == "a.fits":
        header = fits.PrimaryHDU(np.zeros((2, 500, 500), "u1")).header
        header["NAXIS3"] = 4_000_000
        header = header.tostring().encode()
    with (tmp_path / name).open("wb") as file:
        file.write(header)
        file.truncate(len(header) + 10**12 + 2880)
    tracemalloc.start()
    pictures = read_pictures(tmp_path / name)
    shapes = {next(pictures).pixels.shape for _ in range(50)}
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (tmp_path / name).unlink()
    assert shapes == {(500, 500)} and peak_bytes < 20e6


def test_a_folder_of_nights_is_read_night_by_night(tmp_path):
    for name in ("10/1.fits", "9/2.fits", "9/10.fits", "9/film.avi"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in frame_files(tmp_path)] == ["2.fits", "10.fits", "1.fits"]


def test_seconds_written_as_sixty_are_the_next_minute(tmp_path):
    content = fits_bytes(PIXELS, **{"DATE-OBS": "2026-12-31T23:59:60.000"})
    assert iso_time(read(tmp_path, content)[0].stamp_ns) == "2027-01-01T00:00:00.000000Z"


def test_an_exposure_with_a_comma_and_no_quotes(tmp_path):
    content = fits_bytes(PIXELS, EXPTIME=987).replace(b"987", b"0,2", 1)
    assert read(tmp_path, content)[0].exposure_s == 0.2


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_what_follows_the_declared_image_is_never_read(tmp_path, name):
    fits.writeto(file := io.BytesIO(), PIXELS)
    content, zeros = file.getvalue(), bytes(30_000_000)
    (tmp_path / name).write_bytes(
        gzip.compress(content) + gzip.compress(zeros) * 99 if "gz" in name else content + zeros
    )
    tracemalloc.start()
    (picture,) = read_pictures(tmp_path / name)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (picture.pixels == PIXELS).all() and peak_bytes < 10e6
