"""Steering on echoes, judged by where the simulated beam really goes."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.echoes import by_day
from slr_tracker.simulation.ranging import Ranging
from slr_tracker.simulation.scene import Satellite
from slr_tracker.simulation.station import plain_scene
from tests.support import SCALE, closed_loop, do, largest_step, report, report_always


def station(disturbance, filming=False, autonomous=True, skew_arcsec=0j, scene=None, guidance=None, **ranging):
    guidance = {"autonomous": autonomous} | (guidance or {})
    loop = closed_loop(disturbance, scene=scene, guidance=guidance, orbits={"target": "unseen"})
    loop.is_lost = lambda frame: not filming
    loop.ranging = Ranging(lambda t: loop.station.error_arcsec(t) - skew_arcsec, np.random.default_rng(2), **ranging)
    return loop


def share(loop, moments):
    return np.mean([loop.ranging.share(moment.time_s) for moment in moments])


def bases(moments):
    return {moment.message.guided_by for moment in moments}


@pytest.mark.parametrize("divergence_arcsec", [15, 26])
@pytest.mark.parametrize(("echoes_s", "noise_s", "find_s"), [(2000, 50, 8), (50, 15, 30)])
def test_by_day_it_finds_a_drifting_satellite_and_holds_the_peak(echoes_s, noise_s, find_s, divergence_arcsec):
    rates = {"echoes_s": lambda t: echoes_s, "noise_s": lambda t: noise_s}
    loop = station(lambda time_s: 14 - 17j + 0.1 * time_s, divergence_arcsec=divergence_arcsec, **rates)
    searching, holding = loop.run(find_s), loop.run(20)
    assert bases(holding) == {"echoes"} and share(loop, holding) > 0.75
    assert share(loop, [moment for moment in searching if moment.message.guided_by == "echoes"]) > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_is_told_wrong_is_never_taken_for_echoes(seed):
    moments = by_day(np.random.default_rng([seed, 99]), 0).run(60)
    assert bases(moments[5:]) == {"search"}


def test_an_attended_station_does_not_search_until_it_is_told_to():
    loop = station(lambda time_s: 30 + 8j, autonomous=False)
    assert not any(moment.message.valid for moment in loop.run(3))
    do(loop, "guidance/scan")
    moments = loop.run(20)
    assert (
        moments[-1].message.mode == "guide" and bases(moments[-20:]) == {"echoes"} and share(loop, moments[-20:]) > 0.8
    )


def test_a_scan_on_counts_keeps_to_its_area_and_returns():
    loop = station(lambda time_s: 200j, autonomous=False)
    loop.run(1)
    do(loop, "guidance/scan", along_arcsec=40, cross_arcsec=10, step_arcsec=10, dwell_s=0)
    offsets = np.array([moment.message.offset_arcsec for moment in loop.run(32)])
    assert 30 < abs(offsets.real).max() <= 40 and abs(offsets.imag).max() <= 10 and offsets[-1] == 0


def test_an_inhibit_pauses_a_scan_and_a_persons_hold_outlasts_everything():
    loop = station(lambda time_s: 60)
    loop.run(0.5)
    do(loop, "guidance/scan")
    report(loop, inhibit=True)
    assert not any(moment.message.valid for moment in loop.run(3))
    report(loop, inhibit=False)
    assert loop.run(0.2)[-1].message.mode == "scan" and bases(loop.run(25)[-5:]) == {"echoes"}
    do(loop, "guidance/hold")
    assert {moment.message.reason for moment in loop.run(10)} == {"held"}


@pytest.mark.parametrize("autonomous", [True, False])
def test_camera_and_echoes_hand_over_both_ways_without_a_step(autonomous):
    shadowed = Satellite((0, 0), snr=25, light_curve=lambda time_s: not 6 < time_s < 20)
    scene = replace(plain_scene(25, (112, 144)), satellites=(shadowed,))
    loop = station(lambda t: 6 + 0.4 * t - 0.6j * max(t - 6, 0), True, autonomous, scene=scene, echoes_s=lambda t: 600)
    loop.run(5)
    moments = loop.run(23)
    assert bases([m for m in moments if 8 < m.time_s < 20]) == {"echoes"} and bases(moments[-40:]) == {"camera"}
    assert share(loop, moments) > 0.8 and largest_step(moments) <= 5 and max(abs(m.error_arcsec) for m in moments) < 7


def test_echoes_trim_a_wrong_aim_and_the_next_pass_keeps_it():
    loop = station(lambda time_s: 3, True, skew_arcsec=5 - 5j)
    assert share(loop, loop.run(20)[-100:]) > 0.85
    do(loop, "pass/end")
    assert SCALE.to_sky(complex(*loop.session.settings.optics.trim_px)) == pytest.approx(5 - 5j, abs=1.2)


def test_an_attended_station_keeps_its_aim():
    loop = station(lambda time_s: 3, True, autonomous=False, skew_arcsec=5)
    assert abs(loop.run(10)[-1].error_arcsec) < 0.5
    do(loop, "pass/end")
    assert not any(loop.session.settings.optics.trim_px)


def test_echoes_overrule_a_camera_that_has_something_else():
    late = Satellite((0, 0), snr=25, light_curve=lambda time_s: time_s > 12)
    loop = station(lambda t: -25, True, skew_arcsec=-30, scene=replace(plain_scene(25, (112, 144)), satellites=(late,)))
    moments = loop.run(20)
    assert (
        moments[-1].message.state == "locked"
        and bases(moments[-60:]) == {"echoes"}
        and share(loop, moments[-60:]) > 0.8
    )


def test_cloud_ends_the_claim_and_the_satellite_is_found_again():
    loop = station(lambda time_s: 12j, echoes_s=lambda time_s: 300 * (not 10 < time_s < 25))
    moments = loop.run(40)
    assert bases([m for m in moments if 12 < m.time_s < 25]) == {"search"} and bases(moments[-50:]) == {"echoes"}


def test_the_camera_alone_searches_beyond_its_field():
    loop = closed_loop(lambda time_s: SCALE.to_sky(75j), guidance={"autonomous": True}, orbits={"target": "unseen"})
    moments = loop.run(25)
    assert bases(moments[-10:]) == {"camera"} and abs(moments[-1].error_arcsec) < 0.5


def test_an_autonomous_station_rides_out_a_gust():
    loop = station(lambda time_s: 20j * (time_s > 7), True)
    assert share(loop, loop.run(10)[-30:]) > 0.8


def test_a_station_with_only_a_flag_stays_where_it_came():
    loop = closed_loop(lambda time_s: 30, guidance={"autonomous": True}, orbits={"target": "unseen"})
    loop.is_lost = lambda frame: True
    report_always(loop, returns=lambda time_s: abs(loop.station.error_arcsec(time_s)) < 6)
    do(loop, "guidance/scan", along_arcsec=45, cross_arcsec=0)
    last = loop.run(12)[-1]
    assert (last.message.mode, last.message.guided_by) == ("guide", "echoes") and abs(last.error_arcsec) < 6


@pytest.mark.parametrize(
    "bad", [{"count": -1}, {"count": 1.5}, {"noise": None}, {"end": "2001-01-01T00:00:00Z"}], ids=str
)
def test_a_bad_count_is_named_and_stops_nothing(bad):
    loop = station(lambda time_s: 3)
    loop.run(5)
    (said, *_) = loop.ranging.take_reports(loop.time_s + 0.1, loop.start_ns)
    report(loop, echoes=said["echoes"] | bad)
    assert loop.session.pipeline.station.problem.startswith("echoes") and bases(loop.run(1)) == {"echoes"}


@pytest.mark.parametrize("seed", range(3))
def test_haze_that_dims_the_echoes_does_not_move_the_aim(seed):
    loop = station(lambda time_s: 6 - 4j, filming=True, echoes_s=lambda time_s: 200 if time_s < 20 else 30)
    loop.ranging.rng = np.random.default_rng(seed)
    loop.run(20)
    hazy = loop.run(12)
    assert share(loop, hazy) > 0.85 and max(abs(moment.error_arcsec) for moment in hazy) < 8


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("stop_s", [35, 22])
def test_a_drift_is_followed_through_haze(seed, stop_s):
    drift_arcsec_s = 0.9 * np.exp(1.7j * seed)
    loop = station(
        lambda time_s: 5 + drift_arcsec_s * min(time_s, stop_s),
        scene=plain_scene(30, (16, 16)),
        echoes_s=lambda time_s: 200 if time_s < 15 else 60,
    )
    loop.ranging.rng, loop.interval_s = np.random.default_rng(seed), 0.1
    loop.run(15)
    hazy = loop.run(20)
    guided = [moment for moment in hazy if moment.message.guided_by == "echoes"]
    assert share(loop, hazy) > 0.5 and max(abs(moment.error_arcsec) for moment in guided) < 10
