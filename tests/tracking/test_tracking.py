import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks import empty_sky
from benchmarks.passes import ours, score, shots
from slr_tracker.simulation.camera import Sensor
from slr_tracker.simulation.oddities import ODDITIES, Plan, with_oddities
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.scene import Jump, Renderer, Satellite
from slr_tracker.simulation.sky import Cloud, Laser, Stars
from slr_tracker.simulation.station import plain_scene
from slr_tracker.simulation.variety import random_pass
from slr_tracker.tracking.choice import is_refuted, lock_threshold
from slr_tracker.tracking.likelihood import cloud_around
from slr_tracker.tracking.track import TRACK
from tests.support import AIM_PX, SCALE, Watcher, closed_loop, do, network, rms, sky, spot

BRIGHT_STARS = Stars(500, 8)


def states(messages):
    return [message.state for message in messages]


@pytest.mark.parametrize("drift_px_s", [(0, 0), (2, -1), (-20, 20)])
def test_a_bright_satellite_is_locked_within_five_frames(drift_px_s):
    messages, misses_px = Watcher(sky(40, drift_px_s, exposure_s=0.05, stars=Stars(200, 8, (200, 90)))).run(8)
    assert states(messages)[4] == "locked"
    assert misses_px[4:].max() < 0.5


@pytest.mark.parametrize("psf", [Psf.gaussian(2), Psf.moffat(4), Psf.defocused(8, 0.7), Psf.gaussian(12)], ids=str)
def test_spots_of_any_width_are_held(psf):
    misses_px = Watcher(sky(25, psf=psf)).run(30)[1][10:]
    assert np.sqrt(np.mean(misses_px**2)) < 0.6 and misses_px.max() < 1.6


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_satellite_at_snr_two_is_held_at_half_a_pixel_a_frame(seed):
    assert Watcher(sky(2.1, (4, -3)), seed=seed).run(90)[1][50:].max() < 3


def test_a_saturated_satellite_is_centred():
    assert Watcher(sky(30000)).run(20)[1][5:].max() < 0.06


@pytest.mark.parametrize("seed", range(12))
def test_a_sky_without_a_satellite_gives_no_lock(seed):
    scene = random_pass(np.random.default_rng([seed, 99]), (120, 160), 0, 0.1, 50)
    assert set(states(Watcher(scene, seed=seed).run(50)[0])) == {"searching"}


def test_noise_alone_reaches_each_score_no_more_often_than_the_stated_rate(rng):
    """Through the real search, at scores so low that they can be counted. A rate of e^-s an hour is promised."""
    watcher, best, frames = Watcher(sky(0)), {}, 1500
    for _ in range(frames):
        assert watcher.feed(rng.normal(300, 10, (96, 128)).astype(np.uint16)).target is None
        tracks = watcher.session.pipeline.tracker.full_frame.table.tracks
        best |= zip(tracks["id"].tolist(), tracks["best_score"].tolist(), strict=True)
    scores, hours = np.array(list(best.values())), frames * 0.1 / 3600
    assert (scores > -10).any()
    for least in (-10, -7, -4, 0):
        assert (scores > least).sum() <= hours * math.exp(-least)


def odd_sky(name, snr, seed, frames):
    scene = sky(snr, (1.0, -0.7), stars=Stars(400, 4))
    return with_oddities(scene, np.random.default_rng([seed, 5]), Plan(0.1, frames), [name])


@pytest.mark.parametrize("name", ODDITIES)
def test_each_oddity_leaves_the_satellite_held(name):
    for seed in range(2):
        messages, misses_px = Watcher(odd_sky(name, 40, seed, 50), seed=seed).run(50)
        assert np.mean(misses_px[25:] < 3) >= 0.9 and misses_px[np.array(states(messages)) == "locked"].max() < 3


@pytest.mark.parametrize("name", ODDITIES)
def test_no_oddity_is_taken_for_a_satellite(name):
    assert set(states(Watcher(odd_sky(name, 0, 3, 70), seed=3).run(70)[0])) == {"searching"}


