import json
import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from slr_tracker import commands
from slr_tracker.errors import Refusal
from slr_tracker.guidance.scan import ScanPattern
from slr_tracker.messages import Frame, Report
from slr_tracker.simulation.closed_loop import START_NS
from tests.support import closed_loop, do

SECOND_NS = 10**9


def run_stamped(written, waited_s=0.0, **source):
    """`written` turns the true start of an exposure into what the camera writes."""
    loop, messages = closed_loop(source=source), []
    for n in range(30):
        start_ns = START_NS + n * 50_000_000
        arrived_ns = start_ns + 42_000_000
        frame = Frame(loop.station.expose(n * 0.05).pixels, n, arrived_ns, written(start_ns), 0.04)
        messages.append(loop.pipeline.step(frame, arrived_ns + round(waited_s * 1e9)))
        loop.pipeline.catch_up()
    return messages


@pytest.mark.parametrize(
    ("stamp", "named"),
    [
        (lambda ns: None, "carry no time"),
        (lambda ns: ns - ns % SECOND_NS, "whole seconds"),
        (lambda ns: ns - ns % (SECOND_NS // 10) + 1000, "repeat"),
        (lambda ns: START_NS, "repeat"),
        (lambda ns: ns + 40_000_000, "source.stamp"),
        (lambda ns: ns + 3600 * SECOND_NS, "in the future"),
        (lambda ns: ns - 3600 * SECOND_NS, "before it came"),
    ],
)
def test_bad_stamps_stop_the_steering_and_name_the_cure(stamp, named):
    messages = run_stamped(stamp)
    assert not any(message.valid for message in messages)
    last = messages[-1]
    assert (
        last.obstacle.reason == "bad-time" and named in last.obstacle.detail and "source.time" in last.obstacle.detail
    )
    assert last.state == "locked"
    assert run_stamped(stamp, time="arrival")[-1].valid


def test_stamps_of_the_end_are_right_once_that_is_said():
    last = run_stamped(lambda ns: ns + 40_000_000, stamp="end")[-1]
    assert last.valid and last.exposed_ns == START_NS + 29 * 50_000_000 + 20_000_000


def test_an_old_frame_is_never_steered_on():
    assert {message.obstacle.reason for message in run_stamped(lambda ns: ns, waited_s=1.5)} == {"stale"}


def feed(pixels):
    return lambda loop: loop.pipeline.observe(Frame(pixels, 0, loop.now_ns, loop.now_ns - 10**6), loop.now_ns)


def step_clock(by_s):
    return lambda loop: setattr(loop, "start_ns", loop.start_ns + by_s * SECOND_NS)


def say(**said):
    return lambda loop: do(loop, commands.hear, report=Report(loop.now_ns, **said))


def order(command, **arguments):
    return lambda loop: do(loop, command, **arguments)


EVENTS = [
    *map(order, (commands.arm, commands.disarm, commands.hold, commands.resume, commands.zero, commands.calibrate)),
    order(commands.resume, keep_as_trim=True),
    order(commands.nudge, step_arcsec=3000 + 0j),
    order(commands.scan, pattern=ScanPattern()),
    order(commands.begin_pass, target_id="x"),
    order(commands.pick, x=5, y=5),
    order(commands.reject, x=70, y=52),
    *(say(inhibit=True), say(inhibit=False), say(applied_arcsec=500j), say(manual_arcsec=9), say(tracking=False)),
    *(feed(np.full((112, 144), fill, np.float32)) for fill in (np.nan, np.inf, 65535)),
    *(feed(np.zeros(shape, np.uint8)) for shape in ((3, 3), (16, 400))),
    *(step_clock(-3600), step_clock(3600)),
    lambda loop: loop.pipeline.change({"optics": {"arcsec_per_px": None}}),
    lambda loop: loop.pipeline.change({"mount": {"delay_s": 0.0, "lag_s": 0.0}}),
]


@settings(max_examples=60)
@given(strategies.lists(strategies.sampled_from(range(len(EVENTS))), min_size=3, max_size=10))
def test_no_sequence_of_events_gives_an_unsafe_message(events):
    loop = closed_loop(guidance={"max_offset_arcsec": 20})
    loop.run(0.7)
    for event in events:
        try:
            EVENTS[event](loop)
        except Refusal:
            continue
        held = loop.pipeline.offsets.commanded_arcsec
        for moment in loop.run(0.2):
            message = json.loads(moment.message.as_json())
            assert message["valid"] == (message["reason"] is None)
            if message["valid"]:
                assert message["mode"] != "watch" and not loop.pipeline.station.inhibit
                assert math.hypot(*message["offset_arcsec"].values()) <= 20
                assert abs(moment.message.offset_arcsec - held) <= 100 * 0.2
                held = moment.message.offset_arcsec
