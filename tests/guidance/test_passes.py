"""Whole passes with an orbit."""

import numpy as np
import pytest

from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.simulation.scene import Satellite
from slr_tracker.simulation.station import plain_scene
from tests.support import SITE, begin_pass, closed_loop, do, ephemeris, rms


def late_by(prediction, bias_s):
    return lambda time_s: -bias_s * prediction.look(START_NS + round(time_s * 1e9)).rate_arcsec_s


def test_lageos_then_a_low_satellite_then_lageos_again():
    lageos, low = ephemeris("lageos1", 8820, 5.9e6, aside_deg=15), ephemeris("stella", 22824, 8e5, aside_deg=-4)
    loop = closed_loop(site=SITE, guidance={"point_ahead": False})

    def visit(prediction, bias_s, duration_s):
        loop.station.disturbance = late_by(prediction, bias_s)
        begin_pass(loop, prediction)
        return loop.run(duration_s)

    first, second, third = visit(lageos, 0.15, 6), visit(low, -0.012, 5), visit(lageos, 0.152, 4)
    for moments, bias_ms in ((first, 150), (second, -12), (third, 152)):
        assert rms(moments[-10:]) < 0.4
        assert moments[-1].message.along_track.time_bias_ms == pytest.approx(bias_ms, rel=0.02)
    assert second[0].message.offset_arcsec == 0 and second[0].message.state == "searching"
    assert [moments[0].message.pass_id for moments in (first, second, third)] == [2, 3, 4]

    visit(low, -0.012, 0.5)
    loop.station.renderer.scene = plain_scene(0, (112, 144))
    restored = visit(lageos, 0.152, 2)[-1].message
    assert (
        restored.valid
        and restored.state == "searching"
        and restored.along_track.time_bias_ms == pytest.approx(152, rel=0.02)
    )


def test_a_pass_through_88_degrees_with_a_time_bias_and_cloud_at_the_top():
    top_s, prediction = 12, ephemeris("low", 1, 5e5, top_ns=START_NS + 12 * 10**9, aside_deg=0.146)
    assert prediction.look(START_NS + top_s * 10**9).elevation_deg == pytest.approx(88, abs=0.1)
    scene = plain_scene(25, (224, 224))
    cloudy = Satellite((0, 0), snr=25, light_curve=lambda time_s: abs(time_s - top_s) > 2)
    scene = type(scene)(**{**vars(scene), "satellites": (cloudy,)})
    loop = closed_loop(late_by(prediction, 0.02), scene=scene, site=SITE, optics={"aim_px": (112, 112)})
    loop.station.__init__(
        scene, 112 + 112j, loop.station.scale, loop.station.disturbance, loop.station.mount, np.random.default_rng(1)
    )
    begin_pass(loop, prediction)
    moments = [moment for moment in loop.run(20) if moment.time_s > 6]

    offsets = np.array([moment.message.offset_arcsec for moment in moments])
    assert np.ptp(np.unwrap(np.angle(offsets))) > np.radians(90)
    assert {moment.message.state for moment in moments if abs(moment.time_s - top_s) < 1.8} == {"coasting"}
    assert all(moment.message.valid for moment in moments) and moments[-1].message.state == "locked"
    # The beam leads the spot by the point-ahead angle.
    leads = [prediction.look(START_NS + round(moment.time_s * 1e9)).point_ahead_arcsec for moment in moments]
    assert max(abs(moment.error_arcsec + lead) for moment, lead in zip(moments, leads, strict=True)) < 1.2


def test_a_prediction_that_runs_out_is_dropped_with_the_cause_and_guiding_goes_on():
    loop = closed_loop(site=SITE, guidance={"point_ahead": False})
    ending = ephemeris("galileo", 41860, 2.3e7, top_ns=START_NS - 1196 * 10**9)
    begin_pass(loop, ending)
    before, after = loop.run(3)[-1].message, loop.run(4)
    assert before.along_track and after[-1].message.along_track is None
    assert "is stale" in loop.session.pipeline.passes.problem and rms(after) < 0.4


def test_the_orbit_tells_a_lone_slow_star_from_the_satellite():
    prediction = ephemeris("galileo", 41860, 2.3e7, aside_deg=10)
    drift = prediction.look(START_NS).star_drift_arcsec_s
    for velocity, expected in ((drift, "searching"), (0.2j * drift, "locked")):
        loop = closed_loop(lambda time_s, v=velocity: v * (time_s - 0.7), armed=False, site=SITE)
        loop.station.renderer._stars.snr[:] = 0
        begin_pass(loop, prediction)
        assert loop.run(1.5)[-1].message.state == expected


def test_a_new_pass_with_the_target_in_view_is_no_runaway():
    loop = closed_loop(lambda time_s: 24 - 12j)
    loop.run(4)
    do(loop, "pass", target_id="lares")
    moments = loop.run(4)
    assert moments[-1].message.valid and abs(moments[-1].error_arcsec) < 1