@pytest.mark.parametrize("psf", [Psf.gaussian(1.6), Psf.moffat(9), Psf.gaussian(30)], ids=str)
def test_a_lone_bright_spot_that_stays_put_is_locked_at_once(psf):
    scene = sky(400, (0, 0), psf=psf, stars=Stars(0), sensor=Sensor(hot_share=0), shape=(160, 200))
    assert Watcher(scene).run(12)[1][5:].max() < 1


@pytest.mark.parametrize("interval_s", [0.005, 1.0, 180.0])
def test_any_cadence_uneven_too(rng, interval_s):
    stars = Stars(600, 8, (6 / interval_s, 2 / interval_s))
    watcher, misses_px = (
        Watcher(sky(12, (0.1 / interval_s, 0), stars=stars, exposure_s=0.4 * interval_s), interval_s),
        [],
    )
    for _ in range(40):
        watcher.frames += rng.choice([0, 0.37, 2])
        misses_px += watcher.run(1)[1].tolist()
    assert np.mean(np.array(misses_px[12:]) < 1.5) > 0.85 and np.nanmax(misses_px) < 3


def test_a_satellite_at_snr_one_is_held():
    misses_px = Watcher(sky(1.05, (0.4, 0.3), sensor=Sensor(hot_share=0))).run(300)[1]
    assert np.mean(misses_px[220:] < 3) > 0.9 and np.nanmax(misses_px) < 5


def test_a_faint_stack_survives_a_shaking_mount():
    misses_px = Watcher(sky(2.5, seeing_px=1.5, stars=Stars(500, 20, (30, 10)))).run(130)[1]
    assert np.mean(misses_px[70:] < 3) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_jumps_make_no_still_star_a_satellite(seed):
    jumps = tuple(Jump(time_s, (7.0 * (-1) ** n, 3.0)) for n, time_s in enumerate((0.35, 2.0, 2.1, 4.0)))
    scene = sky(0, stars=Stars(1500, 5, (0, 0)), seeing_px=0.6, jumps=jumps)
    assert set(states(Watcher(scene, seed=seed).run(60)[0])) == {"searching"}


@pytest.mark.parametrize("brightness", [2, 6, 20])
@pytest.mark.parametrize("gap_px", [3, 5])
def test_a_target_that_fades_beside_the_beam_does_not_slide_on_to_it(brightness, gap_px):
    """Judged by where the mount points."""
    ours = Satellite((0, 0), snr=25, light_curve=lambda time_s: np.interp(time_s, (3, 7), (1, 0)))
    laser = Laser((AIM_PX.real, AIM_PX.imag + gap_px), 1.6, 0.06, brightness, fade_px=1)
    scene = replace(plain_scene(shape=(112, 144)), satellites=(ours,), laser=laser)
    loop = closed_loop(lambda time_s: SCALE.to_sky(-16j), scene=scene)
    assert rms(loop.run(3)[-10:]) < 1
    moments = loop.run(12)
    assert max(abs(moment.error_arcsec) for moment in moments) < 2.5 and not moments[-1].message.valid


def test_a_mask_hides_what_it_covers():
    scene = sky(satellites=(Satellite((50, 60), snr=15), Satellite((110, 50), snr=30)))
    assert Watcher(scene).run(15)[0][-1].target is None
    assert Watcher(scene, camera={"mask": [[95, 0, 159, 119]]}).run(15)[1][-1] < 1


def test_the_uncertainty_is_honest_and_grows_while_coasting():
    watcher = Watcher(sky(satellites=(Satellite((80, 60), (1, 1), 9, lambda time_s: time_s < 12),), seeing_px=0.3))
    messages, misses_px = watcher.run(120)
    locked = np.array(states(messages)) == "locked"
    claimed_px = np.array([message.target.sigma_px for message in messages if message.state == "locked"])
    assert 0.75 < np.sqrt(np.mean((misses_px[locked] / claimed_px) ** 2) / 2) < 1.3
    messages, _ = watcher.run(60)
    assert set(states(messages[1:49])) == {"coasting"} and states(messages)[-1] == "searching"
    assert [message.target.age_s for message in messages[:3]] == pytest.approx([0.1, 0.2, 0.3])
    assert (np.diff([message.target.sigma_px for message in messages[1:49]]) > 0).all()


