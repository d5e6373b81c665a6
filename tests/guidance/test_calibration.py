import cmath
import math
from dataclasses import replace

import numpy as np
import pytest

from slr_tracker.config.settings import OpticsSettings
from slr_tracker.guidance.aim import Aim
from slr_tracker.guidance.optics import Geometry, Scale
from slr_tracker.simulation.mount import Drive, random_disturbance
from slr_tracker.simulation.scene import Renderer
from slr_tracker.simulation.sky import Laser, Stars
from slr_tracker.simulation.station import plain_scene
from tests.support import AIM_PX, closed_loop, do, report_always, rms


def calibrated(loop):
    loop.run(1)
    do(loop, "calibration")
    began_s = loop.time_s
    while loop.session.pipeline.calibration["state"] == "running":
        loop.run(0.2)
    assert loop.time_s - began_s < 70 and loop.station.mount.goal_arcsec == 0
    return loop.session.pipeline.calibration


@pytest.mark.parametrize(
    ("scale", "drive", "shake", "stars"),
    [
        (Scale(0.9, -0.9j).turned(200), Drive(0.08, 0.05), 1, Stars()),
        (Scale(0.25, 0.25j).turned(-70), Drive(0.3, 0.1), 0.1, Stars()),
        (Scale(6, 6j).turned(10), Drive(0.02, 0.02), 1, Stars(300, 10, (0, 0))),
        (Scale(1, 1j), Drive(0.2, 0.5), 0.2, Stars(600, 20, (25, 15))),
    ],
    ids=["satellite-in-wind", "fine-and-slow", "wide-on-stars", "lagging-among-drifting-stars"],
)
def test_calibration_recovers_scale_angle_and_delay(scale, drive, shake, stars):
    scene = replace(plain_scene(60, (112, 144)), stars=stars)
    disturbance = random_disturbance(np.random.default_rng(2), 2)
    loop = closed_loop(
        lambda time_s: shake * disturbance(time_s), drive, scale, scene, armed=False, optics={"arcsec_per_px": None}
    )
    result = calibrated(loop)
    # Behind a slow mount the disturbance alone scatters the scale by over 1% from seed to seed.
    bound = 0.02 if drive.lag_s < 0.5 else 0.04
    assert result["scale_arcsec_px"] == pytest.approx(scale.arcsec_per_px, rel=bound)
    assert abs((result["angle_deg"] - math.degrees(cmath.phase(scale.per_x)) + 180) % 360 - 180) < 0.5
    assert result["mirrored"] == (scale.determinant < 0)
    assert result["delay_s"] == pytest.approx(drive.delay_s, abs=0.025)
    assert result["lag_s"] == pytest.approx(drive.lag_s, abs=0.025, rel=0.1)
    assert loop.session.settings.optics.frame_px == (144, 112) and loop.session.pipeline.steering.mode == "watch"


def test_calibration_fails_plainly_if_the_mount_does_not_move():
    loop = closed_loop(drive=Drive(fastest_arcsec_s=0), armed=False)
    loop.run(1)
    do(loop, "calibration")
    while loop.session.pipeline.calibration["state"] == "running" and loop.time_s < 90:
        loop.run(1)
    assert "is the mount applying" in loop.session.pipeline.calibration["cause"]
    assert not loop.session.settings.optics.frame_px and loop.station.mount.goal_arcsec == 0


def test_a_coude_focus_is_calibrated_and_guided_while_the_field_turns():
    optics = {"arcsec_per_px": None, "turns_with_azimuth": 1, "turns_with_elevation": -1}
    loop = closed_loop(lambda t: 2 + 0.3j * t, armed=False, optics=optics, station={"address": "tcp://127.0.0.1:1"})
    report_always(loop, az_deg=lambda t: (330 + 2 * t) % 360, el_deg=lambda t: 30 + 0.5 * t)
    loop.station.field_turn_deg = lambda t: 300 + 1.5 * t
    assert calibrated(loop)["angle_deg"] == pytest.approx(30, abs=0.5)
    do(loop, "guidance/arm")
    assert rms(loop.run(20)[-100:]) < 0.3


def aim_for(size_px, binning=None, origin_px=None):
    optics = OpticsSettings(
        aim_px=(400.5, 300.5), arcsec_per_px=((1, 0), (0, -1)), frame_px=(1024, 768), binning=(1, 1), origin_px=(0, 0)
    )
    aim = Aim()
    aim.update(optics, Geometry(size_px, binning, origin_px), None, 0j)
    return aim


def test_binning_and_subframes_are_followed_exactly():
    assert aim_for((512, 384), (2, 2)).place_px == 200 + 150j
    assert aim_for((100, 100), (2, 4), (300, 200)).place_px == 50 + 24.75j
    assert aim_for((100, 100), (2, 4), (300, 200)).scale == Scale(2, -4j)


@pytest.mark.parametrize("geometry", [((512, 384),), ((200, 200), (1, 1)), ((100, 100), (1, 1), (0, 0))])
def test_a_frame_that_cannot_be_placed_stops_the_steering(geometry):
    inhibit = aim_for(*geometry).inhibit
    assert inhibit.code == "geometry" and f"{geometry[0][0]} x" in inhibit.detail


def test_the_aim_follows_the_beam_and_freezes_when_it_stops_or_shortens():
    tip_px, direction = AIM_PX + 18j, cmath.rect(1, 1.7)
    scene = plain_scene(25, (160, 144))
    loop = closed_loop(scene=scene, optics={"aim": "beam", "aim_px": (60, 60), "trim_px": (0, -18)})

    def aim_after(duration_s, moved_px):
        laser = (
            None if moved_px is None else Laser(((tip_px + moved_px).real, (tip_px + moved_px).imag), 1.7, fade_px=8)
        )
        changed = replace(loop.station.renderer.scene, laser=laser)
        loop.station.renderer = Renderer(changed, np.random.default_rng(1))
        return loop.run(duration_s)[-1].message

    assert aim_after(1, None).reason == "no-aim"
    found = aim_after(6, 0)
    assert found.valid and abs(found.aim_px - AIM_PX) < 2
    drifted = aim_after(10, 2).aim_px
    assert drifted - found.aim_px == pytest.approx(2, abs=0.6)
    assert aim_after(4, 2 + 15 * direction).aim_px == pytest.approx(drifted, abs=0.3)
    assert aim_after(4, None).aim_px == pytest.approx(drifted, abs=0.3) and not loop.session.pipeline.aim.beam.following
