"""Whatever frames, commands and settings come, in whatever order, a valid message is a safe one."""

import cmath
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame, Mode, iso_time
from slr_tracker.session.entry import Entry
from slr_tracker.wire.values import named_pair
from tests.support import closed_loop

arcsec = st.complex_numbers(max_magnitude=500).map(named_pair)
pixel = st.fixed_dictionaries({"x": st.floats(-9, 150), "y": st.floats(-9, 120)})
SPOILERS = {
    "none": lambda pixels: pixels,
    "moved": lambda pixels: np.roll(pixels, 9, 1),
    "smaller": lambda pixels: pixels[:90],
    "nan": lambda pixels: np.where(pixels % 3, pixels, np.nan),
    "infinite": lambda pixels: pixels * np.inf,
    "a strip": lambda pixels: np.zeros((16, 400), np.uint8),
    "huge": lambda pixels: pixels * 1e300,
    "saturated": lambda pixels: np.full_like(pixels, 65535),
}
CHANGES = {
    "guidance": {"max_offset_arcsec": st.floats(0.1, 50), "max_rate_arcsec_s": st.floats(0.1, 200)},
    "mount": {"delay_s": st.floats(0, 10), "lag_s": st.floats(0, 10)},
    "optics": {
        "aim_px": st.none() | st.tuples(st.floats(-9, 200), st.floats(0, 99)),
        "aim": st.just("beam"),
        "arcsec_per_px": st.sampled_from([None, [[0, 2], [2, 0]]]),
    },
    "source": {"time": st.sampled_from(["header", "arrival"])},
    "tracking": {"coast_s": st.floats(0, 9)},
}
BARE = ("guidance/arm", "guidance/disarm", "guidance/hold", "guidance/zero", "guidance/scan", "calibration")
ARGUMENTS = dict.fromkeys((*BARE, "target/auto", "pass/end"), st.just({})) | {
    "guidance/resume": st.fixed_dictionaries({"keep_as_trim": st.booleans()}),
    "guidance/nudge": arcsec,
    "pass": st.just({"target_id": "a"}),
    **dict.fromkeys(("target/pick", "target/reject", "aim"), pixel),
    "config": st.one_of(
        value.map(lambda value, s=section, k=key: {s: {k: value}})
        for section, keys in CHANGES.items()
        for key, value in keys.items()
    ),
    "report": st.fixed_dictionaries(
        {},
        optional={
            "inhibit": st.booleans(),
            "tracking": st.booleans(),
            "applied_arcsec": arcsec,
            "manual_arcsec": arcsec,
        },
    ),
    "wait": st.sampled_from([0.01, 0.3, 20, 3600, -5, -3600]),
}
frames = st.tuples(
    st.just("film"), st.tuples(st.sampled_from(list(SPOILERS)), st.sampled_from([0, 0, 0, 2]), st.integers(1, 8))
)
steps = st.lists(
    frames | st.one_of(st.tuples(st.just(name), given) for name, given in ARGUMENTS.items()).map(tuple),
    min_size=6,
    max_size=16,
)


@settings(max_examples=60)
@given(steps)
def test_no_valid_message_is_unsafe(steps):
    loop = closed_loop()
    loop.run(0.6)
    pipeline, clock_step_ns, inhibited, frame_s, late_s = loop.session.pipeline, 0, False, loop.time_s, 0

    def check(frame=None):
        held, limits, now_ns = (
            pipeline.offsets.sent_arcsec,
            pipeline.settings.guidance,
            loop.now_ns + clock_step_ns,
        )
        message = loop.session.answer(Entry.of(frame, now_ns) if frame else Entry("tick", now_ns))
        message.as_json()
        if not message.valid:
            assert message.reason
            return
        loop.station.mount.order(loop.time_s, offset := message.offset_arcsec)
        assert cmath.isfinite(offset) and message.mode is not Mode.WATCH and not inhibited
        assert (
            abs(offset) <= limits.max_offset_arcsec + 1e-6
            and abs(offset - held) <= 0.2 * limits.max_rate_arcsec_s + 1e-6
        )
        # Only a move that the operator has ordered needs no fresh frame.
        if message.mode is Mode.GUIDE and pipeline.steering._goal_arcsec is None:
            assert loop.time_s - frame_s <= pipeline.clock.patience_s + 1e-6
            assert not (late_s > pipeline.clock.patience_s and pipeline.settings.source.time == "header")

    for name, what in steps:
        if name == "film":
            for _ in range(what[2]):
                stamp_ns, pixels = (
                    loop.now_ns - what[1] * 10**9,
                    SPOILERS[what[0]](loop.station.expose(loop.time_s).pixels),
                )
                frame_s = loop.time_s = loop.time_s + 0.05
                late_s = what[1]
                with suppress(Refusal):
                    check(Frame(pixels, 0, loop.now_ns + clock_step_ns, stamp_ns + clock_step_ns, 0.04))
            continue
        if name == "wait":
            loop.time_s, clock_step_ns = loop.time_s + max(what, 0), clock_step_ns + round(min(what, 0) * 1e9)
        else:
            said = {"time": iso_time(loop.now_ns + clock_step_ns)} if name == "report" else {}
            inhibited = what.get("inhibit", inhibited)
            with suppress(Refusal):
                loop.session.apply(Entry(name, loop.now_ns + clock_step_ns, what | said))
        check()
