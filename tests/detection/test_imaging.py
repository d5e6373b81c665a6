import cv2
import numpy as np
import pytest

from slr_tracker.detection.blobs import filter_octaves
from slr_tracker.detection.imaging.banding import remove_banding
from slr_tracker.detection.imaging.box import box_mean
from slr_tracker.detection.imaging.corrections import WHOLE, SensorCorrections
from slr_tracker.detection.imaging.sensor import SensorModel
from slr_tracker.detection.imaging.spikes import correct_spikes
from slr_tracker.detection.imaging.whiten import whiten
from slr_tracker.detection.scan import above, above_crests, squares_around, touching
from slr_tracker.detection.spot import FOOTPRINT
from slr_tracker.errors import Refusal
from tests.support import spot

NO_STARS = np.zeros(0, FOOTPRINT)


@pytest.mark.parametrize(("dtype", "level", "noise"), [("u1", 30, 1.5), (">u2", 3000, 40), (">f4", -0.2, 0.003)])
def test_a_sloping_sky_of_any_depth_becomes_unit_noise(rng, dtype, level, noise):
    slope = noise * (0.2 * np.arange(203) + 0.1 * np.arange(117)[:, None])
    pixels = level + slope + noise * rng.standard_normal(slope.shape)
    image = whiten((pixels if "f" in dtype else pixels.round()).astype(dtype)).image
    assert abs(image.mean()) < 0.05
    assert image.std() == pytest.approx(1, abs=0.07)
    assert abs(image[:8, :8].mean()) < 0.4


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (17, 15), (40, 33)])
@pytest.mark.parametrize("fill", [0, np.nan, np.inf, 1e30])
def test_odd_pictures_come_out_finite(shape, fill):
    assert np.isfinite(whiten(np.full(shape, fill, np.float32)).image).all()


def test_spikes_go_and_the_sharpest_spot_stays(rng):
    image = spot((40, 60), 20, 20, 200, rng, fwhm_px=1.6)
    peak = image[20, 20]
    image[10, 40] = image[30, 40] = image[30, 41] = 500
    correct_spikes(image)
    assert image[20, 20] == peak
    assert image[:, 30:].max() < 5


def test_defects_are_learnt_and_a_still_satellite_is_not(rng):
    sensor = SensorModel((60, 80), SensorCorrections(), ())
    for frame in range(400):
        image = spot((60, 80), 20.2, 30.4, 40, rng)
        image[5, 60] += 1.5
        image[15, 60] += 20 * (frame % 7 == 0)
        image[40:42, 60:62] += 3
        image[50, 50] -= 8
        image[:, 70] += 0.4
        sensor.learn(sensor.clean(image, WHOLE), WHOLE, None, 1.6, NO_STARS)
    mask = sensor.bad
    assert mask[5, 60] and mask[15, 60] and mask[40:42, 60:62].all() and mask[50, 50] and mask[:, 70].all()
    assert not mask[:, :45].any()


@pytest.mark.parametrize("columns_adu", [0, 8])
def test_a_fixed_pattern_is_learnt_and_a_still_satellite_is_not(rng, columns_adu):
    sensor, pattern = SensorModel((80, 96), SensorCorrections(), ()), 5 * rng.exponential(1, (80, 96))
    pattern += rng.normal(0, columns_adu, 96)
    for _ in range(60):
        cleaned = sensor.clean(spot((80, 96), 30, 40, 80, rng) + pattern, WHOLE)
        sensor.learn(cleaned, WHOLE, None, 1.6, NO_STARS)
    assert cleaned.noise_adu < 1.1 and cleaned.image[:, 60:].std() < 1.1
    assert cleaned.image[39:42, 29:32].mean() > 0.6 * spot((80, 96), 30, 40, 80, rng)[39:42, 29:32].mean()


@pytest.mark.parametrize("lit", [np.s_[20:-20, 20:-20], np.s_[50:110, 90:150]], ids=["border", "subframe"])
def test_zeros_around_the_picture_are_no_sky(rng, lit):
    pixels = np.zeros((160, 224), np.uint16)
    pixels[lit] = rng.normal(300, 10, pixels[lit].shape)
    image = whiten(pixels).image
    assert image[lit].std() == pytest.approx(1, abs=0.07) and np.count_nonzero(image) == image[lit].size