@pytest.mark.parametrize("drift_px_s", [(8, 0), (25, 10), (60, 0)])
@pytest.mark.parametrize("snr", [5, 300])
def test_something_crossing_the_target_does_not_take_the_lock(drift_px_s, snr):
    start_px = 80 - 3 * drift_px_s[0], 61 - 3 * drift_px_s[1]
    scene = sky(satellites=(Satellite((80, 60), snr=12), Satellite(start_px, drift_px_s, snr)))
    messages, misses_px = Watcher(scene).run(70)
    assert misses_px[8:].max() < 2.5
    assert "locked" in states(messages[-3:])


@pytest.mark.parametrize(("interval_s", "step_px"), [(0.1, 0.5), (0.1, 0.2), (5.0, 0.8)])
def test_slow_stars_are_waited_out(interval_s, step_px):
    stars = Stars(500, 12, (step_px / interval_s, 0))
    messages, misses_px = Watcher(sky(10, (0, 0), stars=stars), interval_s).run(70)
    assert "searching" in states(messages[3:5])
    assert np.nanmax(misses_px) < 2.5 and not np.isnan(misses_px[-1])


def test_where_all_stands_still_the_operator_picks_and_the_choice_lasts():
    ours = Satellite((80.3, 60.6), snr=12, light_curve=lambda time_s: not 4 < time_s < 11)
    watcher = Watcher(sky(satellites=(ours,), stars=Stars(400, 15, (0, 0))))
    last = watcher.run(20)[0][-1]
    assert last.state == "searching" and "stands still" in last.detail
    do(watcher, "target/pick", x=83, y=58)
    messages, misses_px = watcher.run(110)
    assert np.nanmax(misses_px) < 3
    assert [messages[n].state for n in (8, 80, -1)] == ["locked", "searching", "locked"]


def test_of_two_satellites_neither_is_chosen_until_one_is_rejected():
    watcher = Watcher(sky(satellites=(Satellite((50, 60), (1, 0), 12), Satellite((110, 50), (1, 0), 30))))
    messages, _ = watcher.run(20)
    assert set(states(messages)) == {"searching"} and "several" in messages[-1].detail
    do(watcher, "target/reject", x=113, y=50)
    assert watcher.run(20)[1][5:].max() < 1.5
    do(watcher, "target/reject", x=54, y=60)
    assert set(states(watcher.run(60)[0][3:])) == {"searching"}


def test_other_objects_are_listed_with_what_their_motion_says():
    watcher = Watcher(
        sky(satellites=(Satellite((80, 60), snr=20), Satellite((20, 30), (25, 5), 20)), stars=BRIGHT_STARS)
    )
    watcher.run(20)
    found = watcher.session.pipeline.tracker.detections(watcher.session.pipeline.estimate)
    assert found[0].motion == "target" and sum(d.motion == "star" for d in found) >= 3
    assert [math.hypot(d.x - 67.5, d.y - 39.5) < 1.5 for d in found if d.motion == "other"] == [True]


@pytest.mark.parametrize(
    "light_curve", [lambda t: math.sin(3 * t) ** 4, lambda t: t % 1 < 0.45], ids=["tumbling", "flashing"]
)
def test_a_flashing_satellite_is_held(light_curve):
    assert Watcher(sky(satellites=(Satellite((80, 60), (1, 1), 20, light_curve),))).run(80)[1][15:].max() < 3


def test_cloud_is_coasted_through():
    messages, misses_px = Watcher(sky(20, cloud=Cloud(5, 100, 0.3, (60, 0))), seed=2).run(120)
    first = states(messages).index("locked")
    assert "coasting" in states(messages) and misses_px[first:].max() < 3


