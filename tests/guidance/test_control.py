from dataclasses import replace

import numpy as np
import pytest

from slr_tracker.errors import Refusal
from slr_tracker.guidance.offsets import MountModel, OffsetHistory
from slr_tracker.guidance.optics import Scale
from slr_tracker.simulation.mount import Drive, SimulatedMount, random_disturbance
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.station import plain_scene
from tests.support import SCALE, closed_loop, do, largest_step, rms


@pytest.mark.parametrize("fastest_arcsec_s", [1e9, 6])
def test_the_history_agrees_with_a_simulated_mount(rng, fastest_arcsec_s):
    history, mount = (
        OffsetHistory(MountModel(0.08, 0.05, fastest_arcsec_s)),
        SimulatedMount(Drive(0.08, 0.05, 0, fastest_arcsec_s)),
    )
    for time_s in np.arange(0, 3, 0.15):
        offset = complex(*rng.normal(0, 2, 2))
        history.send(time_s, offset)
        mount.order(time_s, offset)
    for middle_s in np.arange(0.1, 3, 0.23):
        simulated = np.mean([mount.position_arcsec(t) for t in middle_s + np.linspace(-0.1, 0.1, 81)])
        assert abs(history.motor_arcsec(middle_s, 0.2) - simulated) < 0.05


@pytest.mark.parametrize(
    "drive",
    [Drive(), Drive(delay_s=0.04), Drive(delay_s=0.12), Drive(backlash_arcsec=1), Drive(fastest_arcsec_s=8)],
    ids=str,
)
def test_gears_and_wind_are_predicted_whatever_the_mount(drive):
    """A PI law tuned for these cases leaves 0.7 to 1.3 arcseconds."""
    loop = closed_loop(random_disturbance(np.random.default_rng(1), 8), drive)
    loop.run(18)
    assert rms(loop.run(8)) < 0.6
    if not drive.backlash_arcsec and drive.fastest_arcsec_s > 100:
        assert loop.session.pipeline.offsets.model.delay_s == pytest.approx(drive.delay_s, abs=0.02)


def test_seeing_is_not_chased():
    loop = closed_loop(lambda time_s: 5 + 0.5j * time_s)
    loop.run(10)
    assert rms(loop.run(5)) < 0.1


def test_a_large_first_error_is_ramped_in_within_the_limits():
    loop = closed_loop(lambda time_s: 35 + 20j, guidance={"max_rate_arcsec_s": 20})
    moments = loop.run(6)
    assert largest_step(moments) <= 20 * 0.05 + 1e-6
    assert "rate" in {moment.message.limited for moment in moments} and rms(moments[-10:]) < 0.4


def test_the_total_limit_is_reported_and_winds_nothing_up():
    loop = closed_loop(
        lambda t: complex(min(3 * t, 48 - 3 * t), 4), guidance={"targets": {"LAGEOS-1": {"max_offset_arcsec": 15}}}
    )
    do(loop, "pass", target_id="lageos1")
    moments = loop.run(15)
    assert max(abs(moment.message.offset_arcsec) for moment in moments) <= 15
    assert {m.message.limited for m in moments if 6 < m.time_s < 10} == {"total"}
    assert rms([m for m in moments if m.time_s > 11.8]) < 0.5


@pytest.mark.parametrize("error_arcsec", [15, 15j, 10.6 + 10.6j])
@pytest.mark.parametrize("wrong", [(1, -1), (-1, 1), (-1, -1)], ids=["axis2", "axis1", "both"])
def test_a_mirrored_axis_disarms_before_the_error_doubles(error_arcsec, wrong):
    def mirrored(pair):
        return complex(pair.real * wrong[0], pair.imag * wrong[1])

    loop = closed_loop(lambda time_s: error_arcsec, scale=Scale(mirrored(SCALE.per_x), mirrored(SCALE.per_y)))
    moments = loop.run(8)
    assert max(abs(moment.error_arcsec) for moment in moments) < 30
    if mirrored(error_arcsec) != error_arcsec:
        assert (moments[-1].message.mode, moments[-1].message.reason) == ("watch", "runaway")


def test_a_wrong_calibration_stands_against_arming_until_the_next_pass():
    loop = closed_loop(lambda time_s: 15, scale=SCALE.turned(180))
    loop.run(8)
    with pytest.raises(Refusal, match="calibrate again"):
        do(loop, "guidance/arm")
    do(loop, "pass/end")
    do(loop, "guidance/arm")


def test_a_meridian_flip_is_followed():
    loop = closed_loop(lambda time_s: 12 - 5j, scale=SCALE.turned(180), mount={"axes": "radec"})
    moments = loop.run(10)
    assert {moment.message.mode for moment in moments} == {"guide"} and rms(moments[-10:]) < 0.4