def test_unsigned_pixels_stored_as_signed_are_unwrapped(rng):
    pixels = (300 + 10 * spot((60, 80), 40, 30, 17000, rng)).astype(np.uint16)
    assert pixels.max() > 2**15
    assert whiten(pixels.view(np.int16)).image == pytest.approx(whiten(pixels).image, abs=1e-3)


def test_banding_is_removed_only_where_there_is_some(rng):
    clean = spot((64, 200), 100, 30, 10, rng)
    untouched, banded = clean.copy(), (clean + 0.6 * rng.standard_normal((64, 1))).astype(np.float32)
    remove_banding(untouched)
    remove_banding(banded)
    assert (untouched == clean).all()
    assert banded.mean(axis=1).std() < 0.12


def test_dark_and_flat_restore_an_even_field(rng):
    dark, flat = rng.uniform(90, 200, (20, 30)), rng.uniform(0.7, 1.3, (20, 30))
    sensor = SensorCorrections.from_frames(dark, 20000 * flat)
    assert np.ptp(sensor.apply(dark + 500 * flat)) < 0.01
    with pytest.raises(Refusal, match="camera.dark is 30 x 20"):
        sensor.check((20, 31))


@pytest.mark.parametrize("change", ["none", "cloud", "brighter", "noisier", "saturated"])
def test_a_frame_that_starts_from_the_last_ones_sky_is_cleaned_as_if_alone(rng, change):
    rows, columns = np.mgrid[:203, :250]
    sensor, sky = SensorModel(rows.shape, SensorCorrections(), ()), 300 + 0.2 * columns + 0.1 * rows
    for n in range(12):
        noise, added = 10 * (1 + 0.2 * (change == "noisier" and n > 5)), 0
        if change == "cloud":
            added = 15 * np.sin(columns / 40 + n / 4) * np.cos(rows / 50)
        elif change in ("brighter", "saturated") and n > 5:
            added = 40 if change == "brighter" else 1e6
        pixels = (sky + added + rng.normal(0, noise, sky.shape)).clip(0, 65535).astype(np.uint16)
        cleaned, alone = (
            each.clean(pixels, WHOLE) for each in (sensor, SensorModel(rows.shape, SensorCorrections(), ()))
        )
        assert cleaned.saturated == alone.saturated and (cleaned.image - alone.image).std() < 0.15
        assert cleaned.image.std() == pytest.approx(alone.image.std(), abs=0.03)
    assert change not in ("none", "cloud") or sensor.sky.uses > 3


def test_what_is_above_and_what_touches_are_found_as_by_looking_at_each(rng):
    image, places_px, reaches_px = (
        rng.normal(size=(37, 91)).astype("f4"),
        rng.uniform(0, 99, (200, 2)) @ [1, 1j],
        rng.uniform(0, 9, 200),
    )
    assert above(image, 2.0).tolist() == np.flatnonzero(image > 2).tolist()
    _, evidence, crests, _ = filter_octaves(image)[0]
    assert sorted(above_crests(evidence, crests, 1.5)) == np.flatnonzero(evidence > 1.5).tolist()
    found, away_px = np.empty(200, np.int64), places_px[:150] - (40 + 50j)
    count = touching(squares_around(places_px, reaches_px), 150, 40 + 50j, 12.0, found)
    assert (
        found[:count].tolist()
        == np.flatnonzero(np.maximum(abs(away_px.real), abs(away_px.imag)) < reaches_px[:150] + 13).tolist()
    )


@pytest.mark.parametrize("side", [5, 7, 9, 19])
def test_the_mean_of_a_box_is_opencvs(rng, side):
    image = rng.normal(size=(23, 41)).astype("f4")
    assert box_mean(image, side) == pytest.approx(cv2.blur(image, (side, side)), abs=1e-5)
    assert box_mean(image[:1, :2].copy(), side).shape == (1, 2)
