"""The one way into the core, for the daemon, a replay, the simulator and a station's own programs."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from slr_tracker.config.settings import Settings
from slr_tracker.detection.classifier import Network
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.guidance.passes import EarthRotation, Passes
from slr_tracker.guidance.phases import Event
from slr_tracker.guidance.steering import HELD
from slr_tracker.messages import Frame, Json, Mode, utc_ns
from slr_tracker.session import loading, orbit_files, status
from slr_tracker.session.answer import make_message
from slr_tracker.session.commands import COMMANDS
from slr_tracker.session.entry import Entry
from slr_tracker.session.learning import catch_up
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.session.pointing_report import describe_pointing
from slr_tracker.session.reports import hear
from slr_tracker.session.saved_state import SavedState
from slr_tracker.sources.header import FrameHeader
from slr_tracker.wire.message import Message
from slr_tracker.wire.packing import pack, unpack
from slr_tracker.wire.values import checked

log = logging.getLogger(__name__)

_FRAME = TypeAdapter(Frame, config=ConfigDict(arbitrary_types_allowed=True))


class Session:
    """Once made it has no sockets, files or clock, and the same input gives the same output. See docs/library.md."""

    def __init__(
        self,
        settings: Json | Settings | str | os.PathLike[str] | None = None,
        *,
        mount_follows: bool = True,
        saved: SavedState | None = None,
        run: str = "session",
        on_message: Callable[[Message], None] = lambda message: None,
        network: OnnxNetwork | None = None,
        sensor: SensorCorrections | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        """Without `mount_follows`, as for old frames, the offsets sent are known to have had no effect.

        `on_message` gets each message as soon as it is made, before the rest of its frame's work.
        The last three stand in for the files that the settings name.
        """
        settings = loading.settings_from(settings)
        self.network, self._on_message = network or loading.load_network(settings), on_message
        passes = Passes(orbit_files.ut1_minus_utc_s, catalogue or loading.load_catalogue(settings))
        self.pipeline = Pipeline(
            settings, self.network, sensor or loading.load_sensor(settings), passes, run, mount_follows
        )
        """To look at. All that changes it goes through `apply`, or a replay would differ."""
        self.pipeline.start(saved or SavedState())
        self.message: Message | None = None
        self._frames = 0

    @property
    def settings(self) -> Settings:
        """With what has been changed or calibrated since the start."""
        return self.pipeline.settings

    def add_orbits(self, text: str | bytes) -> None:
        if not isinstance(text, str | bytes):
            raise Refusal("add_orbits takes the text of a file, as str or bytes")
        content = text.encode(errors="replace") if isinstance(text, str) else text
        passes, added = self.pipeline.passes, orbit_files.predictions_in(content, "the upload")
        passes.use(Catalogue((*passes.catalogue.predictions, *added), passes.catalogue.refused))

    def command(self, path: str, body: Json | None, now: datetime) -> None:
        if (name := str(path).removeprefix("/").removeprefix("api/v1/")) not in COMMANDS:
            raise Refusal(f"{path}: no such command; the choices are {', '.join(COMMANDS)}")
        self.apply(Entry(name, _nanoseconds(now), body))

    def configure(self, changes: Json, now: datetime) -> None:
        self.apply(Entry("config", _nanoseconds(now), changes))

    def report(self, report: Json, now: datetime, address: str | None = None) -> None:
        if address is not None and address not in self.settings.station.addresses:
            raise Refusal(f"address: {address!r} is neither station.address nor in station.more_addresses")
        self.apply(Entry("report", _nanoseconds(now), report, address))

    def frame(self, pixels: np.ndarray, header: Json | None, now: datetime) -> Json:
        now_ns, self._frames = _nanoseconds(now), self._frames + 1
        pixels = loading.own_pixels(pixels)
        frame = checked(FrameHeader, {} if header is None else header, "header").as_frame(
            pixels, self._frames - 1, now_ns
        )
        return self.answer(Entry.of(frame, now_ns)).as_dict()

    def tick(self, now: datetime) -> Json:
        return self.answer(Entry("tick", _nanoseconds(now))).as_dict()

    def status(self, now: datetime) -> Json:
        model = {key: getattr(self.network, key) for key in ("name", "device", "precision", "sha256", "tile_px")}
        described = status.describe(self.pipeline, _nanoseconds(now))
        return {"message": self.message and self.message.as_dict(), "model": model, **described}

    def detections(self) -> list[Json]:
        """Of the newest frame."""
        return status.detections(self.pipeline)

    def pointing(self) -> Json:
        """With the present pass."""
        return describe_pointing(self.pipeline.passes.learnt_pointing())

    def apply(self, entry: Entry, clock_ns: Callable[[], int] | None = None) -> Message | None:
        """With `clock_ns`, a message is timed after the work that leads up to it."""
        if entry.name in ("frame", "tick", "stop"):
            return self.answer(entry, clock_ns)
        pipeline = self.pipeline
        if entry.name == "clock":
            pipeline.absorb_clock_step(int(entry.body["step_ns"]))
            return None
        if entry.name == "checkpoint":
            if pipeline.tracker:
                pipeline.tracker.full_frame.forget_what_is_not_saved()
            return None
        pipeline.advance(entry.now_ns)
        if entry.name == "report":
            hear(pipeline, entry.body, entry.who)
        elif entry.name == "api":
            pipeline.can_be_stopped = bool(entry.body["alive"])
        elif entry.name == "config":
            pipeline.reconfigure(checked(dict, entry.body))
        elif entry.name == "orbits":
            pipeline.passes.use(checked(Catalogue, entry.body))
        else:
            function, body, *_ = COMMANDS[entry.name]
            function(pipeline, **dict(checked(body, {} if entry.body is None else entry.body) if body else ()))
        return None

    def answer(self, entry: Entry, clock_ns: Callable[[], int] | None = None) -> Message:
        pipeline = self.pipeline
        frame = _FRAME.validate_python(entry.body | {"pixels": entry.pixels}) if entry.name == "frame" else None
        with self._recovering():
            if frame:
                pipeline.advance(entry.now_ns)
                pipeline.observe(frame)
            pipeline.advance(clock_ns() if clock_ns else entry.sent_ns or entry.now_ns)
            self.message = message = make_message(pipeline, stopping=entry.name == "stop")
        self._on_message(message)
        try:
            with self._recovering():
                catch_up(pipeline)
        except Refusal as refusal:
            log.warning("after its message, %s", refusal)
        return message

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        """One picture that the arithmetic chokes on must not end the night, nor leave its traces in the track."""
        try:
            yield
        except (ArithmeticError, ValueError, IndexError) as error:
            self.pipeline.tracker = None
            self.pipeline.forget_target()
            raise Refusal(f"the frame could not be worked on: {error!r}") from error

    def go_on_from(self, last: Message) -> None:
        """For a replay without a checkpoint: the offset, the pass and the mode of this message, but no lock."""
        held = last.offset_arcsec or 0j
        self.pipeline.start(
            SavedState(
                running=True, pass_id=last.pass_id, target_id=last.target_id, offset_arcsec=(held.real, held.imag)
            )
        )
        if last.mode is not Mode.WATCH:
            self.pipeline.steering.handle(Event.ARM)
        if last.mode not in (Mode.WATCH, Mode.GUIDE):
            self.pipeline.steering.handle(Event.HOLD, HELD)

    def overrule(self, offset_arcsec: complex) -> None:
        """For a replay: the frames show a mount that obeyed this, and not our newest message."""
        self.pipeline.offsets.overrule(self.pipeline.timeline.now_s, offset_arcsec)

    def save(self, now_ns: int, running: bool) -> SavedState:
        passes, offset = self.pipeline.passes, self.pipeline.offsets.sent_arcsec
        return SavedState(
            saved_ns=now_ns,
            running=running,
            pass_id=passes.pass_id,
            target_id=passes.target_id,
            offset_arcsec=(offset.real, offset.imag) if self.pipeline.steering.offset_known else None,
            biases=passes.biases,
            pointing=passes.pointing if running else passes.learnt_pointing(),
        )

    def take_checkpoint(self) -> list[np.ndarray]:
        """All that `restore` needs to go on exactly as this session will, less the settings, which hold secrets.

        A search for a faint target begins again, since it holds a hundred frames.
        """
        self.apply(Entry("checkpoint", self.pipeline.now_ns))
        return [part.copy() for part in pack(self.pipeline)]

    def restore(self, checkpoint: Sequence[np.ndarray]) -> None:
        given = {Settings: self.settings, Network: self.network, SensorCorrections: self.pipeline.sensor}
        self.pipeline = unpack(Pipeline, checkpoint, given | {EarthRotation: orbit_files.ut1_minus_utc_s})


def _nanoseconds(now: datetime) -> int:
    if not isinstance(now, datetime) or now.utcoffset() is None or not 1900 < now.year < 2200:
        raise Refusal("now: should be a datetime with a time zone, between the years 1900 and 2200")
    return utc_ns(now)
