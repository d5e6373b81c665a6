import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from itertools import count

import alpaca.camera
import av
import numpy as np
import pytest
import tomlkit
from astropy.io import fits

from slr_tracker.config.settings import CameraSettings, validate
from slr_tracker.daemon.open_source import open_source
from slr_tracker.errors import Refusal
from slr_tracker.simulation.loopback import free_port
from tests.running import Rig, cli, in_namespace, need, running, wait_for
from tests.sources.test_formats import write_video
from tests.sources.test_frames import PIXELS, taken
from tests.stand_ins import AlpacaCamera
from tests.support import spot


def source_of(camera=None, **source):
    return closing(open_source(validate({"source": source, "camera": camera or {}})))


def frame_with(source, condition):
    return wait_for(lambda: (frame := taken(source, 1)) and condition(frame) and frame, 30)


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def indi_server(home, *drivers):
    need("indiserver", "indi_setprop")
    with running("indiserver", "-u", home / "indi", *drivers, env=os.environ | {"HOME": str(home)}) as server:
        wait_for(lambda: listens(7624))
        yield server


def indi_set(*changes):
    for change in changes:
        wait_for(lambda change=change: not subprocess.run(["indi_setprop", change], capture_output=True).returncode)


@in_namespace
def test_an_indi_camera_through_the_daemon_with_its_server_killed_and_restarted(tmp_path, rng):
    (tmp_path / "sky").mkdir()
    pixels = (1000 + 10 * spot((96, 128), 70.3, 40.6, 30, rng)).astype("u2")
    fits.writeto(tmp_path / "sky/1.fits", pixels, fits.Header({"PIXSIZE1": 5.2}))
    serve_ours = f"DIRECTORY_LOCATION.LOCATION={tmp_path}/sky", "DIRECTORY_TOGGLE.INDI_ENABLED=On"
    with closing(Rig(tmp_path, source={"kind": "indi"}, camera={"exposure_s": 0.05})) as rig:
        with indi_server(tmp_path, "indi_simulator_ccd", "indi_simulator_telescope"):
            indi_set("CCD Simulator.CONNECTION.CONNECT=On", *(f"CCD Simulator.CCD_{change}" for change in serve_ours))
            indi_set("CCD Simulator.CCD_FRAME_TYPE.FRAME_DARK=On", "CCD Simulator.CCD_TRANSFER_FORMAT.FORMAT_NATIVE=On")
            with source_of(kind="indi", camera={"exposure_s": 0.05}) as source:
                frame = frame_with(source, lambda frame: frame.pixels.shape == pixels.shape)
                assert "=On" in subprocess.getoutput("indi_getprop 'CCD Simulator.CCD_FRAME_TYPE.FRAME_LIGHT'")
                assert (frame.pixels == pixels).all() and abs(frame.stamp_ns - frame.arrived_ns) < 3e9
                indi_set("CCD Simulator.CCD_COMPRESSION.INDI_ENABLED=On")
                assert all((frame_with(source, bool).pixels == pixels).all() for _ in range(3))
            with source_of(kind="indi", device="CCD") as source:
                assert "should be one of 'CCD Simulator'" in wait_for(lambda: source.last_problem)
            rig.start().next_message(time_source="header")
            assert rig.call("PATCH", "/config", {"camera": {"gain": 20, "exposure_s": 0.08}})[0] == 200
            wait_for(lambda: "GAIN=20" in subprocess.getoutput("indi_getprop 'CCD Simulator.CCD_GAIN.GAIN'"))
            assert "this camera takes" in rig.call("PATCH", "/config", {"camera": {"gain": -5}})[1]["detail"]
        rig.next_message(state="no-frames")
        assert rig.call("POST", "/guidance/disarm")[0] == 200
        with indi_server(tmp_path, "indi_simulator_ccd"):
            seen = rig.status()["frames"]["processed"]
            status = wait_for(lambda: (now := rig.status())["frames"]["processed"] > seen and now, 40)
            assert (status["controls"]["gain"], status["controls"]["exposure_s"]) == (20, 0.08)


@contextmanager
def fake_gige(*options):
    need("arv-fake-gv-camera-0.8")
    pytest.importorskip("gi", reason="needs the genicam extra")
    with running("arv-fake-gv-camera-0.8", "-i", "127.0.0.1", *options) as camera:
        yield camera


def is_whole_pattern(pixels):
    """The fake camera draws a diagonal ramp, so each row is the one above moved by a pixel."""
    return (pixels[1:, :-1] == pixels[:-1, 1:]).all() and pixels.std() > 0


