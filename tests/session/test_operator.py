from dataclasses import replace

import pytest

from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time, utc_moment
from slr_tracker.session.entry import Entry
from slr_tracker.session.status import pointing_used
from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.simulation.mount import SimulatedMount
from slr_tracker.simulation.sky import Stars
from slr_tracker.simulation.station import plain_scene
from slr_tracker.wire.values import named_pair
from tests.support import SCALE, SITE, begin_pass, closed_loop, do, ephemeris, largest_step, report, report_always, rms


def reasons(moments):
    return {moment.message.reason for moment in moments}


def test_it_starts_disarmed_and_still_tells_the_error():
    last = closed_loop(armed=False).run(1)[-1].message.as_dict()
    assert (last["mode"], last["valid"], last["reason"]) == ("watch", False, "disarmed")
    assert abs(SCALE.to_sky(complex(*last["error_px"].values())) - (6 - 4j)) < 1


@pytest.mark.parametrize("missing", ["aim_px", "arcsec_per_px"])
def test_without_a_calibration_arming_is_refused(missing):
    loop = closed_loop(optics={missing: None})
    last = loop.run(1)[-1].message.as_dict()
    assert last["reason"] == "uncalibrated" and missing in last["detail"] and last["error_px"]
    with pytest.raises(Refusal, match=missing):
        do(loop, "guidance/arm")


def test_disarming_and_arming_never_make_the_mount_jump():
    loop = closed_loop(lambda time_s: 12 + 1.5j * time_s, guidance={"max_rate_arcsec_s": 20})
    moments = loop.run(5)
    do(loop, "guidance/disarm")
    moments += (idle := loop.run(8))
    do(loop, "guidance/arm")
    moments += loop.run(3)
    assert reasons(idle) == {"disarmed"} and largest_step(moments) <= 1.001 and rms(moments[-10:]) < 0.4


def test_nudge_hold_and_zero_act_in_the_next_message():
    loop = closed_loop()
    held = loop.run(4)[-1].message.offset_arcsec
    do(loop, "guidance/nudge", axis2=3)
    moments = loop.run(3)
    assert moments[0].message.offset_arcsec == pytest.approx(held + 3j)
    assert moments[-1].error_arcsec == pytest.approx(-3j, abs=0.3)
    do(loop, "guidance/hold")
    assert reasons(loop.run(1)) == {"held"}
    do(loop, "guidance/zero")
    moments = loop.run(2)
    assert moments[0].message.valid and loop.station.mount.goal_arcsec == 0 and moments[-1].message.mode == "hold"
    do(loop, "guidance/resume")
    assert rms(loop.run(2)[-10:]) < 0.3


def paddle(time_s):
    return 14j * min(max(time_s - 6, 0) / 0.5, 1)


@pytest.mark.parametrize("keep_as_trim", [False, True])
def test_a_paddle_move_in_mid_pass_holds_until_the_operator_decides(keep_as_trim):
    loop = closed_loop(station={"address": "tcp://127.0.0.1:1"})
    loop.station.paddle = paddle
    report_always(loop, applied_arcsec=loop.station.mount.position_arcsec, manual_arcsec=paddle)
    before = loop.run(6)[-1].message.offset_arcsec
    held = loop.run(3)[1:]
    assert reasons(held) == {"paddle"} and loop.station.mount.goal_arcsec == pytest.approx(before, abs=0.2)
    do(loop, "guidance/resume", keep_as_trim=keep_as_trim)
    after = loop.run(3)
    assert after[-1].error_arcsec == pytest.approx(-14j * keep_as_trim, abs=0.4) and reasons(after[1:]) == {None}
    assert any(loop.session.settings.optics.trim_px) == keep_as_trim


@pytest.mark.parametrize("duration_s", [0.01, 0.5])
def test_without_reports_a_large_step_is_not_fought(duration_s):
    loop = closed_loop()
    loop.station.paddle = lambda time_s: 25 * min(max(time_s - 6, 0) / duration_s, 1)
    before = loop.run(6)[-1].message.offset_arcsec
    last = loop.run(3)[-1].message
    assert (last.mode, last.reason) == ("hold", "step")
    assert abs(loop.station.mount.goal_arcsec - before) < 10


