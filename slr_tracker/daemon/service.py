"""All that surrounds the real-time loop, as the API sees it."""

import logging
import time
from contextlib import ExitStack, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from slr_tracker.config.settings import Settings
from slr_tracker.daemon.link import LoopDown, LoopLink
from slr_tracker.daemon.live_view import LiveView
from slr_tracker.daemon.prediction_keeper import PredictionKeeper
from slr_tracker.daemon.rearming import Rearming
from slr_tracker.daemon.settings_keeper import SettingsKeeper
from slr_tracker.daemon.state_file import StateFile
from slr_tracker.daemon.supervisor import Supervisor
from slr_tracker.errors import Refusal
from slr_tracker.messages import Json
from slr_tracker.records.history import History
from slr_tracker.records.history_reader import HistoryReader
from slr_tracker.records.recorder import Recorder
from slr_tracker.records.recording import code_fingerprint
from slr_tracker.records.recording_store import RecordingStore
from slr_tracker.records.telemetry import End, Preview, SearchMap, Sent
from slr_tracker.session.commands import COMMANDS
from slr_tracker.session.saved_state import SavedState

log = logging.getLogger(__name__)
_RECORDER_REST_S = 30.0
_LIVE_S = 0.6
_RECORDING_WORDS = {True: "start recording", False: "stop recording"}
_CALIBRATED_WORDS = (
    "calibrated: {scale_arcsec_px:.4f}″ a pixel, at {angle_deg:.2f}°, {mirroring}, with a delay of {delay_s:.3f} s, "
    "a lag of {lag_s:.3f} s and residuals of {residual_rms_px[0]:.2f} and {residual_rms_px[1]:.2f} px"
)


