"""The real-time process: newest frame in, message out, requests in between. It writes nothing to disk."""

import gc
import json
import logging
import multiprocessing
import secrets
import sys
import time
from contextlib import ExitStack, closing
from typing import Any

import zmq

from slr_tracker.config.settings import Settings, differences, merged
from slr_tracker.daemon.clock_watch import ClockWatch
from slr_tracker.daemon.line import Line, Reply, Request, Snapshot
from slr_tracker.daemon.meter import Meter
from slr_tracker.daemon.open_source import open_source
from slr_tracker.daemon.telemetry import Telemetry
from slr_tracker.daemon.warm_up import warm_up
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.guidance.steering import HEARTBEAT_S
from slr_tracker.messages import Frame, Json, State, iso_time, utc_moment
from slr_tracker.session.entry import Entry
from slr_tracker.session.saved_state import SavedState
from slr_tracker.session.session import Session
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.message import Message
from slr_tracker.wire.publisher import Publisher
from slr_tracker.wire.subscriber import Subscriber

log = logging.getLogger(__name__)

_SNAPSHOT_EVERY_S = 0.075
_BLIND_EVERY_S, _API_SILENT_S = 0.06, 2.5
_COLLECT_AFTER = 2000
"""New objects. The collector runs only between frames."""


class Loop:
    def __init__(
        self, control: Line, telemetry: Line, settings: Settings, saved: SavedState, resources: ExitStack
    ) -> None:
        self._control, self._meter, self._running, curve = control, Meter(), True, settings.curve
        if settings.guidance.start_armed and saved.running:
            log.warning("the last run did not stop cleanly, so this one starts disarmed")
        # The other process reads the orbit files, and sends what each pass needs.
        self._session = Session(
            settings,
            saved=saved.aged(time.time_ns()),
            run=secrets.token_hex(3),
            on_message=self._publish,
            catalogue=Catalogue(),
        )
        self._telemetry, self._first_settings = Telemetry(telemetry, self._session), settings.model_dump()
        keys = Keys.load(curve.secret_key, [curve.allowed_keys])
        self._publisher = resources.enter_context(
            closing(Publisher(settings.publisher.address, "publisher.address", keys))
        )
        warm_up(self._session.network)
        self._source = resources.enter_context(closing(open_source(settings)))
        self._bad_reports, self._clock, keys = 0, ClockWatch(), Keys.load(curve.secret_key, [curve.station_key])
        self._reports = {
            address: resources.enter_context(closing(Subscriber(address, "station.address", 1_000_000, 256, keys)))
            for address in settings.station.addresses
        }
        # What exists now lives for ever, and need not be visited by the collector in mid-pass.
        gc.freeze()
        gc.disable()
        self._snapshot_s = self._sent_s = 0.0
        self._api_s = time.monotonic()
        self._answer: Message | None = None
        self._do("tick")

    def run(self) -> None:
        parent = multiprocessing.parent_process()
        try:
            while self._running:
                self._turn()
                if time.monotonic() - self._snapshot_s > _SNAPSHOT_EVERY_S:
                    self._telemetry.put(self.take_snapshot())
                    # With the other process goes the operator's way to stop us.
                    self._running &= bool(parent and parent.is_alive())
                self._telemetry.flush()
                if gc.get_count()[0] > _COLLECT_AFTER:
                    gc.collect()
        finally:
            self._do("stop")
            self._telemetry.flush()

    def _do(self, name: str, body: Any = None, who: str | None = None) -> None:
        self._apply(Entry(name, time.time_ns(), body, who))

    def _apply(self, entry: Entry, frame: Frame | None = None) -> None:
        try:
            message = self._session.apply(entry, time.time_ns)
        except Refusal:
            self._telemetry.note(entry)
            raise
        self._answer = message if frame else self._answer
        latency_ms = self._meter.add(frame.arrived_ns, message, self._sent_ns) if frame and message else None
        self._telemetry.note(entry, message, latency_ms)

    def _publish(self, message: Message) -> None:
        self._publisher.send(message.as_json())
        self._sent_s, self._sent_ns = time.monotonic(), time.time_ns()
        if message.frame is not None:
            # The socket's thread needs a moment on the processor before the slow work takes it.
            time.sleep(0.0002)

    def _turn(self) -> None:
        frames, control, pipeline = self._source.waitable, self._control.socket, self._session.pipeline
        reports = {address: subscriber.keep_alive() for address, subscriber in self._reports.items()}
        wait_ms = max(self._sent_s + HEARTBEAT_S - time.monotonic(), 0) * 1000
        ready: dict[Any, int] = dict(
            zmq.zmq_poll([(s, zmq.POLLIN) for s in (frames, control, *reports.values())], int(wait_ms) + 1)
        )
        if step_ns := self._clock.take_step_ns():
            log.warning("the computer's clock has been set by %+.3f s", step_ns / 1e9)
            self._do("clock", {"step_ns": step_ns})
        # Orders to stop come before the frame that they may forbid steering on.
        if control in ready:
            self._serve(self._control.receive())
        if (is_alive := time.monotonic() - self._api_s < _API_SILENT_S) != pipeline.can_be_stopped:
            self._do("api", {"alive": is_alive})
        for address in (address for address, socket in reports.items() if socket in ready):
            self._hear(address)
        # A locked frame takes a millisecond, so a fast camera loses none to the slow work on the one before.
        frame = self._source.take(in_turn=pipeline.estimate.state is State.LOCKED) if frames in ready else None
        if frame and time.monotonic() - self._sent_s > HEARTBEAT_S + pipeline.clock.patience_s:
            # This process has been held up, and the frame may have waited all that time.
            self._source.dropped, frame = self._source.dropped + 1, None
        if frame and self._running:
            try:
                self._telemetry.before_frame()
                self._apply(Entry.of(frame, time.time_ns()), frame)
                self._telemetry.after_frame(frame)
            except Refusal as refusal:
                self._source.note_bad(f"frame {frame.number}: {refusal}")
        if time.monotonic() - self._sent_s >= HEARTBEAT_S:
            self._do("tick")
        if pipeline.seeker.is_listening and pipeline.estimate.state is State.NO_FRAMES:
            self._telemetry.after_echoes()

    def _hear(self, address: str) -> None:
        def circumstances() -> tuple[object, ...]:
            pipeline, station = self._session.pipeline, self._session.pipeline.station
            return pipeline.steering.mode, pipeline.passes.pass_id, station.inhibit_at(pipeline.timeline.now_s)

        before = circumstances()
        for parts in self._reports[address].drain():
            try:
                said = json.loads(bytes(parts[0]))
            except ValueError, RecursionError:
                said = None
            self._do("report", said, address)
            if problem := self._session.pipeline.station.newest_problem:
                self._bad_reports += 1
                if self._bad_reports <= 20 or self._bad_reports % 1000 == 0:
                    log.warning("a bad station report (%d so far): %s", self._bad_reports, problem)
        # With no frames to answer, the search goes on at the pace of the echoes.
        pipeline = self._session.pipeline
        is_blind = pipeline.seeker.is_listening and pipeline.estimate.state is State.NO_FRAMES
        if circumstances() != before or (is_blind and time.monotonic() - self._sent_s > _BLIND_EVERY_S):
            self._do("tick")

    def _serve(self, request: Request) -> None:
        try:
            self._execute(request)
            found = self._detections() if request.name == "detections" else None
            self._control.send(Reply(request.number, self.take_snapshot(), detections=found))
        except Refusal as refusal:
            self._control.send(Reply(request.number, refusal=str(refusal)))

    def _execute(self, request: Request) -> None:
        _, name, body, who, deadline_s = request
        if name == "alive":
            # By when it was said, since it may have waited while this process was held up.
            self._api_s = max(self._api_s, body)
        elif name == "stop":
            self._running = False
        elif time.monotonic() > deadline_s and name not in ("guidance/disarm", "guidance/hold"):
            raise Refusal("the request waited too long")
        elif name in ("watch", "record", "rest"):
            getattr(self._telemetry, name)(**body or {})
        elif name not in ("snapshot", "detections"):
            if name == "config" and "camera" in body:
                self._source.control(merged(self._session.settings, body).camera)
            self._do(name, body, who)
            self._do("tick")

    def take_snapshot(self) -> Snapshot:
        session, now_ns, source, self._snapshot_s = self._session, time.time_ns(), self._source, time.monotonic()
        status = session.status(utc_moment(now_ns)) | self._meter.read(now_ns)
        status["frames"] |= {"dropped": source.dropped, "bad": source.bad, "last_problem": source.last_problem}
        status["controls"], status["recording"] = source.controls(), self._telemetry.describe_recording()
        changes = differences(self._first_settings, session.settings.model_dump())
        return Snapshot(self._snapshot_s, status, session.save(now_ns, self._running), changes)

    def _detections(self) -> Json:
        if not (self._answer and self._answer.exposed_ns):
            return {"frame": None, "exposed": None, "age_s": None, "detections": []}
        return {
            "frame": self._answer.frame,
            "exposed": iso_time(self._answer.exposed_ns),
            "age_s": round((time.time_ns() - self._answer.exposed_ns) / 1e9, 4),
            "detections": self._session.detections(),
        }


def run_loop(secret: bytes, control_at: str, telemetry_at: str, settings: Settings, saved: SavedState) -> None:
    # A camera's thread must not keep the interpreter from the loop for the usual 5 ms.
    sys.setswitchinterval(0.0005)
    with ExitStack() as resources:
        # A context of their own, so that frames going out never hold up frames coming in.
        context = zmq.Context[Any]()
        resources.callback(context.destroy)
        resources.callback(zmq.Context.instance().destroy)
        control, telemetry = Line(context, secret, control_at), Line(context, secret, telemetry_at)
        try:
            loop = Loop(control, telemetry, settings, saved, resources)
        except Refusal as refusal:
            control.send(Reply(0, refusal=str(refusal)))
            return
        control.send(Reply(0, loop.take_snapshot()))
        loop.run()
