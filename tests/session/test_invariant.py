"""Whatever frames, commands and settings come, in whatever order, a valid message is a safe one."""

import cmath
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from slr_tracker.errors import Refusal
from slr_tracker.guidance.scan import ScanPattern
from slr_tracker.messages import Entry, Frame, Mode, Report
from slr_tracker.session.journal import ARITHMETIC_ERRORS, apply
from tests.support import closed_loop

arcsec = st.complex_numbers(max_magnitude=500)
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
ARGUMENTS = {name: st.just({}) for name in ("arm", "disarm", "hold", "zero", "calibrate", "choose_freely")} | {
    "resume": st.fixed_dictionaries({"keep_as_trim": st.booleans()}),
    "nudge": st.fixed_dictionaries({"step_arcsec": arcsec}),
    "scan": st.just({"pattern": ScanPattern()}),
    "begin_pass": st.fixed_dictionaries({"target_id": st.sampled_from([None, "a"])}),
    **dict.fromkeys(("pick", "reject", "set_aim"), pixel),
    "configure": st.one_of(
        value.map(lambda value, s=section, k=key: {"changes": {s: {k: value}}})
        for section, keys in CHANGES.items()
        for key, value in keys.items()
    ),
    "hear": st.fixed_dictionaries(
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
    pipeline, clock_step_ns, inhibited, frame_s, late_s = loop.pipeline, 0, False, loop.time_s, 0

    def do(name, **arguments):
        return apply(pipeline, Entry(name, loop.now_ns + clock_step_ns, arguments))

    def check():
        held, limits = pipeline.offsets.commanded_arcsec, pipeline.settings.guidance
        message = do("message")
        message.as_json()
        do("catch_up")
        if not message.valid:
            assert message.inhibit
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
                try:
                    do("observe", frame=Frame(pixels, 0, loop.now_ns + clock_step_ns, stamp_ns + clock_step_ns, 0.04))
                except ARITHMETIC_ERRORS:
                    do("recover")
                check()
            continue
        if name == "wait":
            loop.time_s, clock_step_ns = loop.time_s + max(what, 0), clock_step_ns + round(min(what, 0) * 1e9)
        elif name == "hear":
            do("hear", report=Report(loop.now_ns + clock_step_ns, **what))
            inhibited = what.get("inhibit", inhibited)
        else:
            with suppress(Refusal):
                do(name, **what)
        check()
