"""Whole passes with an orbit."""

from dataclasses import replace

import numpy as np
import pytest

from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.simulation.scene import Satellite
from slr_tracker.simulation.sky import Stars
from slr_tracker.simulation.station import plain_scene
from tests.support import SCALE, SITE, begin_pass, closed_loop, do, ephemeris, report_always, rms


def late_by(prediction, bias_s):
    return lambda time_s: -bias_s * prediction.look(START_NS + round(time_s * 1e9)).rate_arcsec_s


def beam_misses_arcsec(moments, prediction):
    """The beam must lead the spot by the point-ahead angle."""
    return [abs(m.error_arcsec + prediction.look(START_NS + round(m.time_s * 1e9)).point_ahead_arcsec) for m in moments]


def starless(snr=25, shape=(112, 144)):
    """The simulator's stars do not drift as an orbit says."""
    return replace(plain_scene(snr, shape), stars=Stars(0))


def test_lageos_then_a_low_satellite_then_lageos_again():
    lageos, low = ephemeris("lageos1", 8820, 5.9e6, aside_deg=15), ephemeris("stella", 22824, 8e5, aside_deg=-4)
    loop = closed_loop(scene=starless(), site=SITE)

    def visit(prediction, bias_s, duration_s):
        loop.station.disturbance = late_by(prediction, bias_s)
        begin_pass(loop, prediction)
        return loop.run(duration_s)

    first, second, third = visit(lageos, 0.15, 6), visit(low, -0.012, 5), visit(lageos, 0.152, 4)
    for moments, prediction in ((first, lageos), (second, low), (third, lageos)):
        assert max(beam_misses_arcsec(moments[-10:], prediction)) < 0.6 and moments[-1].message.point_ahead_arcsec
    assert second[0].message.offset_arcsec == 0 and second[0].message.state == "searching"
    assert [moments[0].message.pass_id for moments in (first, second, third)] == [2, 3, 4]

    visit(low, -0.012, 0.5)
    loop.station.renderer.scene = starless(0)
    restored = visit(lageos, 0.152, 2)
    assert restored[-1].message.valid and restored[-1].message.state == "searching"
    assert max(beam_misses_arcsec(restored[-5:], lageos)) < 2


def test_a_pass_through_88_degrees_with_a_time_bias_and_cloud_at_the_top():
    top_s, prediction = 12, ephemeris("low", 1, 5e5, top_ns=START_NS + 12 * 10**9, aside_deg=0.146)
    assert prediction.look(START_NS + top_s * 10**9).elevation_deg == pytest.approx(88, abs=0.1)
    scene = starless(25, (224, 224))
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
    assert max(beam_misses_arcsec(moments, prediction)) < 1.2


@pytest.mark.parametrize(
    ("orbit", "cause"),
    [(None, "no target is named"), ({"top_ns": START_NS - 1198 * 10**9}, "is stale"), ({"aside_deg": 120}, "horizon")],
    ids=["missing", "ended", "below"],
)
def test_without_a_usable_orbit_the_beam_is_not_claimed_unless_the_station_tells_the_lead(orbit, cause):
    loop = closed_loop(scene=starless(), site=SITE)
    if orbit:
        begin_pass(loop, ephemeris("galileo", 41860, 2.3e7, **orbit))
    last = loop.run(4)[-1].message
    assert (last.valid, last.reason, last.point_ahead_arcsec) == (False, "no-prediction", None) and cause in last.detail
    report_always(loop, point_ahead_arcsec=lambda time_s: 5j)
    assert loop.run(4)[-1].error_arcsec == pytest.approx(-5j, abs=0.4)


def test_stars_that_drift_against_the_orbit_show_a_reversed_axis():
    prediction = ephemeris("galileo", 41860, 2.3e7, aside_deg=10)
    drift_px_s = SCALE.to_px(prediction.look(START_NS).star_drift_arcsec_s)
    for sense, reason in ((1, None), (-1, "geometry")):
        stars = Stars(900, 12, (sense * drift_px_s.real, sense * drift_px_s.imag))
        loop = closed_loop(scene=replace(starless(), stars=stars), site=SITE)
        begin_pass(loop, prediction)
        assert loop.run(6)[-1].message.reason == reason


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