def test_inhibit_and_silence_stop_the_steering_at_once():
    loop = closed_loop(station={"address": "tcp://127.0.0.1:1", "silence_s": 0.5})
    assert reasons(loop.run(1)) == {"inhibited"}
    report_always(loop, inhibit=lambda time_s: 3 < time_s < 4)
    assert all(m.message.valid != (3 < m.time_s < 4) for m in loop.run(4))
    loop.before_message = lambda: None
    assert reasons(loop.run(2)[10:]) == {"inhibited"}


@pytest.mark.parametrize(
    "bad", [{"target_id": ""}, {"returns": 12}, {"el_deg": float("nan")}, {"time": "noon"}], ids=str
)
def test_an_inhibit_counts_whatever_else_is_wrong_with_its_report(bad):
    loop = closed_loop()
    loop.run(3)
    report(loop, inhibit=True, **bad)
    assert reasons(loop.run(1)) == {"inhibited"}
    report(loop, inhibit=False)
    assert loop.run(1)[-1].message.valid


@pytest.mark.parametrize("said", [None, [], "stop", {"inhibit": False}, {"time": 0, "inhibit": "maybe"}], ids=str)
def test_an_unreadable_report_inhibits_until_a_readable_one(said):
    loop = closed_loop()
    loop.run(3)
    loop.session.report(said, utc_moment(loop.now_ns))
    assert reasons(loop.run(1)) == {"inhibited"}
    report(loop, inhibit=False)
    assert loop.run(1)[-1].message.valid


def test_a_nudge_that_brings_the_spot_into_view_leaves_no_error():
    loop = closed_loop(lambda time_s: SCALE.to_sky(82))
    assert loop.run(2)[-1].message.state == "searching"
    do(loop, "guidance/nudge", **named_pair(SCALE.to_sky(30)))
    assert rms(loop.run(8)[-10:]) < 0.4


def test_it_disarms_when_applied_and_commanded_part_ways():
    loop = closed_loop(lambda time_s: 5 + 2j * time_s, station={"address": "tcp://127.0.0.1:1"})
    report_always(loop, applied_arcsec=loop.station.mount.position_arcsec)
    assert loop.run(5)[-1].message.valid
    loop.station.mount.order = lambda time_s, offset: None
    assert reasons(loop.run(4)[-1:]) == {"not-following"}


def test_steering_begins_from_the_offset_that_the_station_reports():
    loop = closed_loop(lambda time_s: 42, station={"address": "tcp://127.0.0.1:1"})
    loop.station.mount = SimulatedMount(loop.station.mount._drive, 40 + 0j)
    loop.run(1)
    report_always(loop, applied_arcsec=loop.station.mount.position_arcsec)
    moments = loop.run(4)
    assert all(abs(m.message.offset_arcsec - 41) < 4 for m in moments) and rms(moments[-10:]) < 0.5


def test_a_slew_or_another_target_ends_the_pass():
    loop = closed_loop(station={"address": "tcp://127.0.0.1:1"})
    report_always(loop, tracking=lambda t: not 3 < t < 4, target_id=lambda t: "ajisai" if t < 7 else "lares")
    moments = loop.run(7.2)
    first, slewing, second, third = (next(m.message for m in moments if m.time_s > t) for t in (2.9, 3.8, 6.9, 7))
    assert (slewing.reason, slewing.offset_arcsec) == ("slewing", 0)
    assert first.valid and second.valid and second.pass_id == first.pass_id + 1
    assert (third.pass_id, third.target_id, third.state, third.offset_arcsec) == (
        second.pass_id + 1,
        "lares",
        "searching",
        0,
    )


def test_a_scan_stops_on_the_satellite_and_guides():
    loop = closed_loop(lambda time_s: 20 + 130j, site=SITE, guidance={"point_ahead": False})
    begin_pass(loop, ephemeris("lageos1", 8820, 5.9e6, aside_deg=20))
    track = loop.session.pipeline.passes.look(loop.now_ns).rate_arcsec_s
    loop.station.disturbance = lambda time_s: 130 * track / abs(track)
    assert loop.run(1)[-1].message.state == "searching"
    do(loop, "guidance/scan", along_arcsec=180, cross_arcsec=60, step_arcsec=60, dwell_s=0.5)
    moments = loop.run(20)
    assert moments[-1].message.mode == "guide" and rms(moments[-10:]) < 0.5


