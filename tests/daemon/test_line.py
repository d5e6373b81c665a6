import numpy as np
import zmq

from slr_tracker.daemon.line import Line, Request
from slr_tracker.records.telemetry import Preview


def test_only_the_end_that_knows_the_secret_hears_or_is_heard():
    context = zmq.Context()
    ours = Line(context, b"secret")
    loop, other = Line(context, b"secret", ours.address), Line(context, b"guess", ours.address)
    other.send(Request(1, "stop", None, None, 0))
    assert ours.receive(1) is None
    loop.send(Preview(pixels := np.arange(300_000, dtype="u2").reshape(500, 600), {"name": "\udcff"}))
    heard = ours.receive(5)
    assert (heard.pixels == pixels).all() and heard.overlay == {"name": "\udcff"}
    ours.send(request := Request(2, "guidance/arm", {}, "Ada", 9))
    assert loop.receive(5) == request and other.receive(0.1) is None
    context.destroy(0)


def test_what_a_frozen_process_has_not_taken_is_counted():
    context = zmq.Context()
    frozen = Line(context, b"secret")
    loop = Line(context, b"secret", frozen.address)
    assert all(loop.send(Preview(np.zeros((1000, 1000), "u1"), {})) for _ in range(200))
    assert 100e6 < loop.waiting_bytes <= 201e6
    context.destroy(0)
