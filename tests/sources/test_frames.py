import io
import json
import os
import select
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
import zmq
from astropy.io import fits

from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time
from slr_tracker.sources.files import frame_files, read_pictures
from slr_tracker.sources.folder import FolderSource
from slr_tracker.sources.header import decode_frame, encode_frame
from slr_tracker.sources.stream import StreamSource
from tests.running import IS_WINE

PIXELS = (np.arange(48 * 60).reshape(48, 60) + 40000).astype(np.uint16)


def fits_bytes(pixels=PIXELS, unit=fits.PrimaryHDU, **cards):
    file, header = io.BytesIO(), fits.Header({key.replace("_", "-"): value for key, value in cards.items()})
    fits.HDUList([fits.PrimaryHDU()] * (unit is not fits.PrimaryHDU) + [unit(pixels, header)]).writeto(file)
    return file.getvalue()


def read(tmp_path, content, name="frame.FITS"):
    (tmp_path / name).write_bytes(content)
    return list(read_pictures(tmp_path / name))


@pytest.mark.parametrize("unit", [fits.PrimaryHDU, fits.ImageHDU, fits.CompImageHDU])
def test_pixels_come_back_as_stored_from_images_and_cubes(tmp_path, unit):
    assert (read(tmp_path, fits_bytes(unit=unit, ROWORDER="BOTTOM-UP"))[0].pixels == PIXELS).all()
    cube = np.array([PIXELS + n for n in range(4)])
    assert (np.array([picture.pixels for picture in read(tmp_path, fits_bytes(cube, unit))]) == cube).all()


def test_a_deep_png_keeps_its_depth(tmp_path):
    assert (read(tmp_path, cv2.imencode(".png", PIXELS)[1].tobytes(), "é.PNG")[0].pixels == PIXELS).all()


@pytest.mark.parametrize(
    ("cards", "start"),
    [
        ({"DATE_OBS": "2026-03-14T21:30:32.25"}, "21:30:32.250"),
        ({"DATE_OBS": "2026-03-14", "TIME_OBS": "21:30:32.25"}, "21:30:32.250"),
        ({"DATE_AVG": "2026-03-14T21:30:33.25", "EXPOSURE": 2}, "21:30:32.250"),
        ({"DATE_OBS": "2026-03-14T21:30:50.25", "TIMESYS": "GPS"}, "21:30:32.250"),
        ({"DATE_OBS": "2026-03-14T21:31:09.25", "TIMESYS": "TAI"}, "21:30:32.250"),
        ({"DATE_OBS": "2026-03-14", "DATE": "2026-03-14T21:30:32"}, None),
    ],
)
def test_the_start_of_the_exposure_in_its_spellings(tmp_path, cards, start):
    stamp_ns = read(tmp_path, fits_bytes(**cards))[0].stamp_ns
    assert (stamp_ns and iso_time(stamp_ns)[11:23]) == start


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"hello", "not a FITS file"),
        (fits_bytes()[:4000], "cut short"),
        (fits_bytes(None), "holds no image"),
        (fits_bytes().replace(b"       60", b"900000000", 1), "more than the limit"),
    ],
    ids=["text", "short", "empty", "huge"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    with pytest.raises(Refusal, match=f"frame.FITS: .*{cause}"):
        read(tmp_path, content)


def test_a_folder_is_read_in_natural_order_without_its_other_files(tmp_path):
    for name in ("f10.fits", "F9.FIT", "f100.fits.fz", "notes.txt", "._f1.fits", "f9.png"):
        (tmp_path / name).touch()
    assert [path.name for path in frame_files(tmp_path)] == ["F9.FIT", "f10.fits", "f100.fits.fz"]


def taken(source, wait_s=5.0):
    return source.take() if select.select([source.waitable], [], [], wait_s)[0] else None


def test_files_from_before_the_start_are_never_read(tmp_path):
    (tmp_path / "old.fits").write_bytes(fits_bytes())
    with closing(FolderSource(tmp_path)) as source:
        (tmp_path / "old.fits").chmod(0o600)
        (tmp_path / "old.fits").rename(tmp_path / "renamed.fits")
        assert taken(source, 0.3) is None
        (tmp_path / "new.part").write_bytes(fits_bytes(PIXELS + 1))
        (tmp_path / "new.part").rename(tmp_path / "new.fits")
        assert (taken(source).pixels == PIXELS + 1).all()


@pytest.mark.parametrize("preallocated", [False, True])
def test_a_half_written_file_is_read_once_when_whole(tmp_path, preallocated):
    content = fits_bytes(PIXELS[:47])
    with closing(FolderSource(tmp_path)) as source, (tmp_path / "frame.fits").open("wb", buffering=0) as file:
        if preallocated:
            os.ftruncate(file.fileno(), len(content))
        for start, stop in ((0, 1000), (1000, 5000)):
            file.write(content[start:stop])
            assert taken(source, 0.25) is None
        file.write(content[5000:-120])
        time.sleep(0.1)
        file.write(content[-120:])
        assert (taken(source).pixels == PIXELS[:47]).all()
        assert taken(source, 0.3) is None and source.bad == 0


def test_a_bad_file_is_counted_and_an_overwritten_one_is_new(tmp_path):
    with closing(FolderSource(tmp_path)) as source:
        (tmp_path / "bad.fits").write_bytes(b"hello")
        for n in range(3):
            time.sleep(0.3)
            (tmp_path / "latest.fits").write_bytes(fits_bytes(PIXELS + n))
            assert (taken(source).pixels == PIXELS + n).all()
        assert source.bad == 1 and "bad.fits" in source.last_problem


def test_a_stream_gives_the_newest_good_frame_and_counts_the_rest():
    with zmq.Context.instance().socket(zmq.XPUB) as camera:
        with closing(StreamSource(f"tcp://127.0.0.1:{camera.bind_to_random_port('tcp://127.0.0.1')}")) as source:
            assert camera.poll(5000)
            for n in range(4):
                camera.send_multipart(encode_frame(PIXELS + n, n, 10**18, 0.04))
            camera.send(b"junk")
            time.sleep(0.3)
            frame = source.take()
        assert (frame.number, frame.stamp_ns, frame.exposure_s, source.dropped, source.bad) == (3, 10**18, 0.04, 3, 1)
        assert (frame.pixels == PIXELS + 3).all()
        assert time.time_ns() - frame.arrived_ns > 0.2e9, "it arrived long before it was taken"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": [48, 61]}, "bytes"),
        ({"dtype": "object"}, "dtype"),
        ({"exposure_s": float("nan")}, "exposure_s"),
        ({"start": "noon"}, "start"),
    ],
)
def test_a_bad_header_names_its_field(change, cause):
    header, pixels = encode_frame(PIXELS, 0, 10**18, 0.04)
    with pytest.raises(Refusal, match=cause):
        decode_frame([json.dumps(json.loads(header) | change).encode(), pixels], 0, 0)