@in_namespace
def test_a_gige_camera_is_controlled_stalls_and_loses_packets():
    options = {"PixelFormat": "Mono16", "Width": 320, "Height": 200}
    with fake_gige() as camera, source_of(kind="genicam", options=options) as source:
        frame = frame_with(source, bool)
        assert (frame.pixels.shape, frame.pixels.dtype, frame.time_source) == ((200, 320), np.uint16, "arrival")
        source.control(CameraSettings(exposure_s=0.005, gain=2.0))
        assert frame_with(source, lambda frame: frame.exposure_s == 0.005) and source.controls()["gain"] == 2
        camera.send_signal(signal.SIGSTOP)
        wait_for(lambda: source.last_problem and "no frame" in source.last_problem)
        source.take()
        camera.send_signal(signal.SIGCONT)
        assert frame_with(source, bool).exposure_s == 0.005
    with fake_gige("-r", "10"), source_of(kind="genicam", device="127.0.0.1") as source:
        assert all(is_whole_pattern(frame_with(source, bool).pixels) for _ in range(5))
        assert wait_for(lambda: source.bad) and "packet" in source.last_problem


@in_namespace
def test_a_gige_cameras_own_automatic_exposure_is_turned_off(tmp_path):
    with fake_gige(), source_of(kind="genicam", device="127.0.0.1") as source:
        frame_with(source, bool)
        described = source._camera._camera.get_device().get_genicam_xml()[0]
    entries = "".join(
        f'<EnumEntry Name="{n}"><Value>{v}</Value></EnumEntry>' for v, n in enumerate(["Off", "Continuous"])
    )
    automatic = f'<Enumeration Name="ExposureAuto">{entries}<Value>1</Value></Enumeration></RegisterDescription>'
    (tmp_path / "a.xml").write_text(described.replace("</RegisterDescription>", automatic))
    with fake_gige("-g", tmp_path / "a.xml"), source_of(kind="genicam", device="127.0.0.1") as source:
        frame_with(source, bool)
        assert source._camera._camera.get_string("ExposureAuto") == "Off"


_ALPACA_SIMULATOR = """
import sys, cabaret, numpy, uvicorn
# It would fetch its stars from the internet.
cabaret.Observatory.generate_image = lambda *_, **__: numpy.load(sys.argv[1])
uvicorn.run("alpaca_simulators.main:app", port=11111)
"""


@in_namespace
def test_an_alpaca_simulator_that_was_left_exposing(tmp_path):
    np.save(tmp_path / "sky.npy", PIXELS)
    with running(
        sys.executable, "-c", _ALPACA_SIMULATOR, tmp_path / "sky.npy", env=os.environ | {"HOME": str(tmp_path)}
    ):
        wait_for(lambda: listens(11111), 60)
        earlier = alpaca.camera.Camera("127.0.0.1:11111", 0)
        earlier.rqs.trust_env, earlier.Connected = False, True
        earlier.NumY, earlier.NumX = PIXELS.shape
        earlier.StartExposure(3000, True)
        with source_of({"exposure_s": 0.05}, kind="alpaca") as source:
            frame = frame_with(source, bool)
            assert (frame.pixels == PIXELS).all() and frame.exposure_s == 0.05


def test_an_alpaca_camera_in_both_encodings_and_when_it_hangs():
    with (
        AlpacaCamera(lambda exposure_s: PIXELS) as camera,
        source_of(kind="alpaca", url=camera.url, device=0) as source,
    ):
        frame = frame_with(source, bool)
        assert (frame.pixels == PIXELS).all() and (frame.binning, frame.origin_px) == ((2, 2), (10, 14))
        assert frame.time_source == "command" and 0.09 < (frame.arrived_ns - frame.stamp_ns) / 1e9 < 3
        source.control(CameraSettings(gain=77.0))
        camera.as_json = True
        assert (frame_with(source, lambda frame: frame.pixels.dtype == "f4").pixels == PIXELS).all()
        wait_for(lambda: camera.members["gain"] == 77)
        camera.awake.clear()
        wait_for(lambda: source.last_problem)
        source.take()
        camera.awake.set()
        assert frame_with(source, bool)


def test_automatic_exposure_follows_the_sky_of_a_12_bit_camera(rng):
    sky = {"adu_s": 1e6}
    with (
        AlpacaCamera(lambda time_s: rng.poisson(sky["adu_s"] * time_s, (32, 32)).clip(0, 4095)) as camera,
        source_of({"auto_exposure": True, "exposure_s": 0.05}, kind="alpaca", url=camera.url) as source,
    ):
        assert frame_with(source, lambda frame: np.median(frame.pixels) < 1400).exposure_s < 0.002
        sky["adu_s"] = 100
        assert frame_with(source, lambda frame: frame.exposure_s == 0.05)


def test_a_video_file_plays_once_at_its_own_pace(tmp_path):
    write_video(tmp_path / "a.mkv", [PIXELS + n for n in range(15)])
    with source_of(kind="video", path=str(tmp_path / "a.mkv")) as source:
        first = frame_with(source, bool)
        with pytest.raises(Refusal, match="cannot set it"):
            source.control(CameraSettings(gain=1.0))
        last = frame_with(source, lambda frame: frame.number == 14)
        assert (last.pixels == PIXELS + 14).all() and last.arrived_ns - first.arrived_ns > 0.2e9
        assert wait_for(lambda: source.last_problem) == "the video has ended"