@pytest.mark.parametrize("echoes_at", [None, -30 + 15j])
def test_a_scan_is_bounded_and_stops_on_echoes_or_returns(echoes_at):
    loop = closed_loop(scene=replace(plain_scene(shape=(64, 64)), satellites=()), optics={"aim_px": (30, 30)})
    mount = loop.station.mount
    report_always(loop, returns=lambda t: echoes_at is not None and abs(mount.position_arcsec(t) - echoes_at) < 1)
    loop.run(0.3)
    do(loop, "guidance/scan", along_arcsec=45, cross_arcsec=15, step_arcsec=15, dwell_s=0.1)
    moments = loop.run(14)
    offsets = [moment.message.offset_arcsec for moment in moments]
    reach = complex(max(abs(o.real) for o in offsets), max(abs(o.imag) for o in offsets))
    assert reach == pytest.approx(45 + 15j)
    assert mount.goal_arcsec == pytest.approx(echoes_at or 0, abs=1)
    assert reasons(moments[-1:]) == {"echoes" if echoes_at else "no-target"}


@pytest.mark.parametrize("path", ["target/pick", "target/reject"])
def test_pointing_at_nothing_is_refused_and_changes_nothing(path):
    loop, untouched = closed_loop(), closed_loop()
    loop.run(3), untouched.run(3)
    with pytest.raises(Refusal, match="no object"):
        do(loop, path, x=130, y=100)
    assert [each.message for each in loop.run(1)] == [each.message for each in untouched.run(1)]
    assert loop.session.message.valid


def test_a_cause_is_not_given_once_it_is_mended():
    loop = closed_loop(optics={"aim_px": None})
    assert loop.run(1)[-1].message.reason == "uncalibrated" and not status(loop)["aim_is_set"]
    do(loop, "aim", x=70, y=52)
    assert loop.run(0.1)[-1].message.detail == "steering is disarmed" and status(loop)["aim_is_set"]


def status(loop):
    return loop.session.status(utc_moment(loop.now_ns))


def test_a_newer_orbit_is_taken_up_without_a_step_and_a_broken_one_is_not():
    loop = closed_loop(scene=replace(plain_scene(25, (112, 144)), stars=Stars(0)), site=SITE)
    begin_pass(loop, older := ephemeris("lageos1", 8820, 5.9e6, aside_deg=20))
    loop.run(5)
    newer = replace(ephemeris("lageos1", 8820, 5.9e6, START_NS + 10**8, 20).prediction, origin="newer", issue=10**15)
    for offered in ([older.prediction, newer], []):
        loop.session.apply(Entry("orbits", loop.now_ns, {"predictions": offered}))
        moments = loop.run(1)
        assert status(loop)["prediction"]["file"] == "newer"
        assert reasons(moments) == {None} and largest_step(moments) < 0.3
    loop.session.apply(Entry("orbits", loop.now_ns, {"deleted": ["newer"]}))
    assert reasons(loop.run(0.2)) == {"no-prediction"}


@pytest.mark.parametrize(("told", "used"), [({}, ("none", None)), ({"offset_arcsec": named_pair(9j)}, ("station", 9j))])
def test_the_pointing_used_is_known_until_the_satellite_is_found(told, used):
    loop = closed_loop()
    do(loop, "pass", target_id="lares", **told)
    assert pointing_used(loop.session.pipeline) == used
    loop.run(2)
    assert pointing_used(loop.session.pipeline) == (None, None)


def test_two_senders_that_name_the_target_differently_begin_two_passes_and_are_told():
    addresses = "tcp://127.0.0.1:1", "tcp://127.0.0.1:2"
    loop = closed_loop(station={"address": addresses[0], "more_addresses": addresses[1:]})
    for _ in range(10):
        for address, name in zip(addresses, ("lageos1", "8820"), strict=True):
            loop.session.report({"time": iso_time(loop.now_ns), "target_id": name}, utc_moment(loop.now_ns), address)
        last = loop.run(0.1)[-1].message
    assert (last.pass_id, last.target_id, last.state) == (3, "8820", "locked")
    assert "one sender names 'lageos1'" in str(loop.session.status(utc_moment(loop.now_ns)))
