"""Each artefact is in the frames, and none hides the satellite."""

from dataclasses import replace

import numpy as np
import pytest

from slr_tracker.simulation.aircraft import Aircraft
from slr_tracker.simulation.camera import AmplifierGlow, FieldStop, Sensor
from slr_tracker.simulation.lettering import Caption, Font
from slr_tracker.simulation.oddities import ODDITIES, Plan, with_oddities, with_readout, with_sensor
from slr_tracker.simulation.scene import Jump, Renderer, Satellite, Scene
from slr_tracker.simulation.sky import Stars
from slr_tracker.simulation.variety import random_pass

EMPTY = Scene((120, 160), sensor=Sensor(hot_share=0), stars=Stars(0))
PLAIN = replace(EMPTY, satellites=(Satellite((80, 60), snr=30),))
PLAN = Plan(0.1, 50)


def film(scene, count=1):
    renderer = Renderer(scene, np.random.default_rng(1))
    return [renderer.render(n * PLAN.interval_s) for n in range(count)]


def frames(scene, count=1):
    return np.array([rendering.pixels for rendering in film(scene, count)])


def odd(scene, *names, seed=1):
    return with_oddities(scene, np.random.default_rng(seed), PLAN, list(names))


@pytest.mark.parametrize("name", ODDITIES)
def test_every_oddity_changes_the_frames(name):
    assert not np.array_equal(frames(odd(PLAIN, name), 20), frames(PLAIN, 20))


def test_about_half_the_passes_are_odd_and_the_rest_are_untouched():
    changed = 0
    for seed in range(100):
        rngs = np.random.default_rng(seed), np.random.default_rng(seed)
        scene, plain = (random_pass(rng, (120, 160), 12, *PLAN, oddities=not n) for n, rng in enumerate(rngs))
        assert rngs[0].random() == rngs[1].random()
        assert frames(scene).shape == (1, 120, 160)
        changed += scene != plain
    assert 40 <= changed <= 70


def test_nothing_covers_the_satellite():
    for seed in range(30):
        plain = random_pass(np.random.default_rng(seed), (120, 160), 12, *PLAN, oddities=False)
        scene = odd(plain, "shake", "border", "field-stop", "text", seed=seed)
        is_open = scene.sensor.readout.deliver(np.full(scene.shape, 7.0), 8, 0, np.random.default_rng(0)) == 7
        is_open &= scene.sensor.field_stop.transmission(scene.shape) > 0.9
        renderer = Renderer(scene, np.random.default_rng(seed))
        for time_s in (0, 2.5, 4.9):
            ours = renderer.render(time_s).satellites[0]
            assert is_open[round(ours.y), round(ours.x)]


def test_a_border_is_zero_and_a_field_stop_keeps_the_read_noise():
    bordered = frames(with_readout(EMPTY, border_px=(5, 0, 10, 20)))[0]
    assert bordered[:100, 5:150].all() and np.count_nonzero(bordered) == 100 * 145
    corner = frames(with_sensor(EMPTY, field_stop=FieldStop((80, 60), 50)))[0, :30, :30]
    assert (corner.mean(), corner.std()) == pytest.approx((100, 6), abs=0.6)


@pytest.mark.parametrize("font", [Font(14), Font(7, seed=3, softness=0.2), Font(12, hershey=0)])
def test_a_clock_runs_and_a_caption_stands(font):
    captions = Caption("{clock}", (0, 0), font, boxed=True), Caption("CAM 1.", (0, 60), font, boxed=True)
    first, second = frames(with_readout(EMPTY, captions=captions), 2)
    clock, still = (np.s_[: c.ink(0).shape[0], : c.ink(0).shape[1]] for c in captions)
    assert not np.array_equal(first[clock], second[clock])
    assert np.array_equal(first[60:][still], second[60:][still]) and first[60:][still].max() > 20_000


def test_pattern_and_glow_stay_on_the_sensor():
    assert frames(with_sensor(EMPTY, pattern_e=20), 30).mean(axis=0).std() == pytest.approx(20, rel=0.05)
    glow = frames(with_sensor(EMPTY, glow=AmplifierGlow((0, 60), 20, 10, 0)), 10).mean(axis=0) - 200
    assert glow[60, [0, 10, 150]] / EMPTY.noise_e == pytest.approx([20, 20 / np.e, 0], abs=1.5)


def test_the_ways_to_spoil_the_counts():
    assert not (frames(odd(EMPTY, "coarse-steps")) % 16).any()
    assert (frames(odd(EMPTY, "clipped-sky")) == 0).mean() > 0.55
    assert (frames(odd(PLAIN, "overexposure")) == 65535).any()
    signed = frames(with_readout(with_sensor(PLAIN, bias_adu=32_600), signed=True))[0]
    assert signed[60, 80] < 0 < signed[0, 0]
    assert 10 < (frames(with_readout(EMPTY, snow_chance=0.2), 100).std(axis=(1, 2)) > 10_000).sum() < 30
    video = with_sensor(EMPTY, bits=8, gain_e_per_adu=4)
    assert frames(with_readout(video, jpeg_quality=50)).std() < 0.7 * frames(video).std()


def test_interlaced_fields_see_a_moving_thing_at_two_places():
    scene = replace(EMPTY, exposure_s=0.01, field_lag_s=0.05, satellites=(Satellite((80, 60), (200, 0), 200),))
    picture = frames(scene)[0]
    assert (picture[60].argmax(), picture[61].argmax()) == (75, 85)


def test_a_jump_lasts_and_scintillation_keeps_the_mean():
    ours = [r.satellites[0] for r in film(replace(PLAIN, jumps=(Jump(0.15, (5, -3)),), scintillation=0.3), 200)]
    assert [(truth.x, truth.y) for truth in (ours[1], ours[2], ours[-1])] == [(80, 60), (85, 57), (85, 57)]
    snrs = [truth.snr for truth in ours]
    assert (np.mean(snrs), np.std(np.log(snrs))) == pytest.approx((30, 0.3), rel=0.12)


def test_an_aircraft_crosses_and_flashes():
    renderings = film(replace(EMPTY, aircraft=(Aircraft((80, 60), 1.0, (30, 0)),)), 25)
    assert [n for n, rendering in enumerate(renderings) if len(rendering.lamps) == 3] == [0, 10, 20]
    assert renderings[10].pixels.argmax() == 60 * 160 + 80
    assert renderings[11].pixels[60, 91] > 200 + 5 * EMPTY.noise_e