@contextmanager
def rtsp_camera(folder, port):
    need("mediamtx")
    off = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
    user = {"user": "dome", "pass": "hunter2", "permissions": [{"action": "publish"}, {"action": "read"}]}
    settings = off | {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
    (folder / "server.yml").write_text(json.dumps(settings | {"paths": {"sky": {}}}))

    def film():
        url = f"rtsp://dome:hunter2@127.0.0.1:{port}/sky"
        with suppress(av.FFmpegError), av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as file:
            stream = file.add_stream("libx264", 25, {"tune": "zerolatency", "g": "5"}, width=64, height=48)
            for number in count():
                frame = av.VideoFrame.from_ndarray(np.tile(np.arange(64, dtype="u1") * 3, (48, 1)), "gray")
                frame.pts = number
                file.mux(stream.encode(frame))
                time.sleep(0.04)

    with running("mediamtx", folder / "server.yml", stdout=subprocess.DEVNULL, cwd=folder):
        wait_for(lambda: listens(port))
        threading.Thread(target=film, daemon=True).start()
        yield


def test_an_rtsp_stream_comes_back_and_keeps_its_password(tmp_path, caplog):
    port = free_port()
    with source_of(kind="video", url=f"rtsp://dome:hunter2@127.0.0.1:{port}/sky") as source:
        for _ in range(2):
            source.last_problem = None
            assert "hunter2" not in wait_for(lambda: source.last_problem) + caplog.text
            source.take()
            with rtsp_camera(tmp_path, port):
                assert np.abs(frame_with(source, bool).pixels - (16 + np.arange(64) * 3 * 219 / 255)).max() < 6


def test_another_package_adds_a_camera(tmp_path, monkeypatch):
    (tmp_path / "ours.py").write_text(
        "import time, numpy\n"
        "from slr_tracker.cameras.camera import Camera\n"
        "from slr_tracker.sources.picture import Picture\n"
        "class Ours(Camera):\n"
        "    def __init__(self, settings): self.level = int(settings.options['level'].get_secret_value())\n"
        "    def read(self): return time.sleep(0.01) or Picture(numpy.full((20, 30), self.level))\n"
        "    def close(self): pass\n"
    )
    (tmp_path / "ours-1.dist-info").mkdir()
    (tmp_path / "ours-1.dist-info/METADATA").write_text("Name: ours\nVersion: 1\n")
    (tmp_path / "ours-1.dist-info/entry_points.txt").write_text("[slr_tracker.cameras]\nours = ours:Ours\n")
    monkeypatch.syspath_prepend(tmp_path)
    with source_of(kind="ours", options={"level": 7}) as source:
        assert frame_with(source, bool).pixels.mean() == 7
    with pytest.raises(Refusal, match="should be one of zmq, .*, ours"):
        source_of(kind="theirs")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.delitem(sys.modules, "slr_tracker.cameras.video", raising=False)
    with pytest.raises(Refusal, match="the `video` extra"):
        source_of(kind="video", url="rtsp://127.0.0.1:1/")


def test_init_and_doctor_lead_from_a_bad_station_to_a_good_one(tmp_path, rng):
    def doctor(status):
        lines = cli("doctor", "--config", config, "--json", "--seconds", 3, status=status).stdout.splitlines()
        findings = list(map(json.loads, lines))
        assert all(finding["cure"] for finding in findings if finding["verdict"] != "ok")
        return {finding["check"]: finding for finding in findings}

    config = tmp_path / "station.toml"
    with AlpacaCamera(lambda exposure_s: np.full((96, 128), 4095)) as camera:
        cli("init", config, "--camera", "alpaca", "--at", camera.url)
        assert "exists already" in cli("init", config, status=2).stderr
        settings = tomlkit.parse(config.read_text())
        settings["storage"]["directory"], settings["api"]["port"] = "state", camera.server_port
        settings["publisher"]["address"], settings["recording"]["budget_gb"] = f"tcp://127.0.0.1:{free_port()}", 0.01
        config.write_text(settings.as_string())
        failed = {name for name, finding in doctor(1).items() if finding["verdict"] == "fail"}
        assert failed == {"ports", "saturation", "calibration"}

        camera.pixels = lambda exposure_s: 1000 + 10 * spot((96, 128), 70, 40, 40, rng, fwhm_px=4)
        settings["api"]["port"] = free_port()
        settings["optics"].update(aim_px=[60, 50], arcsec_per_px=[[1, 0], [0, 1]])
        config.write_text(settings.as_string())
        findings = doctor(0)
        assert set(findings) == {
            "model",
            "point-ahead",
            "gpu",
            "ports",
            "disk",
            "frames",
            "time",
            "saturation",
            "focus",
            "calibration",
        }
        assert float(findings["focus"]["found"].split()[2]) == pytest.approx(4, abs=0.5)
    assert doctor(1)["frames"]["verdict"] == "fail"
