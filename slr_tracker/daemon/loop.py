"""The real-time process: newest frame in, message out, commands in between. It writes nothing to disk."""

import gc
import logging
import signal
import socket
import sys
import time
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import zmq

from slr_tracker.config.settings import Settings, merged
from slr_tracker.daemon.feed import FeedSender
from slr_tracker.daemon.link import Request, Snapshot
from slr_tracker.daemon.saved_state import SavedState
from slr_tracker.daemon.telemetry import Telemetry
from slr_tracker.daemon.warm_up import warm_up
from slr_tracker.errors import Refusal
from slr_tracker.guidance.passes import Bias
from slr_tracker.guidance.steering import HEARTBEAT_S, UNKNOWN_OFFSET
from slr_tracker.messages import Entry, Frame, State, iso_time
from slr_tracker.session import commands
from slr_tracker.session.journal import ARITHMETIC_ERRORS, apply
from slr_tracker.session.loading import build_pipeline, load_station_network, open_source
from slr_tracker.session.status import Meter, describe
from slr_tracker.sources.reports import ReportSource
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.publisher import Publisher

log = logging.getLogger(__name__)
_SNAPSHOT_EVERY_S = 0.075
_COLLECT_AFTER = 2000
"""New objects. The collector runs only between frames."""


class Loop:
    def __init__(
        self, control: Connection, feed: socket.socket, settings: Settings, saved: SavedState, resources: ExitStack
    ) -> None:
        self._control, self._meter, self._running, curve = control, Meter(), True, settings.curve
        self._network = load_station_network(settings)
        self._pipeline = build_pipeline(settings, self._network, mount_follows=True)
        self._telemetry = Telemetry(
            resources.enter_context(closing(FeedSender(feed))), self._pipeline, self._network.sha256
        )
        keys = Keys.load(curve.secret_key, [curve.allowed_keys])
        self._publisher = resources.enter_context(
            closing(Publisher(settings.publisher.address, "publisher.address", keys))
        )
        warm_up(self._network)
        self._restore(saved)
        self._source = resources.enter_context(closing(open_source(settings)))
        self._reports = None
        if settings.station.address:
            self._reports = ReportSource(settings.station.address, Keys.load(curve.secret_key, [curve.station_key]))
            resources.enter_context(closing(self._reports.subscriber))
        # What exists now lives for ever, and need not be visited by the collector in mid-pass.
        gc.freeze()
        gc.disable()
        self._snapshot_s = 0.0
        self._publish()
        self._answer = self._message

    def _restore(self, saved: SavedState) -> None:
        pipeline, offset = self._pipeline, saved.trusted_offset_arcsec(time.time_ns())
        passes, wanted_target = pipeline.passes, pipeline.settings.orbits.target
        passes.pass_id, passes.target_id = saved.pass_id, saved.target_id or wanted_target
        passes.biases = {key: Bias(*bias) for key, bias in saved.biases.items()}
        commands.use_prediction(pipeline, time.time_ns(), passes.pass_id, None)
        pipeline.offsets.assume(offset or 0j)
        if offset is None:
            pipeline.steering.offset_known = False
            pipeline.steering.disarm(UNKNOWN_OFFSET)
        if pipeline.settings.guidance.start_armed and saved.running:
            log.warning("the last run did not stop cleanly, so this one starts disarmed")
        elif pipeline.settings.guidance.start_armed:
            commands.arm_at_start(pipeline)

    def run(self) -> None:
        try:
            while self._running:
                self._turn()
                if time.monotonic() - self._snapshot_s > _SNAPSHOT_EVERY_S:
                    self._telemetry.put(self.snapshot())
                self._telemetry.flush()
                if gc.get_count()[0] > _COLLECT_AFTER:
                    gc.collect()
        finally:
            self._publish(stopping=True)
            self._telemetry.flush()

    def _do(self, name: str, who: str | None = None, **arguments: Any) -> Any:
        """All that changes the pipeline goes through here, or a replay would differ."""
        entry = Entry(name, time.time_ns(), arguments, who)
        self._telemetry.note(entry)
        return apply(self._pipeline, entry)

    def _turn(self) -> None:
        frames, control = self._source.waitable, self._control.fileno()
        reports = self._reports.subscriber.socket() if self._reports else None
        wait_ms = max(self._sent_s + HEARTBEAT_S - time.monotonic(), 0) * 1000
        ready: dict[Any, int] = dict(
            zmq.zmq_poll([(s, zmq.POLLIN) for s in (frames, control, reports) if s is not None], int(wait_ms) + 1)
        )
        # Orders to stop come before the frame that they may forbid steering on.
        if control in ready:
            self._serve()
        if self._reports and reports in ready:
            self._hear(self._reports)
        # A locked frame takes a millisecond, so a fast camera loses none to the slow work on the one before.
        frame = self._source.take(in_turn=self._pipeline.estimate.state is State.LOCKED) if frames in ready else None
        if frame and time.monotonic() - self._sent_s > HEARTBEAT_S + self._pipeline.clock.patience_s:
            # This process has been held up, and the frame may have waited all that time.
            self._source.dropped, frame = self._source.dropped + 1, None
        if frame and self._running:
            self._process(frame)
        if time.monotonic() - self._sent_s >= HEARTBEAT_S:
            self._publish()
            self._do("catch_up")

    def _process(self, frame: Frame) -> None:
        try:
            self._telemetry.before_frame()
            self._do("observe", frame=frame)
            self._publish(frame)
            self._answer = self._message
            # The socket's thread needs a moment on the processor before the slow work takes it.
            time.sleep(0.0002)
            self._do("catch_up")
            self._telemetry.after_frame(frame, self._answer)
        except Refusal as refusal:
            self._source.note_bad(f"frame {frame.number}: {refusal}")
        except ARITHMETIC_ERRORS as error:
            self._source.note_bad(f"frame {frame.number}: {error!r}")
            self._do("recover")

    def _publish(self, frame: Frame | None = None, stopping: bool = False) -> None:
        self._message, self._sent_s = self._do("message", stopping=stopping), time.monotonic()
        self._publisher.send(self._message.as_json())
        latency_ms = self._meter.add(frame.arrived_ns, self._message, time.time_ns()) if frame else None
        self._telemetry.sent(self._message, frame, latency_ms)

    def _hear(self, reports: ReportSource) -> None:
        def circumstances() -> tuple[object, ...]:
            pipeline = self._pipeline
            return (
                pipeline.steering.mode,
                pipeline.passes.pass_id,
                pipeline.station.inhibited,
                pipeline.station.tracking,
            )

        before = circumstances()
        for report in reports.take():
            self._do("hear", report=report)
        if circumstances() != before:
            self._publish()

    def _serve(self) -> None:
        try:
            request: Request = self._control.recv()
        except (EOFError, OSError):
            # The other process is gone, and with it the operator's way to stop us.
            self._running = False
            return
        try:
            answer = self._execute(request)
        except Refusal as refusal:
            answer = refusal
        with suppress(OSError):
            self._control.send((request.number, answer))

    def _execute(self, request: Request) -> Any:
        name, arguments, pipeline = request.name, request.arguments, self._pipeline
        if name == "detections":
            return self._detections()
        if name == "stop":
            self._running = False
        elif time.monotonic() > request.deadline_s and name not in ("disarm", "hold"):
            raise Refusal("the request waited too long")
        elif name in ("watch", "record", "rest"):
            getattr(self._telemetry, name)(**arguments)
        elif name == "saved":
            pipeline.unsaved = {} if pipeline.unsaved == arguments["changes"] else pipeline.unsaved
        elif name != "snapshot":
            if name == "configure" and "camera" in arguments["changes"]:
                self._source.control(merged(pipeline.settings, arguments["changes"]).camera)
            self._do(name, request.who, **arguments)
            self._publish()
        return self.snapshot()

    def snapshot(self) -> Snapshot:
        pipeline, now_ns, source = self._pipeline, time.time_ns(), self._source
        status = {"message": self._message.as_dict(), **self._meter.read(now_ns), **describe(pipeline, now_ns)}
        status["frames"] |= {"dropped": source.dropped, "bad": source.bad, "last_problem": source.last_problem}
        status["controls"], status["recording"] = source.controls(), {"demanded": self._telemetry.demanded}
        status["model"] = {
            key: getattr(self._network, key) for key in ("name", "device", "precision", "sha256", "tile_px")
        }
        offset, self._snapshot_s = pipeline.offsets.commanded_arcsec, time.monotonic()
        state = SavedState(
            saved_ns=now_ns,
            running=self._running,
            pass_id=pipeline.passes.pass_id,
            target_id=pipeline.passes.target_id,
            offset_arcsec=(offset.real, offset.imag) if pipeline.steering.offset_known else None,
            biases=dict(pipeline.passes.biases),
        )
        return Snapshot(self._snapshot_s, status, state, pipeline.settings, dict(pipeline.unsaved))

    def _detections(self) -> dict[str, Any]:
        answer, tracker = self._answer, self._pipeline.tracker
        if answer.exposed_ns is None or tracker is None:
            return {"frame": None, "exposed": None, "age_s": None, "detections": []}
        return {
            "frame": answer.frame,
            "exposed": iso_time(answer.exposed_ns),
            "age_s": round((time.time_ns() - answer.exposed_ns) / 1e9, 4),
            "detections": [detection.as_dict() for detection in tracker.detections(self._pipeline.estimate)],
        }


def run_loop(control: Connection, feed: socket.socket, settings: Settings, saved: SavedState) -> None:
    # Ctrl-C reaches the whole process group; the other process will ask this one to stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A camera's thread must not keep the interpreter from the loop for the usual 5 ms.
    sys.setswitchinterval(0.0005)
    with ExitStack() as resources:
        resources.callback(zmq.Context.instance().destroy)
        try:
            loop = Loop(control, feed, settings, saved, resources)
        except Refusal as refusal:
            control.send((0, refusal))
            return
        with suppress(OSError):
            control.send((0, loop.snapshot()))
        loop.run()
