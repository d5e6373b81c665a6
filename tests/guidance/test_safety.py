import pytest

from slr_tracker.messages import Frame
from slr_tracker.session.entry import Entry
from slr_tracker.simulation.closed_loop import START_NS
from tests.support import closed_loop

SECOND_NS = 10**9


def run_stamped(written, waited_s=0.0, **source):
    """`written` turns the true start of an exposure into what the camera writes."""
    loop, messages = closed_loop(source=source), []
    for n in range(30):
        start_ns = START_NS + n * 50_000_000
        arrived_ns = start_ns + 42_000_000
        frame = Frame(loop.station.expose(n * 0.05).pixels, n, arrived_ns, written(start_ns), 0.04)
        messages.append(loop.session.answer(Entry.of(frame, arrived_ns + round(waited_s * 1e9))))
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
    assert last.reason == "bad-time" and named in last.detail and "source.time" in last.detail
    assert last.state == "locked"
    assert run_stamped(stamp, time="arrival")[-1].valid


def test_stamps_of_the_end_are_right_once_that_is_said():
    last = run_stamped(lambda ns: ns + 40_000_000, stamp="end")[-1]
    assert last.valid and last.exposed_ns == START_NS + 29 * 50_000_000 + 20_000_000


def test_an_old_frame_is_never_steered_on():
    assert {message.reason for message in run_stamped(lambda ns: ns, waited_s=1.5)} == {"stale"}