@pytest.mark.parametrize("use_events", [True, False], ids=["local", "share"])
def test_new_nights_overwritten_files_and_tidying(tmp_path, use_events):
    frames = tmp_path / "frames"
    (frames / "old").mkdir(parents=True)
    (frames / "old/1.fits").write_bytes(fits_bytes())
    with closing(FolderSource(frames, use_events)) as source:
        for n, name in enumerate(["new/9.fits", "new/10.FIT", "new/10.FIT", "newer/deep/1.fits", "old/2.fits"], 1):
            time.sleep(0.1)
            (frames / name).parent.mkdir(parents=True, exist_ok=True)
            (frames / name).write_bytes(fits_bytes(PIXELS + n))
            (frames / "preview.png").write_bytes(cv2.imencode(".png", PIXELS)[1].tobytes())
            assert (taken(source).pixels == PIXELS + n).all()
            if n == 2:
                (frames / "new/9.fits").rename(tmp_path / "archived.fits")
        assert taken(source, 0.3) is None and source.bad == 0


@pytest.mark.skipif(IS_WINE, reason="Wine keeps a deleted folder's name while it is watched")
def test_a_folder_of_pngs_that_goes_away_and_comes_back(tmp_path):
    (frames := tmp_path / "frames").mkdir()
    with closing(FolderSource(frames)) as source:
        frames.rmdir()
        time.sleep(0.3)
        frames.mkdir()
        time.sleep(0.6)
        cv2.imwrite(str(frames / "1.png"), PIXELS)
        assert (taken(source).pixels == PIXELS).all()


def test_our_own_recordings_are_not_frames(tmp_path):
    (tmp_path / "state/recordings/a").mkdir(parents=True)
    with closing(FolderSource(tmp_path, recordings=tmp_path / "state/recordings")) as source:
        (tmp_path / "state/recordings/a/1.fits").write_bytes(fits_bytes())
        assert taken(source, 0.3) is None