def test_noise_and_a_repeated_frame_are_not_measured(rng):
    watcher = Watcher(sky())
    watcher.run(20)
    noise = watcher.feed(rng.integers(0, 65535, (120, 160), dtype=np.uint16))
    assert noise.state == "coasting"
    assert states(watcher.run(5)[0])[-1] == "locked"
    pixels = watcher.renderer.render(2.6).pixels
    repeats = [watcher.feed(pixels.copy()) for _ in range(5)]
    assert states(repeats[1:]) == ["coasting"] * 4 and "repeats one picture" in repeats[-1].detail


def test_a_frozen_camera_never_gives_a_lock():
    watcher = Watcher(sky(0))
    pixels = watcher.renderer.render(0).pixels
    assert {watcher.feed(pixels).state for _ in range(40)} == {"searching"}


@pytest.mark.parametrize(
    "change",
    [{"alter": lambda pixels: pixels * 4}, {"sky_factor": 100}, {"laser_on": False}],
    ids=["gain", "sky", "laser"],
)
def test_a_change_of_conditions_keeps_the_lock_without_a_step(change):
    watcher = Watcher(sky(150, (0, 0), seeing_px=0, laser=Laser((76, 68), 2.1, brightness=25, flicker=0.5)))
    before, after = watcher.run(30)[0][10:], watcher.run(30, **change)[0]
    assert states(after).count("locked") >= 27
    places_px = [np.mean([message.target.place_px for message in part]) for part in (before, after)]
    assert abs(places_px[1] - places_px[0]) < 0.15


def test_a_saturated_sky_is_reported():
    watcher = Watcher(sky())
    watcher.run(10)
    last = watcher.run(3, sky_factor=1e4)[0][-1]
    assert last.state == "coasting" and "saturates" in last.detail


def test_a_still_satellite_is_not_learnt_away_in_ten_minutes():
    scene = replace(sky(6, (0, 0), sensor=Sensor(hot_share=0.01)), shape=(96, 112))
    messages, misses_px = Watcher(scene, interval_s=0.5).run(1200)
    assert states(messages[-200:]).count("locked") > 180 and misses_px[20:].max() < 3
    assert np.mean([message.target.snr for message in messages[-200:] if message.target.snr]) > 5


def test_a_large_frame_is_detected_all_only_around_the_lock_and_whole_again_after():
    ours = Satellite((900, 700), (2, 0), 25, lambda time_s: time_s < 1.5)
    later = Satellite((100, 100), (0, 1), 25, lambda time_s: time_s > 2)
    watcher = Watcher(sky(shape=(800, 1000), satellites=(ours, later), stars=Stars(30, 8)), tracking={"coast_s": 0.5})
    assert watcher.run(14)[1][3:].max() < 1
    assert [side.stop - side.start for side in watcher.session.pipeline.tracker.full_frame.window] == [640, 640]
    assert watcher.run(14, of=1)[1][-1] < 1


def test_a_change_of_frame_size_starts_a_new_search():
    watcher = Watcher(sky())
    watcher.run(10)
    watcher.renderer = Renderer(replace(sky(), shape=(100, 200)), np.random.default_rng(3))
    messages, misses_px = watcher.run(10)
    assert states(messages)[0] == "searching" and misses_px[-1] < 1


@pytest.mark.parametrize("seed", range(3))
def test_clusters_of_warm_pixels_give_no_lock(seed):
    scene = sky(0, sensor=Sensor(hot_share=0.02, hot_clusters=0.3), stars=Stars(0))
    assert set(states(Watcher(scene, seed=seed).run(60)[0])) == {"searching"}


@pytest.mark.parametrize("seed", [20112, 20267, 20476])
def test_warm_pixels_smeared_with_the_noise_give_no_lock(seed):
    scene, _, rng = empty_sky.sky(seed)
    assert scene.sensor.readout.jpeg_quality and scene.sensor.hot_share
    assert score(ours(network()), shots(scene, rng, 120)).wrong == 0


@pytest.mark.parametrize(("rival_odds", "refuted"), [(6.4, True), (4.0, False)])
def test_a_sure_rival_refutes_a_doubtful_target(rival_odds, refuted):
    tracks = np.zeros(2, TRACK)
    tracks["visible"], tracks["odds"] = True, (0.5, rival_odds)
    assert is_refuted(tracks[0], tracks, lock_threshold(0.01), picked=False) is refuted
    assert not is_refuted(tracks[0], tracks, lock_threshold(0.01), picked=True)