@pytest.mark.parametrize("angle_deg", [15, 60, 90, 135])
def test_a_turned_camera_is_guided_or_stopped_and_never_runs_away(angle_deg):
    moments = closed_loop(lambda time_s: 15, scale=SCALE.turned(angle_deg)).run(14)
    assert max(abs(moment.error_arcsec) for moment in moments) < 30
    assert max(abs(moment.message.offset_arcsec) for moment in moments) > 3
    assert rms(moments[-10:]) < 0.5 if angle_deg < 20 else moments[-1].message.reason == "runaway"


def test_a_mount_that_never_moves_is_only_probed():
    loop = closed_loop(lambda time_s: 20 - 12j + 4j * np.exp(-3 * time_s), Drive(fastest_arcsec_s=0), armed=False)
    loop.run(2)
    do(loop, "guidance/arm")
    moments = loop.run(22)
    assert all(moment.message.limited for moment in moments if moment.message.valid and moment.message.target)
    assert moments[-1].message.reason == "not-following"
    assert max(abs(moment.message.offset_arcsec) for moment in moments) < 32


def test_backlash_is_learnt_and_compensated():
    loop = closed_loop(lambda time_s: 12 + 5 * np.exp(0.4j * time_s), Drive(backlash_arcsec=10))
    moments = loop.run(30)
    assert {moment.message.mode for moment in moments} == {"guide"} and rms(moments[-200:]) < 0.7
    assert loop.session.pipeline.offsets.model.play_arcsec == pytest.approx(10 + 10j, abs=1)


def test_a_spot_on_the_sensor_is_probed_and_never_followed():
    """A reflection in the camera, 35 px from the aim point, that no picture can tell from a satellite."""
    loop = closed_loop(scene=replace(plain_scene(shape=(112, 144)), satellites=()))
    Psf.gaussian(3.7).draw(loop.station.renderer.camera.dark_e, 100.2, 70.4, 2000)
    moments = loop.run(20)
    assert {m.message.limited for m in moments if m.message.valid and m.message.target} <= {"unproven", "rate"}
    assert max(abs(m.message.offset_arcsec) for m in moments) < 32
    assert not any(m.message.valid or m.message.target for m in moments if m.time_s > 5)
    assert loop.station.mount.goal_arcsec == 0 and "did not answer" in moments[-1].message.detail


def test_play_in_the_gears_does_not_make_a_still_satellite_part_of_the_sensor():
    loop = closed_loop(lambda time_s: 20 - 12j, Drive(backlash_arcsec=8))
    assert {moment.message.state for moment in loop.run(6)[5:]} <= {"locked", "coasting"}
    assert loop.session.pipeline.estimate.on_sky


def test_a_mount_that_stops_following_is_not_wound_up():
    loop = closed_loop(lambda time_s: 6 + 4j + 1.5 * time_s)
    loop.run(6)
    loop.station.mount.order = lambda time_s, offset: None
    moments = loop.run(10)
    assert moments[-1].message.reason == "not-following"
    assert sum(m.message.valid and not m.message.limited and abs(m.error_arcsec) > 4 for m in moments) * 0.05 < 1
    # The probe must cross the widest play that the mount could have.
    assert abs(moments[-1].message.offset_arcsec - loop.station.mount.goal_arcsec) < 30


def test_coasting_extends_the_trend_and_then_freezes():
    loop = closed_loop(lambda time_s: 4 + 0.8j * time_s)
    loop.run(8)
    scene = loop.station.renderer.scene
    loop.station.renderer.scene = type(scene)(**{**vars(scene), "satellites": ()})
    coasting, after = loop.run(4.8), loop.run(3)[8:]
    assert all(moment.message.valid for moment in coasting) and rms(coasting) < 0.5
    assert {(m.message.state, m.message.valid) for m in after} == {("searching", False)}
    assert len({moment.message.offset_arcsec for moment in after}) == 1
    loop.station.renderer.scene = scene
    assert rms(loop.run(3)[-10:]) < 0.5


def test_a_gap_in_the_frames_stops_the_steering_but_keeps_the_track():
    loop = closed_loop()
    loop.run(4)
    loop.is_lost = lambda frame: True
    gap = loop.run(1.5)
    assert (gap[-1].message.state, gap[-1].message.valid, gap[-1].message.frame) == ("no-frames", False, None)
    assert np.diff([moment.time_s for moment in gap]).max() < 0.5
    loop.is_lost = lambda frame: False
    assert next(m.message for m in loop.run(0.5) if m.message.frame).state == "locked"
