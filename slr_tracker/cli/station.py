"""Commands that run or talk to the daemon."""

import json
import math
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slr_tracker.errors import Refusal

if TYPE_CHECKING:
    from slr_tracker.cli.api_client import Client

Config = Annotated[Path, typer.Option(help="The settings, in TOML.")]


def serve(config: Config) -> None:
    """Run the daemon."""
    from slr_tracker.daemon.daemon import running_daemon
    from slr_tracker.daemon.link import LoopDown, log_to_stderr

    log_to_stderr()
    with suppress(KeyboardInterrupt):
        with suppress(LoopDown), running_daemon(config) as (_, dead):
            # In steps, since Windows does not interrupt an endless wait.
            while not dead.wait(1):
                pass
        sys.exit("slr-tracker: the real-time loop has died")


def demo(
    seconds: Annotated[float | None, typer.Option(min=1, help="End after this long. Otherwise, on Ctrl-C.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="For the API. Otherwise, a free one.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the sky and the mount's errors.")] = 1,
    daylight: Annotated[bool, typer.Option("--daylight", help="With the camera off, steering on echoes.")] = False,
) -> None:
    """Run the daemon on a simulated station, in closed loop."""
    from slr_tracker.cli.demo import run_demo

    print("Starting.", flush=True)
    if not run_demo(seconds or math.inf, port, seed, daylight) and seconds:
        sys.exit("slr-tracker: the demo never steered")


def listen(
    address: Annotated[str, typer.Argument(help="The daemon's publisher.address.")] = "tcp://127.0.0.1:5556",
    count: Annotated[int | None, typer.Option(min=1, help="End after this many messages.")] = None,
    secret_key: Annotated[Path | None, typer.Option(help="For CURVE: an allowed client's secret key.")] = None,
    daemon_key: Annotated[Path | None, typer.Option(help="For CURVE: the daemon's public key.")] = None,
) -> None:
    """Print what the mount would receive, as JSON Lines."""
    from slr_tracker.wire.curve import Keys
    from slr_tracker.wire.subscriber import Subscriber

    if (secret_key is None) != (daemon_key is None):
        raise Refusal("--secret-key and --daemon-key go together")
    remaining, quiet, keys = count or math.inf, False, Keys.load(secret_key, [daemon_key])
    with suppress(KeyboardInterrupt), closing(Subscriber(address, "ADDRESS", 1_000_000, 1000, keys)) as subscriber:
        while remaining:
            was_quiet, quiet = quiet, not subscriber.keep_alive().poll(2000)
            if quiet and not was_quiet:
                print(f"nothing is coming from {address}; is the daemon running?", file=sys.stderr)
            for parts in subscriber.drain():
                if remaining:
                    print(bytes(parts[0]).decode(errors="replace"), flush=True)
                    remaining -= 1


def bridge(config: Config) -> None:
    """Drive a PlaneWave or INDI mount with the daemon's corrections, and report back what it says."""
    import signal

    from slr_tracker.config.file import load_settings
    from slr_tracker.daemon.link import log_to_stderr
    from slr_tracker.daemon.signals import on_stop
    from slr_tracker.mounts.bridge import run_bridge

    log_to_stderr()
    on_stop(signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_bridge(load_settings(config))


def calibrate(config: Config, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Step the mount on a star or satellite, and save scale, angle, mirroring, delay and lag.

    Uses the daemon that runs with these settings, or runs one meanwhile.
    """
    from slr_tracker.cli.api_client import Client
    from slr_tracker.config.file import load_settings
    from slr_tracker.daemon.daemon import running_daemon

    client = Client(load_settings(config).api)
    with ExitStack() as resources:
        own = None if client.is_up() else resources.enter_context(running_daemon(config))
        status = _begin_calibration(client, patience_s=20 if own else 0)
        print("Stepping the mount for about 28 s. Ctrl-C stops it.", file=sys.stderr)
        try:
            while status["calibration"]["state"] == "running":
                time.sleep(0.2)
                status = client.call("GET", "/api/v1/status")
            # The daemon saves the result a moment later.
            time.sleep(0.4)
            status = client.call("GET", "/api/v1/status")
        except KeyboardInterrupt:
            client.call("POST", "/api/v1/guidance/hold")
            print("Stopped. The mount keeps its last step, until the pass ends or another begins.", file=sys.stderr)
            raise
    result = status["calibration"]
    if problem := result.get("cause") or status["settings_problem"]:
        raise Refusal(f"calibration failed: {problem}")
    print(json.dumps(result) if as_json else _CALIBRATED.format(**result, config=config))


_CALIBRATED = """\
scale      {scale_arcsec_px:.4f} arcseconds a pixel, to {error_percent:.2f}%
angle      {angle_deg:.2f} degrees from axis1 to the frame's x
mirrored   {mirrored}
delay      {delay_s:.3f} s
lag        {lag_s:.3f} s
play       {play_arcsec[axis1]:.1f} arcseconds on axis1 and {play_arcsec[axis2]:.1f} on axis2
residuals  {residual_rms_px[0]:.2f} px in x and {residual_rms_px[1]:.2f} in y (RMS), \
{residual_largest_px:.2f} at most, over {frames} frames
Saved in {config}. The mount is back where it was."""


def _begin_calibration(client: Client, patience_s: float) -> dict[str, Any]:
    """A daemon that has just started needs a few frames to find a spot."""
    deadline_s = time.monotonic() + patience_s
    while True:
        try:
            return client.call("POST", "/api/v1/calibration")
        except Refusal:
            if time.monotonic() > deadline_s:
                raise
            time.sleep(0.3)
