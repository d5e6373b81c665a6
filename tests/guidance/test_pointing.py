"""The pointing model, against planted errors of mount and orbit."""

import math

import numpy as np
import pytest

from slr_tracker.guidance.pointing import Fix, PointingModel, terms_at
from slr_tracker.messages import utc_moment
from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.simulation.ranging import Ranging
from tests.support import SITE, begin_pass, closed_loop, do, ephemeris, seen_from

TERMS_ARCSEC = np.array([12.0, -20, 6, -4, 9, -7, 5])


def random_pass(rng, terms_arcsec, bias_s=0.0, equatorial=False, height_m=None):
    height_m = height_m or rng.choice([8e5, 5.9e6])
    aside_deg, first_s = rng.uniform(-1, 1, 2) * ((10, 200) if height_m < 1e6 else (45, 1000))
    seen = seen_from(SITE, ephemeris("any", 1, height_m, aside_deg=aside_deg).prediction, equatorial=equatorial)
    looks = {(ns := START_NS + round((first_s + 15 * n) * 1e9)): seen.look(ns) for n in range(5)}
    return [
        Fix(ns, look, terms_at(look) @ terms_arcsec - bias_s * look.rate_arcsec_s + complex(*rng.normal(0, 0.7, 2)))
        for ns, look in looks.items()
    ]


def taught(rng, model, terms_arcsec, count, **keywords):
    for _ in range(count):
        model = model.after(random_pass(rng, terms_arcsec, rng.normal(0, 0.001), **keywords), None)
    return model


def surprise_arcsec(rng, model, terms_arcsec, **keywords):
    fixes = [random_pass(rng, terms_arcsec, **keywords)[2] for _ in range(20)]
    return np.median([abs(fix.offset_arcsec - model.offset_arcsec(fix.look)) for fix in fixes])


@pytest.mark.parametrize("equatorial", [False, True])
def test_a_tilted_axis_is_two_terms(equatorial):
    look = random_pass(np.random.default_rng(1), TERMS_ARCSEC, equatorial=equatorial)[0].look
    around, up = look.axes_rad.real, look.axes_rad.imag
    x, y, z = math.cos(up) * math.cos(around), math.cos(up) * math.sin(around), math.sin(up)
    x, z = x - 1e-6 * z, z + 1e-6 * x
    moved = complex((math.atan2(y, x) - around) * math.cos(up), math.asin(z) - up) * 1e6
    assert terms_at(look)[4] == pytest.approx(moved, abs=1e-3)
    assert abs(look.zenithward) == pytest.approx(math.cos(math.radians(look.elevation_deg)), abs=1e-6)


@pytest.mark.parametrize("equatorial", [False, True])
def test_the_terms_are_learnt_within_their_uncertainties_despite_wrong_passes(rng, equatorial):
    model = PointingModel()
    for wrong in (40j, -30):
        model = taught(rng, model, TERMS_ARCSEC, 10, equatorial=equatorial)
        fixes = random_pass(rng, TERMS_ARCSEC, equatorial=equatorial)
        model = model.after([fix._replace(offset_arcsec=fix.offset_arcsec + wrong) for fix in fixes], None)
    model = taught(rng, model, TERMS_ARCSEC, 2, equatorial=equatorial)
    assert surprise_arcsec(rng, model, TERMS_ARCSEC, equatorial=equatorial) < 2 and model.first_passes[0] == 0
    assert (abs(model.means[0] - TERMS_ARCSEC) < 3.5 * np.sqrt(model.variances())).all()


def test_a_mount_that_has_changed_is_noticed(rng):
    changed = TERMS_ARCSEC + [0, 25, -15, 0, 0, 0, 0]
    model = taught(rng, taught(rng, PointingModel(), TERMS_ARCSEC, 20), changed, 7)
    assert model.first_passes[0] == 20 and surprise_arcsec(rng, model, changed) < 4


def test_the_mounts_error_is_not_called_time_bias(rng):
    high = PointingModel().time_bias(random_pass(rng, TERMS_ARCSEC, height_m=2.3e7))
    assert abs(high.ms) < 2 * high.sigma_ms < 30
    low = taught(rng, PointingModel(), TERMS_ARCSEC, 20).time_bias(random_pass(rng, TERMS_ARCSEC, 0.02, height_m=8e5))
    assert abs(low.ms - 20) < 3 * low.sigma_ms < 12


def test_the_next_pass_starts_from_what_was_learnt_and_a_return_from_where_it_was():
    loop = closed_loop(lambda time_s: 9 - 22j, site=SITE, guidance={"autonomous": True, "point_ahead": False})
    loop.is_lost, loop.ranging = lambda frame: True, Ranging(loop.station.error_arcsec, np.random.default_rng(1))
    first, second = (ephemeris(name, n, 5.9e6, aside_deg=15 + n) for n, name in enumerate("ab", 1))
    begin_pass(loop, first)
    loop.run(40)
    for prediction in (second, first):
        begin_pass(loop, prediction)
        assert min(abs(moment.error_arcsec) for moment in loop.run(1.5)) < 3
    pointing = loop.session.pointing()
    assert pointing["passes"] == len(pointing["residuals"]) == 1 and pointing["terms"][1]["arcsec"] < -5


def test_a_station_may_say_where_it_expects_the_satellite():
    loop, prediction = closed_loop(site=SITE, guidance={"point_ahead": False}), ephemeris("low", 1, 8e5, aside_deg=3)
    loop.is_lost = lambda frame: True
    begin_pass(loop, prediction)
    do(loop, "pass", target_id="low", time_bias_ms=20, offset_arcsec={"axis1": 5, "axis2": 0})
    last = loop.run(2)[-1].message
    assert last.guided_by == "model" and loop.session.status(utc_moment(loop.now_ns))["echoes"] is None
    assert last.offset_arcsec == pytest.approx(5 - 0.02 * prediction.look(loop.now_ns).rate_arcsec_s, abs=0.5)