def test_a_flickering_beam_is_not_taken_for_fast_stars_that_would_vouch_for_a_slow_one():
    star = Satellite((20, 90), (12, 0), 15)
    scene = sky(satellites=(star,), stars=Stars(0), laser=Laser((80, 40), -1.2, 0.02, 90, 3, flicker=0.5))
    assert set(states(Watcher(scene).run(60)[0])) == {"searching"}


def test_a_target_seen_only_briefly_is_not_predicted_for_long():
    ours = Satellite((80, 60), snr=30, light_curve=lambda time_s: time_s < 0.55)
    seen = states(Watcher(sky(satellites=(ours,))).run(20)[0])
    assert [seen[n] for n in (5, 9, 19)] == ["locked", "coasting", "searching"]


def test_a_flash_beside_a_faint_satellite_does_not_move_the_lock():
    flash = Satellite((85, 60), snr=60, light_curve=lambda time_s: abs(time_s - 4) < 0.05)
    assert Watcher(sky(satellites=(Satellite((80, 60), snr=3), flash), stars=Stars(0))).run(50)[1][30:].max() < 2


@pytest.mark.parametrize("seed", range(2))
def test_a_bright_star_that_passes_close_by_never_takes_the_lock_of_a_fast_camera(seed):
    rng, watcher, target_px = np.random.default_rng(seed), Watcher(sky(0), interval_s=0.005), 48.0 + 50j
    for frame in range(420):
        pixels, places_px = (
            300 + 10 * spot((96, 128), target_px.real, target_px.imag, 21, rng),
            (105 + 45.6j, 120 + 15j, 110 + 80j),
        )
        for place_px in places_px:
            Psf.gaussian(3.7).draw(pixels, place_px.real - 0.2 * frame, place_px.imag, 3000)
        target = watcher.feed(pixels).target
        assert frame < 100 or abs(target.place_px - target_px) < 3


@pytest.mark.parametrize(("grain_px", "speed_px", "contrast"), [(3, 1.5, 2.5), (3, 4, 1.2), (6, 3, 4.5), (4, 2, 4)])
def test_fine_bright_cloud_does_not_carry_the_lock_away(rng, grain_px, speed_px, contrast):
    cloud = cv2.GaussianBlur(rng.standard_normal((120, 600)), (0, 0), grain_px)
    watcher, messages = Watcher(sky(0)), []
    for frame in range(100):
        first, thickness = round(speed_px * frame), np.clip(min(frame - 30, 80 - frame) / 8, 0, 1)
        image = spot((120, 160), 80, 60, 11, rng) + thickness * contrast * cloud[:, first : first + 160] / cloud.std()
        message = watcher.feed((500 + 10 * image).astype(np.uint16))
        messages.append(message)
        assert message.state != "locked" or math.hypot(message.target.x - 80, message.target.y - 60) < 5
    assert messages[29].state == messages[99].state == "locked"


def test_a_slope_in_the_sky_is_no_cloud(rng):
    image = rng.standard_normal((80, 80), np.float32) + np.linspace(-6, 6, 80, dtype=np.float32)
    assert cloud_around(image, 40 + 40j, 1.6, 1.0) < 0.5


@pytest.mark.parametrize("edge_px", [0.1, 3])
def test_a_bright_field_stop_hides_no_satellite(rng, edge_px):
    rows, columns = np.mgrid[:256, :256]
    inside = (1 - np.tanh((np.hypot(rows - 128, columns - 128) - 110) / edge_px / 2)) / 2
    watcher = Watcher(sky(0))
    for _ in range(25):
        pixels = 300 + 1000 * inside + 10 * np.sqrt(0.1 + 0.9 * inside) * spot((256, 256), 105, 140, 9, rng)
        message = watcher.feed(pixels.astype(np.uint16))
    target = watcher.session.detections()[0]
    assert message.state == "locked" and target["motion"] == "target"
    assert math.hypot(target["x"] - 105, target["y"] - 140) < 1
