"""Every shape is drawn where the truth says, and as strong as it says."""

import numpy as np
import pytest

from slr_tracker.simulation import spots
from slr_tracker.simulation.camera import Sensor
from slr_tracker.simulation.scene import Renderer, Satellite, Scene
from slr_tracker.simulation.sky import Stars

SHAPES = {
    "ring": spots.ring(20, tilt=0.5, angle_rad=1),
    "flat top": spots.flat_top(30),
    "narrow oval": spots.oval(1.8, 1.4, 0.4),
    "oval": spots.oval(6, 2.2, 2),
    "coma": spots.coma(8, 2, 4),
    "lobes": spots.lobes(10, 0.6, 0.5, 1),
    "halo": spots.halo(4, 1.5),
    "station": spots.station(26, 2.5, np.random.default_rng(1)),
    "bloom": spots.bloom(3, 8, 0.7),
}


def drawn(spot, x=60.0, y=60.0, trail_px=(0, 0)):
    light = np.zeros((120, 120), np.float32)
    spot.draw(light, x, y, 1, trail_px)
    return light


@pytest.mark.parametrize("trail_px", [(0, 0), (17, -9)])
@pytest.mark.parametrize("name", SHAPES)
def test_the_truth_is_the_centre_of_the_light(name, trail_px):
    light = drawn(SHAPES[name], 58.3, 61.85, trail_px)
    assert light.sum() == pytest.approx(1, abs=0.01)
    centre = [light.sum(axis) @ np.arange(120) / light.sum() for axis in (0, 1)]
    assert centre == pytest.approx([58.3, 61.85], abs=0.03)


@pytest.mark.parametrize("name", SHAPES)
def test_the_best_filter_finds_the_stated_ratio(name):
    ours = Satellite((60.4, 59.7), (30, 40), snr=20, psf=SHAPES[name])
    scene = Scene((120, 120), 0.1, 10_000, sensor=Sensor(hot_share=0), stars=Stars(0), satellites=(ours,))
    renderer, best = Renderer(scene, np.random.default_rng(2)), drawn(ours.psf, 60.4, 59.7, (3, 4))
    signal_e = np.mean([((renderer.render(0).pixels - 10_100.0) * best).sum() for _ in range(40)])
    assert signal_e / np.linalg.norm(best) / scene.noise_e == pytest.approx(20, rel=0.04)


def test_a_spot_is_cut_off_by_the_edge_and_not_moved():
    whole = drawn(SHAPES["coma"], 60.5, 60.25)
    assert drawn(SHAPES["coma"], -1.5, 118.25)[58:, :58] == pytest.approx(whole[:62, 62:], abs=1e-7)
    assert not drawn(SHAPES["coma"], -200, 400).any()


def test_a_ring_is_hollow_and_bloom_follows_the_column():
    ring, bloom = drawn(spots.ring(20)), drawn(SHAPES["bloom"])
    assert ring[60, 60] < 0.01 * ring[60, 68]
    assert (bloom[:, 60] > bloom.max() / 2).sum() > 3 * (bloom[60] > bloom.max() / 2).sum()
