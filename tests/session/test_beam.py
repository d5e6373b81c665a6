"""A message that claims the beam is checked against where the simulated beam really goes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.stations import FAULTS, random_station, spoil
from slr_tracker.errors import Refusal
from slr_tracker.session.entry import Entry
from tests.support import closed_loop, do, report, rms

OFF_ARCSEC, EXCUSED_S = 6.0, 3.0
"""A fault cannot be known before the frames have shown it."""


def longest_wrong_s(moments):
    since_s, longest_s = None, 0.0
    for time_s, message, miss_arcsec in moments:
        claims = message.valid and not message.limited and message.mode == "guide" and message.state == "locked"
        since_s = (since_s or time_s) if claims and abs(miss_arcsec) > OFF_ARCSEC else None
        longest_s = max(longest_s, time_s - (since_s or time_s))
    return longest_s


@pytest.mark.parametrize("seed", range(16))
def test_whatever_fails_and_whatever_the_operator_does_a_claim_on_the_beam_is_true(seed):
    rng = np.random.default_rng([seed, 15])
    loop, moments = random_station(rng), []
    station, scene, pipeline = loop.station, loop.station.renderer.scene, loop.session.pipeline

    lost_every = rng.integers(2, 9)

    def jump():
        step = complex(*rng.normal(0, 8, 2))
        station.paddle = lambda time_s: step

    def new_pass():
        do(loop, "pass/end")
        station.mount.order(loop.time_s, 0j)

    happenings = [
        *(lambda path=path: do(loop, f"guidance/{path}") for path in ("arm", "resume", "hold", "disarm", "zero")),
        lambda: do(loop, "guidance/nudge", axis1=rng.normal(0, 4), axis2=rng.normal(0, 4)),
        lambda: spoil(station, rng.choice(FAULTS), rng),
        lambda: report(loop, inhibit=bool(rng.random() < 0.3)),
        lambda: setattr(station.renderer, "scene", replace(scene, satellites=scene.satellites[: rng.integers(2)])),
        lambda: setattr(loop, "is_lost", lambda frame: frame % lost_every == 0),
        jump,
        new_pass,
    ]
    for duration_s in (5, *rng.uniform(0.5, 4, 6)):
        nudge_arcsec = pipeline.aim.nudge_arcsec
        moments += [(m.time_s, m.message, m.error_arcsec + nudge_arcsec) for m in loop.run(duration_s)]
        with suppress(Refusal):
            happenings[rng.integers(len(happenings))]()
    assert any(message.valid for _, message, _ in moments)
    assert longest_wrong_s(moments) < EXCUSED_S


@pytest.mark.parametrize("seed", range(8))
def test_a_sound_station_with_wrong_settings_is_never_stopped(seed):
    moments = random_station(np.random.default_rng([seed, 16])).run(16)
    assert {moment.message.mode for moment in moments} == {"guide"} and rms(moments[-20:]) < 3


@pytest.mark.parametrize("is_told", [True, False], ids=["daemon", "library"])
def test_a_forward_step_of_the_clock_is_not_steered_on(is_told):
    loop = closed_loop(lambda time_s: 5 + 4j * time_s)
    loop.run(6)
    loop.start_ns += 4 * 10**9
    if is_told:
        loop.session.apply(Entry("clock", loop.now_ns, {"step_ns": 4 * 10**9}))
    moments = loop.run(4)
    assert max(abs(m.error_arcsec) for m in moments if m.message.valid and not m.message.limited) < 4
    assert rms(moments[-10:]) < 0.5 if is_told else not moments[-1].message.valid
