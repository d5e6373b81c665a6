import dataclasses
import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from slr_tracker import Refusal, Session
from slr_tracker.simulation.mount import random_disturbance
from slr_tracker.simulation.ranging import Ranging
from slr_tracker.simulation.sky import Laser
from slr_tracker.simulation.station import plain_scene
from slr_tracker.tracking.track import TRACK
from tests.support import SITE, begin_pass, closed_loop, do, ephemeris, network, report_always


def twin(session, checkpoint):
    other = Session(session.settings, network=network())
    other.restore(checkpoint)
    return other


def undeclared(value):
    """The attributes, at any depth, that a checkpoint would leave out."""
    if isinstance(value, list | tuple):
        return {name for part in value for name in undeclared(part)}
    if not dataclasses.is_dataclass(value):
        return set()
    names = {field.name for field in dataclasses.fields(value)}
    return (vars(value).keys() - names - {"_by_name"}) | undeclared([getattr(value, name) for name in names])


def test_a_session_goes_on_exactly_from_a_checkpoint_whatever_it_is_doing():
    scene = replace(plain_scene(25, (112, 144)), laser=Laser((64, 74)))
    loop = closed_loop(
        random_disturbance(np.random.default_rng(1), 8, 0.3), scene=scene, site=SITE, optics={"aim": "beam"}
    )
    report_always(loop, manual_arcsec=lambda time_s: 0j, az_deg=lambda time_s: 9, el_deg=lambda time_s: 40)
    begin_pass(loop, ephemeris("lageos1", 8820, 5.9e6, aside_deg=20))
    session, twins, apply = loop.session, [], loop.session.apply
    loop.ranging = Ranging(loop.station.error_arcsec, np.random.default_rng(1), lambda time_s: 300 * (time_s < 12))

    def apply_to_all(entry):
        message = apply(entry)
        assert all(other.apply(entry) == message for other in twins)
        return message

    session.apply = apply_to_all
    orders = {
        3: ("target/reject", {"x": 70, "y": 52}),
        4: ("target/auto", {}),
        16: ("calibration", {}),
        26: ("guidance/hold", {}),
    }
    orders |= {27: ("pass/end", {}), 28: ("guidance/scan", {})}
    for step in range(31):
        if step in orders:
            do(loop, orders[step][0], **orders[step][1])
        if step == 27:
            loop.station.renderer.scene = replace(scene, satellites=())
        # Taking one is a part of the input, so only the newest twin can follow.
        twins[:] = [twin(session, session.take_checkpoint())]
        assert not undeclared(session.pipeline)
        loop.run(0.45)
    assert session.message.mode == "scan"


@pytest.fixture(scope="module")
def locked():
    loop = closed_loop()
    loop.run(3)
    return loop


def test_a_checkpoint_is_the_size_of_a_few_frames(locked):
    assert sum(map(len, locked.session.take_checkpoint())) < 250_000 + 20 * 112 * 144


def places(value, path=()):
    yield path
    for key, part in (
        value.items() if isinstance(value, dict) else enumerate(value[:4]) if isinstance(value, list) else ()
    ):
        yield from places(part, (*path, key))


def test_a_damaged_checkpoint_is_refused_or_harmless(locked, rng):
    """A kernel that read or wrote outside an array would end this process."""
    good, refused = locked.session.take_checkpoint(), 0
    paths, nasty = (
        list(places(json.loads(bytes(good[0]))))[1:],
        [-1, 0, 3, 10**9, 1e300, float("nan"), None, "a", [], {}],
    )
    for trial in range(300):
        parts, state = [part.copy() for part in good], json.loads(bytes(good[0]))
        if trial % 3:
            *way, last = paths[rng.integers(len(paths))]
            inner = state
            for key in way:
                inner = inner[key]
            inner[last] = nasty[rng.integers(len(nasty))]
            parts[0] = np.frombuffer(json.dumps(state).encode(), np.uint8)
        else:
            tracks = parts[state["tracker"]["full_frame"]["table"]["tracks"]["part"]].view(TRACK)
            with np.errstate(all="ignore"), suppress(ValueError, OverflowError):
                tracks[rng.choice(TRACK.names)] = nasty[rng.integers(6)]
        loop = closed_loop()
        loop.time_s = loop._start_s = locked.time_s
        with np.errstate(all="ignore"):
            try:
                loop.session.restore(parts)
                loop.run(0.1)
            except Refusal:
                refused += 1
    assert 80 < refused < 280
