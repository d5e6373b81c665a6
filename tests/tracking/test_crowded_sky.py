"""What keeps a crowded sky cheap must not make it less exact."""

import numpy as np
import pytest

from slr_tracker.detection.imaging.sensor import is_examined
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.quick_sky import QuickSky
from slr_tracker.tracking.track import Explanation
from tests.support import Watcher, sky


def stars_seen(full_frame):
    tracks = full_frame.table.tracks
    return tracks[(tracks["explanations"].argmax(axis=1) == Explanation.STAR) & (tracks["seen_s"] == full_frame.time_s)]


def test_stars_that_are_measured_in_turn_are_where_they_were_planted_and_go_with_a_cloud(rng):
    grid_px = np.add.outer(np.arange(8) * 26, np.arange(7) * 26j).ravel() + rng.uniform(12, 24, (56, 2)) @ [1, 1j]
    watcher, psf, snrs = Watcher(sky(0), 0.04), Psf.gaussian(3.7), rng.uniform(10, 60, 56)
    for frame in range(24):
        places_px, shape = grid_px + frame * (2.4 + 1.1j), (240, 288)
        image = rng.standard_normal(shape, np.float32)
        for place_px, snr in zip(places_px, snrs, strict=True):
            psf.draw(image, place_px.real, place_px.imag, snr / psf.response(0), (0, 0))
        watcher.feed((300 + 10 * image).astype(np.uint16))
    full_frame = watcher.session.pipeline.tracker.full_frame
    stars = stars_seen(full_frame)
    assert len(stars) == 56 and np.abs(stars["place_px"][:, None] - places_px).min(axis=1).max() < 1
    for _ in range(5):
        watcher.feed(rng.normal(300, 10, shape).astype(np.uint16))
    assert len(stars_seen(full_frame)) == 0


def test_the_paths_of_stars_are_not_learnt_as_scenery():
    watcher, crowded = Watcher(sky(0), 0.04), QuickSky(400, stars_per_mpx=900)
    for frame in range(50):
        watcher.feed(crowded.frame(0.04 * frame, 0j, 0))
    image = np.zeros((400, 400), np.float32)
    assert watcher.session.pipeline.tracker.full_frame.sensor.scenery.remove(image, np.s_[0:400, 0:400]) is image


@pytest.mark.parametrize("side_px", [200, 2048])
def test_the_sensor_is_examined_before_its_mean_has_doubled_in_depth(side_px):
    frames = np.array([n for n in range(1, 1000) if is_examined(n, side_px**2)])
    assert frames[0] == 2 and (np.diff(frames) <= np.minimum(frames[:-1], 64)).all()