class Service:
    def __init__(
        self, config_path: Path, settings: Settings, link: LoopLink, state_file: StateFile, resources: ExitStack
    ) -> None:
        folder, self._state_file = Path(settings.storage.directory), state_file
        # Now, while the files on disk are surely the code that runs.
        code_fingerprint()
        cv2.setNumThreads(1)
        self.history = resources.enter_context(closing(History(folder, settings.storage.message_days)))
        self.reader, self.live = HistoryReader(folder), LiveView()
        store = RecordingStore(folder / "recordings", settings.recording.budget_gb * 1e9)
        self.recorder = resources.enter_context(closing(Recorder(store, lambda t: self.history.note("recording", t))))
        self.supervisor = Supervisor(link, self._hear, lambda text: self.history.note("problem", text))
        self.settings_keeper = SettingsKeeper(config_path, self.supervisor, self.history)
        self.predictions = resources.enter_context(closing(PredictionKeeper(self.supervisor)))
        self._rearming = Rearming()
        self._announced: tuple[object, ...] = ()
        self._calibration: Json | None = None
        self._prediction_problem: str | None = None
        self._watched_s, self._stops_seen = 0.0, 0
        self.history.note("daemon", "started")
        resources.callback(self._stop)

    @property
    def settings(self) -> Settings:
        return self.supervisor.settings

    def _hear(self, item: Any) -> None:
        if isinstance(item, Preview | SearchMap):
            self.live.show(item)
            return
        if isinstance(item, Sent):
            self.live.add(item)
            self.history.add(item)
        self.recorder.offer(item)

    def status(self) -> Json:
        status = self.supervisor.fresh_snapshot().status
        recording = status["recording"]
        problem = self.recorder.problem if recording["demanded"] or recording["when"] != "on-demand" else None
        return status | {
            "recording": recording | {"writing": self.recorder.writing, "problem": problem},
            "settings_problem": self.settings_keeper.problem,
            "history_problem": self.history.problem,
            "loop_restarts": self.supervisor.restarts,
        }

    def view(self, shown: object) -> tuple[str, object]:
        """For a console. A loop that has fallen silent gives no status, so that nothing old passes for live."""

        def status() -> Json | None:
            with suppress(LoopDown):
                return self.status() if self.supervisor.silent_s < _LIVE_S else None
            return None

        self._watched_s = time.monotonic()
        return self.live.view(status, shown)

    def command(self, name: str, who: str, body: Json) -> Json:
        """Returns the status after the command."""
        self._rearming.note_order(name)
        return self._command(name, who, body)

    def _command(self, name: str, who: str, body: Json) -> Json:
        words = COMMANDS[name].in_words(body) if name in COMMANDS else _RECORDING_WORDS[body["wanted"]]
        note = partial(self.history.note, "action", who=who, time_ns=time.time_ns())
        try:
            with self.predictions.offering(body["target_id"]) if name == "pass" else nullcontext():
                after = self.supervisor.call(name, body, who).snapshot
        except (Refusal, LoopDown) as error:
            # A stop that was not answered may still be carried out.
            note(f"{words}: {'refused' if isinstance(error, Refusal) else 'failed'}, as {error}")
            raise
        note(words, pass_id=after and after.status["message"]["pass_id"] - (name == "pass/end"))
        if name == "record":
            self.recorder.problem = None
        if name in ("aim", "guidance/resume"):
            self.settings_keeper.save_own_changes(who)
        return self.status()

    def show_life(self) -> None:
        with suppress(LoopDown):
            self.supervisor.call("alive", time.monotonic())

    def keep_files(self) -> None:
        """Call ten times a second: the saved offset is as old as the last call. A slow disk holds up only this."""
        self._state_file.save(self.supervisor.snapshot.state)
        self.settings_keeper.save_own_changes()

    def keep_up(self) -> None:
        """Call a few times a second."""
        self.predictions.keep_up()
        status = self.supervisor.fresh_snapshot().status
        self._rearming.keep_up(
            status, self.settings.guidance.autonomous, lambda: self._command("guidance/arm", "daemon", {})
        )
        message, calibration = status["message"], status["calibration"]
        circumstances = (
            message["pass_id"],
            message["mode"],
            message["state"].replace("coasting", "locked"),
            message["reason"] or message["guided_by"] == "echoes",
        )
        if circumstances != self._announced:
            self._announced = circumstances
            log.info(
                "pass %d, %s, %s: %s",
                *circumstances[:2],
                message["state"],
                message["detail"] or f"steering by {message['guided_by']}",
            )
        if (problem := status["prediction_problem"]) and problem != self._prediction_problem:
            log.warning("tracking without a prediction: %s", problem)
        self._prediction_problem = problem
        if calibration and calibration != self._calibration and calibration["state"] != "running":
            self.history.note("calibration", _calibration_in_words(calibration))
        self._calibration = calibration
        if time.monotonic() - self._watched_s < 1:
            self.supervisor.call("watch")
        else:
            self.live.forget()
        if self.recorder.stops != self._stops_seen:
            self._stops_seen = self.recorder.stops
            self.supervisor.call("rest", {"duration_s": _RECORDER_REST_S})

    def keep_alive(self) -> None:
        """Raises LoopDown if no new loop can be started."""
        if self.supervisor.check_for_failure():
            self._rearming.note_crash(self.supervisor.snapshot.status, self.settings.guidance.autonomous)
            self.supervisor.restart(self._state_after_crash)

    def _state_after_crash(self) -> SavedState:
        self.recorder.offer(End())
        return self._state_file.compared(self.supervisor.snapshot.state).model_copy(update={"running": True})

    def _stop(self) -> None:
        if last := self.supervisor.stop():
            self.settings_keeper.save_own_changes()
            self._state_file.save(last.state)
        self.history.note("daemon", "stopped")


def _calibration_in_words(result: Json) -> str:
    if result["state"] == "failed":
        return f"the calibration has failed: {result['cause']}"
    return _CALIBRATED_WORDS.format(**result, mirroring="mirrored" if result["mirrored"] else "not mirrored")
